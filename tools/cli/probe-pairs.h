/* SPDX-License-Identifier: MIT */
/* Tells by their names which two probes make a span, as "query__start" and "query__done" do. */
#ifndef WEFT_TOOLS_PROBE_PAIRS_H
#define WEFT_TOOLS_PROBE_PAIRS_H

#include "daemon/base/util.h"

struct probe_half {
	size_t stem_bytes; /* so much of the name is the span's, which may be none of it */
	bool begins;
	bool is_call; /* its words, such as "entry" and "return", say that its spans nest */
};

/* Returns whether @name is half of a pair, whose other half is a name that @exists accepts. */
bool probe_half_find(const char *name, bool (*exists)(const char *name, const void *arg),
		     const void *arg, struct probe_half *half);

#endif
