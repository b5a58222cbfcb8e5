/* SPDX-License-Identifier: MIT */
/* One CTF trace, the kernel's or one user's: its folder and its metadata. Any thread may use it. */
#ifndef WEFTD_TRACE_H
#define WEFTD_TRACE_H

#include <pthread.h>
#include <urcu/list.h>

#include "daemon/ctf/metadata.h"
#include "daemon/base/output.h"

struct trace {
	struct cds_list_head link;
	struct output *output;
	struct trace_identity identity;
	char *folder; /* within the output */

	pthread_mutex_t lock;
	FILE *metadata; /* all but the preamble */
	char *text;
	size_t text_bytes;
	bool stale; /* the file lacks some of the text */
	bool has_folder;
	struct trace *origin; /* if its text is a copy of another's */
	uint32_t nr_stream_classes;
	uint64_t nr_redates;
};

void uuid_generate(uint8_t *uuid);

/* Takes all of @identity but the UUID. In a resumed output, it goes on with the trace there. */
struct trace *trace_create(struct output *output, const struct trace_identity *identity,
			   struct error *error);
/* A trace with the classes of @origin, present and future. It is on disk from its first commit. */
struct trace *trace_create_copy(struct output *output, struct trace *origin);
void trace_destroy(struct trace *trace);

/* Returns the id of a new class of streams. */
uint32_t trace_declare_stream(struct trace *trace, const struct contexts *contexts);
/* Makes sure that a predecessor's class is declared. Returns the id for its next event. */
uint32_t trace_resume_stream(struct trace *trace, uint32_t stream_id,
			     const struct contexts *contexts);

void trace_declare_event(struct trace *trace, uint32_t stream_id, uint32_t event_id,
			 const struct description *description);

/* Dates the trace anew, for a machine that has learnt the time since. */
int trace_redate(struct trace *trace, int64_t epoch_offset_ns);

/* Before its folder is moved away: notes how far the date has been set since the trace's was. */
void trace_seal(struct trace *trace, int64_t date_shift_ns);

/* Afterwards: it is a new trace, with the same classes, from the next commit. */
void trace_renew(struct trace *trace);

/* Brings the metadata file up to date, as it must be before a packet is written. */
int trace_commit(struct trace *trace);

#endif
