/* SPDX-License-Identifier: MIT */
/*
 * The text of CTF 1.8 metadata. Whatever names and labels hold, it parses and they stay distinct.
 */
#ifndef WEFTD_METADATA_H
#define WEFTD_METADATA_H

#include <stdio.h>
#include <sys/types.h>
#include <time.h>

#include "daemon/event/context.h"
#include "daemon/ctf/ctf.h"

struct trace_identity {
	enum domain domain;
	uid_t uid;
	uint8_t uuid[CTF_UUID_BYTES];
	const char *name;
	time_t created;
	int64_t epoch_offset_ns;
	int64_t date_shift_ns; /* how far the machine's date had moved off that when it ended */
	uint64_t window_ns[2]; /* of a snapshot: the times between which it lacks no event */
	const struct machine *machine;
};

/* Where a trace was recorded. */
struct machine {
	char hostname[72];
	char boot_id[40]; /* may be empty */
};

void machine_read(struct machine *machine);

/* Finds, in all of a metadata file of ours, its UUID and the text after its preamble; or NULL. */
const char *metadata_split(const char *whole, uint8_t uuid[CTF_UUID_BYTES]);

/* Whether all of a metadata file names that session, in whatever time zone it was written. */
bool metadata_is_of(const char *whole, const char *session_name, time_t created);

/*
 * In such text: whether the class of streams is declared, and the first id that no event of it has.
 */
bool metadata_has_stream(const char *text, uint32_t stream_id, uint32_t *next_event_id);

void metadata_write_preamble(FILE *out, const struct trace_identity *identity);

/* The class of streams declares those below it itself, and they never occur. */
uint32_t metadata_first_event_id(const struct contexts *contexts);
void metadata_write_stream(FILE *out, uint32_t stream_id, const struct contexts *contexts);
void metadata_write_event(FILE *out, uint32_t stream_id, uint32_t event_id,
			  const struct description *description);

#endif
