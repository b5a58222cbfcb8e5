// SPDX-License-Identifier: MIT
#include "tools/read/progress.h"

#include <inttypes.h>

#include "tools/read/trace-reader.h"

#define LINE_CLEAR "\r\033[K"

void progress_begin(struct progress *progress, const char *folder)
{
	*progress = (struct progress){ .folder = isatty(STDERR_FILENO) ? folder : NULL };
}

void progress_show(struct progress *progress, int64_t time_ns)
{
	/* Finding the end costs a look at each packet, which a short trace is spared. */
	if (!progress->shown)
		progress->end_ns = trace_end_ns(progress->folder);
	progress->shown = true;
	fprintf(stderr, LINE_CLEAR "weft: read %" PRIu64 " events", progress->nr_events);
	if (time_ns < progress->end_ns)
		fprintf(stderr, ", %.0f%% of the trace's time",
			100.0 * (double)(time_ns - progress->first_ns) /
				(double)(progress->end_ns - progress->first_ns));
}

void progress_end(struct progress *progress)
{
	if (progress->shown)
		fputs(LINE_CLEAR, stderr);
}
