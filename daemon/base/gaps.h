/* SPDX-License-Identifier: MIT */
/*
 * A gap is a time in which events of some subject may be missing, and could not be counted. A
 * session's gaps are kept with its notes. Any thread may call these functions, and none waits.
 */
#ifndef WEFTD_BASE_GAPS_H
#define WEFTD_BASE_GAPS_H

#include <sys/types.h>

#include "daemon/base/domain.h"
#include "daemon/base/gap-causes.h"
#include "daemon/base/wire.h"

/* Past this number, the oldest gaps of one cause are joined into a longer one. */
#define MAX_GAPS 64
#define GAP_SUBJECT_BYTES 256

/* The folder, beside "kernel" and "ust", in which a recording's gaps are stored. */
#define GAP_TRACE "gaps"

#define GAP_OPEN UINT64_MAX
#define GAP_ANY_USER ((uid_t)-1)

struct notes;

struct gap {
	enum gap_cause cause;
	enum domain domain;
	uid_t uid; /* of the programs, or GAP_ANY_USER; not used in the kernel's domain */
	uint64_t begin_ns; /* by clock_now_ns(); 0 for the session's start */
	uint64_t end_ns; /* or GAP_OPEN */

	/* gap_note() sets these. */
	uint64_t serial; /* the list's, when this gap last changed */
	char subject[GAP_SUBJECT_BYTES];
};

struct gap_list {
	struct gap *items;
	size_t count;
	uint64_t serial; /* it grows with each change */
};

/* The notes' lock guards this. */
struct gaps {
	struct gap_list list;
	uint64_t began_ns; /* when the session was first started, or last cleared */
	uint64_t stopped_ns; /* GAP_OPEN while it records, and 0 before it ever has */
};

/*
 * Adds a gap, with the subject that @format gives. A gap that touches one of the same cause and
 * subject extends it. The time before the session's start, or after its stop, does not count.
 */
void gap_note(struct notes *notes, const struct gap *gap, const char *format, ...) PRINTF_LIKE(3);

/* Closes the open gaps of that cause and subject, or of any subject if that is NULL. */
void gaps_end(struct notes *notes, enum gap_cause cause, uint64_t end_ns, const char *subject);

/* These tell when the session records. Clearing forgets the time before @ns. */
void gaps_start(struct notes *notes, uint64_t ns);
void gaps_stop(struct notes *notes, uint64_t ns);
void gaps_clear(struct notes *notes, uint64_t ns);

uint64_t gaps_began_ns(struct notes *notes);
uint64_t gaps_serial(struct notes *notes);

/*
 * Returns a copy of the gaps, in order of their beginnings. It leaves out those that ended before
 * @from_ns, and closed ones that have not changed since @serial. The caller frees the items.
 */
struct gap_list gaps_select(struct notes *notes, uint64_t from_ns, uint64_t serial);

/* Makes the closed gaps of that cause that end by @end_ns count as unchanged since @serial. */
void gaps_backdate(struct notes *notes, enum gap_cause cause, uint64_t end_ns, uint64_t serial);

/* Drops the gaps, also open ones, that have not changed since @serial. */
void gap_list_keep_newer(struct gap_list *list, uint64_t serial);

/* Drops the gaps that only a recovery from the persistent region has. */
void gap_list_keep_live(struct gap_list *list);

/* Returns the gaps as a status lists them, with times that count from 1970. */
json_t *gap_list_json(const struct gap_list *list, int64_t epoch_offset_ns);

/* These pass the gaps to the next daemon. */
json_t *gaps_save(struct notes *notes);
void gaps_restore(struct notes *notes, const json_t *saved);

#endif
