/* SPDX-License-Identifier: MIT */
/*
 * One CTF trace, the kernel's or one user's: its identity and its metadata. Any thread may use it.
 */
#ifndef WEFTD_CTF_TRACE_H
#define WEFTD_CTF_TRACE_H

#include <pthread.h>
#include <urcu/list.h>

#include "daemon/ctf/metadata.h"
#include "daemon/ctf/sink.h"

struct trace {
	struct cds_list_head link;
	struct sink *sink;
	char *folder; /* within the output */
	struct trace *origin; /* if its text is a copy of another trace's */
	bool resumed; /* a daemon that was killed began it */

	pthread_mutex_t commit_lock; /* held while the sink stores the metadata; before @lock */
	bool is_stored; /* the sink has had metadata since the trace was made or renewed */
	size_t stored_bytes; /* of the metadata that a file sink has */
	uint64_t first_ns, last_ns; /* of the packets that we gave a file sink since then */

	pthread_mutex_t lock; /* guards what follows, and is never held during a wait */
	struct trace_identity identity;
	FILE *metadata; /* all but the preamble */
	char *text;
	size_t text_bytes;
	bool stale; /* the sink lacks some of the metadata */
	uint32_t nr_stream_classes;
	uint64_t nr_redates;
};

void uuid_generate(uint8_t *uuid);

/* Takes all of @identity but the UUID. The sink hears of the trace at its first commit. */
struct trace *trace_create(struct sink *sink, const struct trace_identity *identity);

/* Makes a trace with the identity of @origin, and with its classes, present and future. */
struct trace *trace_create_copy(struct sink *sink, struct trace *origin);
void trace_destroy(struct trace *trace);

/* Makes a new trace go on from @whole, the metadata that a killed daemon wrote, or NULL. */
void trace_resume(struct trace *trace, const char *whole);

/* Returns the id of a new class of streams. */
uint32_t trace_declare_stream(struct trace *trace, const struct contexts *contexts);

/* Makes sure that a killed daemon's class is declared. Returns the id for its next event. */
uint32_t trace_resume_stream(struct trace *trace, uint32_t stream_id,
			     const struct contexts *contexts);
void trace_declare_event(struct trace *trace, uint32_t stream_id, uint32_t event_id,
			 const struct description *description);

/* Returns all of the metadata, for the caller to free, or NULL if memory has run out. */
char *trace_metadata(struct trace *trace, size_t *size_bytes);

/* The rest of these wait. */

/* Gives the sink the metadata that it lacks, as must happen before a packet is written. */
int trace_commit(struct trace *trace);

/* The next commit stores all of the trace again. The caller holds the commit lock. */
void trace_mark_unstored(struct trace *trace);

/* Makes @first_ns and @last_ns cover one more packet. */
void trace_extend(struct trace *trace, uint64_t begin_ns, uint64_t end_ns);

/* Dates the trace anew, for a machine that has learnt the time since the trace began. */
int trace_redate(struct trace *trace, int64_t epoch_offset_ns);

/* Notes how far the machine's date has been set, before the trace's folder is archived. */
void trace_seal(struct trace *trace, int64_t date_shift_ns);

/* Makes it a new trace with the same classes, after its folder is archived. */
void trace_renew(struct trace *trace);

#endif
