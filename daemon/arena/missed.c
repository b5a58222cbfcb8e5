// SPDX-License-Identifier: MIT
#include "daemon/arena/missed.h"

#include <string.h>

#include "daemon/base/clock.h"

/* Past this number, one gap stands for all further ones of the same finder and cause. */
#define MAX_NAMED_GAPS 24

void (*missed_hook)(const struct gap *gap);

static struct open_gap {
	struct gap gap;
	const void *finder;
	bool noted; /* in this round */
} * open_gaps;
static size_t nr_open;

/* Returns false if there is no such gap yet. */
static bool gap_confirm(const void *finder, const struct gap *gap)
{
	for (size_t i = 0; i < nr_open; i++) {
		if (open_gaps[i].finder != finder || open_gaps[i].gap.cause != gap->cause ||
		    strcmp(open_gaps[i].gap.subject, gap->subject) != 0)
			continue;
		open_gaps[i].noted = true;
		return true;
	}
	return false;
}

void missed_note(const void *finder, enum gap_cause cause, uid_t uid, uint64_t begin_ns,
		 const char *subject)
{
	struct gap gap = { .cause = cause,
			   .domain = DOMAIN_USER,
			   .uid = uid,
			   .begin_ns = begin_ns,
			   .end_ns = GAP_OPEN };

	snprintf(gap.subject, sizeof(gap.subject), "%s", subject);
	if (gap_confirm(finder, &gap))
		return;
	if (nr_open >= MAX_NAMED_GAPS) {
		gap.uid = GAP_ANY_USER;
		snprintf(gap.subject, sizeof(gap.subject), "further programs");
		if (gap_confirm(finder, &gap))
			return;
	}
	open_gaps = must(reallocarray(open_gaps, nr_open + 1, sizeof(*open_gaps)));
	open_gaps[nr_open++] = (struct open_gap){ gap, finder, true };
	missed_hook(&gap);
}

void missed_settle(const void *finder)
{
	for (size_t i = nr_open; i--;) {
		struct open_gap old = open_gaps[i];

		if (old.finder != finder)
			continue;
		open_gaps[i].noted = false;
		if (old.noted)
			continue;
		memmove(&open_gaps[i], &open_gaps[i + 1], (--nr_open - i) * sizeof(old));
		old.gap.end_ns = clock_now_ns();
		missed_hook(&old.gap);
	}
}

void missed_end(const void *finder)
{
	/* The present round ends, and then one in which nothing was noted. */
	missed_settle(finder);
	missed_settle(finder);
}

const struct gap *missed_gap(size_t index)
{
	return index < nr_open ? &open_gaps[index].gap : NULL;
}
