/* SPDX-License-Identifier: MIT */
/* Turns one event or loss into a line of text or of JSON. */
#ifndef WEFT_VIEW_LINE_H
#define WEFT_VIEW_LINE_H

#include <time.h>

#include "tools/code/path.h"
#include "tools/read/field.h"

struct lines {
	struct field_style style; /* the caller sets the maps and the process for each event */
	struct stacks *stacks; /* the caller sets this if stacks are to have names */
	uint64_t nr_events;
	int64_t previous_ns;
	/* Columns are as wide as their widest value so far, since the trace is read only once. */
	size_t machine_width;
	size_t cpu_width;
	size_t task_width;
	/* localtime_r() costs more than the rest of a line, so it is called once a second. */
	int64_t second_ns;
	char second_text[sizeof("00:00:00.")];
	struct named_addresses symbols; /* of one line of JSON */
	GHashTable *addresses; /* of those, if they are many */
};

void lines_init(struct lines *lines, bool json, bool colour);

/* These append to the style's text. */
void line_of_event(struct lines *lines, const struct event *event);
void line_of_left_out(struct lines *lines, const struct trace_loss *time);
void line_of_loss(struct lines *lines, const struct trace_loss *loss);

#endif
