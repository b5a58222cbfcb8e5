/* SPDX-License-Identifier: MIT */
/*
 * The observer watches processes from outside, through perf events that their threads and children
 * inherit, and writes a trace of its own. The kernel takes all of those events away when their
 * descriptors close, however this process ends.
 *
 * All of this folder belongs to the caller's thread until observer_start() and after
 * observer_stop(), and to the observer's thread in between.
 */
#ifndef WEFT_OBSERVE_OBSERVER_H
#define WEFT_OBSERVE_OBSERVER_H

#include <sys/types.h>

#include "daemon/base/gaps.h"

struct observer_config {
	const char *output; /* the recording's folder, which exists */
	const char *session_name;
	int64_t epoch_offset_ns; /* that of the recording's other traces */
	bool compress;
	int pipe_fd; /* if not 0, the packets go there, and it is taken over; see ctf/pipe.h */
	bool is_for_snapshots; /* nor does the folder get the metadata */

	/* The processes to watch, with all their threads and whatever they start from now on. */
	const pid_t *pids;
	size_t nr_pids;
	bool from_exec; /* the only process has yet to run its command, and is watched from then */

	bool stacks;
	bool switches; /* when threads leave and get a CPU, for a recording with no sched_switch */
};

struct observer_totals {
	uint64_t recorded; /* events of every kind */
	uint64_t lost; /* in the kernel's rings; of every kind but stacks */
	uint64_t unwritten; /* of every kind */
	uint64_t stacks;
	uint64_t whole_stacks;
	uint64_t lost_stacks;
	uint64_t written_bytes;
	int write_errno;
	struct gap_list gaps;
	const char *failure; /* why a thread was left unwatched after the start, or NULL */
	bool sees_kernel; /* if not, the rights gave no kernel frames, and no stack of a sleep */
};

/* Whether the kernel lets the caller watch its own processes. If not, names the setting. */
int observer_check(struct error *error);

/* Makes the trace, and learns the processes' threads and binaries. Nothing is recorded yet. */
int observer_prepare(const struct observer_config *config, struct error *error);

/* When this returns 0, every thread is being watched. */
int observer_start(struct error *error);

/* Ends the trace at this moment, and returns at once. */
void observer_halt(void);

/*
 * Lets go of the processes, and finishes the trace, after the daemon has finished its own. It may
 * also follow a call that failed.
 */
void observer_stop(struct observer_totals *totals);

#endif
