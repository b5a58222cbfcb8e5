/* SPDX-License-Identifier: MIT */
/* The flags of "weft record", and the options that they set. */
#ifndef WEFT_RECORD_OPTIONS_H
#define WEFT_RECORD_OPTIONS_H

#include "tools/cli/flags.h"

struct record_options {
	const char *output;
	json_t *events, *kernel_events, *syscalls, *probes, *contexts, *filter, *realtime;
	json_t *retained, *pids, *deadlines;
	bool kernel, no_contexts, fast_clock, discard, flight, compress, stacks;
	const char **calls, **sdts;
	size_t nr_calls, nr_sdts;
	const char *backend;
	uint64_t ring_bytes;
	uint64_t duration_ns; /* or 0 */
	bool explains; /* the command is "weft why" */
	uint64_t slower_than_ns, keep_bytes; /* each is 0 unless it is given */
};

extern struct record_options options;
extern const struct flag options_why_flags[];

/* Those of "weft record" are all but the first. */
#define OPTIONS_RECORD_FLAGS (options_why_flags + 1)

void options_take_flag(int key, const char *value);

/* Reports a usage error if the options contradict each other, or name an unknown context. */
void options_check(void);

/* Whether the daemon is to record any of the kernel's events. */
bool options_record_kernel(void);

#endif
