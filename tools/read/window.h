/* SPDX-License-Identifier: MIT */
/* The part of a trace's time that --begin and --end select. */
#ifndef WEFT_READ_WINDOW_H
#define WEFT_READ_WINDOW_H

#include "tools/decode/reader.h"

struct window_edge {
	bool given;
	bool of_day; /* since local midnight, and not since the first event */
	int64_t ns;
};

/* A structure of zeroes selects everything. */
struct window {
	struct window_edge begin, end;

	/* window_place() sets the rest. Both times are inside the window. */
	bool is_placed; /* an edge was given, and the trace has an event to count it from */
	int64_t first_ns; /* of that event */
	int64_t begin_ns, end_ns;
};

/* Converts the edges to the trace's clock, unless an earlier reader has served for that. */
void window_place(struct window *window, struct reader *reader);

#endif
