/* SPDX-License-Identifier: MIT */
/* One recording of the region, as it is being turned into traces. */
#ifndef WEFT_RECOVER_RECORDING_H
#define WEFT_RECOVER_RECORDING_H

#include <sys/utsname.h>

#include "daemon/base/note-format.h"
#include "daemon/base/notes.h"
#include "daemon/ctf/files.h"
#include "daemon/ctf/trace.h"
#include "daemon/drain/salvage.h"
#include "tools/recover/image.h"

enum ended {
	ENDED_NOT, /* the recording is live */
	ENDED_PANIC = WEFT_ENDING_PANIC,
	ENDED_SHUTDOWN = WEFT_ENDING_SHUTDOWN,
	ENDED_LEFT = WEFT_ENDING_LEFT,
	ENDED_RESET,
	ENDED_UNKNOWN, /* what would tell is damaged */
};

/* The whole parts of the recording's log. Each pointer may be NULL. Texts have their NULs. */
struct log {
	struct weft_region_log copy;
	const struct weft_region_beat *beat;
	const struct weft_region_machine *machine;
	const struct weft_region_ending *ending;
	const char *console;
};

struct recording {
	struct image *image;
	const struct weft_region_entry *entries;
	unsigned int nr_entries;
	bool is_live;
	bool is_damaged; /* in a part that concerns all channels */

	struct log log;
	enum ended ended;
	json_t *session; /* its note, or NULL */
	char name[208];
	struct machine machine;
	struct utsname system;
	struct trace_identity identity;

	struct output output;
	struct file_sink files;
	struct cds_list_head traces;
	struct notes notes; /* for its gaps */
	bool has_channels[NR_DOMAINS];
	struct early_events *early; /* see early.h */

	/* By CLOCK_MONOTONIC. */
	uint64_t began_ns;
	uint64_t window_begin_ns;
	uint64_t earliest_ns; /* of the events in its rings; or UINT64_MAX */
	uint64_t alive_ns;
	uint64_t written_back_ns;

	uint64_t nr_events;
	uint64_t nr_earlier;
	uint64_t nr_lost;
	uint64_t nr_damaged; /* the part of those that was written, and is not whole */
};

#define for_each_entry(entry, recording)                                   \
	for (const struct weft_region_entry *entry = (recording)->entries; \
	     entry < (recording)->entries + (recording)->nr_entries; entry++)

/* Returns when its window ends: when the session was stopped, or else as late as can be known. */
uint64_t recording_window_end_ns(const struct recording *recording);

/* Returns the gaps that the traces have. The caller frees the items. */
struct gap_list recording_gaps(struct recording *recording);

/* Returns the trace of the kernel, or of that user. It is made at the first call. */
struct trace *recording_trace(struct recording *recording, enum domain domain, uid_t uid);

/* Notes that damage may hide events of any channel, from that time on, because @what is not whole.
 */
void recording_note_damage(struct recording *recording, const char *what, uint64_t begin_ns);

/*
 * Returns the latest whole note of that topic and seed, with a word of zeroes after it, or NULL.
 * The caller frees it. Sets *@is_damaged if a later note should have been there.
 */
void *recording_note(struct recording *recording, enum note_topic topic, uint64_t seed,
		     size_t *size_bytes, bool *is_damaged);

/* The same for a note that is a JSON object. */
json_t *recording_json_note(struct recording *recording, enum note_topic topic, uint64_t seed,
			    bool *is_damaged);

/* A time from the region is no later than this, so that readers can still make a date of it. */
static inline uint64_t time_bound(uint64_t ns)
{
	return ns < SALVAGE_MAX_TIME_NS ? ns : SALVAGE_MAX_TIME_NS;
}

#endif
