// SPDX-License-Identifier: MIT
#include "tools/read/progress.h"

#include <inttypes.h>

#define LINE_CLEAR "\r\033[K"
#define PERIOD_US 100000

void progress_begin(struct progress *progress, struct reader *reader, int64_t end_ns)
{
	*progress = (struct progress){ .reader = reader, .end_ns = end_ns };
}

void progress_show(struct progress *progress, int64_t time_ns)
{
	int64_t now_us = g_get_monotonic_time();

	/* Finding the end costs a look at each file, which a short trace is spared. */
	if (!progress->shown_us) {
		int64_t end_ns = reader_end_ns(progress->reader);

		progress->end_ns = MIN(progress->end_ns, end_ns);
	} else if (now_us - progress->shown_us < PERIOD_US) {
		return;
	}
	progress->shown_us = now_us;
	fprintf(stderr, LINE_CLEAR "weft: read %" PRIu64 " events", progress->nr_events);
	if (time_ns < progress->end_ns)
		fprintf(stderr, ", %.0f%% of the trace's time",
			100.0 * (double)(time_ns - progress->first_ns) /
				(double)(progress->end_ns - progress->first_ns));
}

void progress_end(struct progress *progress)
{
	if (progress->shown_us)
		fputs(LINE_CLEAR, stderr);
}
