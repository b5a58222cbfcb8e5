/* SPDX-License-Identifier: MIT */
/*
 * The text of CTF 1.8 metadata. Whatever bytes the names and labels hold, the text parses and the
 * names stay distinct.
 */
#ifndef WEFTD_CTF_METADATA_H
#define WEFTD_CTF_METADATA_H

#include <stdio.h>
#include <sys/types.h>
#include <time.h>

#include "daemon/event/context.h"
#include "daemon/ctf/ctf.h"

struct trace_identity {
	bool holds_gaps; /* it is the trace of gaps, and has no domain or user */
	enum domain domain;
	uid_t uid;
	uint8_t uuid[CTF_UUID_BYTES];
	const char *name;
	time_t created;
	int64_t epoch_offset_ns;
	int64_t date_shift_ns; /* how far the date had moved from that offset by the trace's end */
	uint64_t window_ns[2]; /* a snapshot lacks no event between these two times */
	uint64_t nr_earlier; /* events that were gone before the snapshot, over all of its traces */
	const struct machine *machine;
};

/* Where a trace was recorded. */
struct machine {
	char hostname[72];
	char boot_id[40]; /* may be empty */
	/* These two are NULL, except for a recovery of another boot. */
	const struct utsname *system;
	const char *settings; /* further lines of the environment */
};

void machine_read(struct machine *machine);

/*
 * Reads the UUID from @whole, the contents of one of Weft's metadata files. Returns the text after
 * the preamble, or NULL.
 */
const char *metadata_split(const char *whole, uint8_t uuid[CTF_UUID_BYTES]);

/* Whether the metadata in @whole names that session, in whatever time zone it was written. */
bool metadata_is_of(const char *whole, const char *session_name, time_t created);

/*
 * Returns whether @text, which follows a preamble, declares the class of streams. Sets
 * @next_event_id to the first id that no event of that class has.
 */
bool metadata_has_stream(const char *text, uint32_t stream_id, uint32_t *next_event_id);

void metadata_write_preamble(FILE *out, const struct trace_identity *identity);

/*
 * Returns the first id for real events. metadata_write_stream() declares any lower id itself, as an
 * event that never occurs.
 */
uint32_t metadata_first_event_id(const struct contexts *contexts);
void metadata_write_stream(FILE *out, uint32_t stream_id, const struct contexts *contexts);
void metadata_write_event(FILE *out, uint32_t stream_id, uint32_t event_id,
			  const struct description *description);

#endif
