// SPDX-License-Identifier: MIT
#include "tools/read/window.h"

#include <time.h>

/*
 * Converts @edge to the trace's clock. A time of day is taken on the day of the first event, or on
 * the next day if it would lie more than 12 hours before that event.
 */
static int64_t edge_place(const struct window_edge *edge, int64_t first_ns, int64_t otherwise_ns)
{
	const int64_t ns_per_s = NS_PER_S;
	time_t first = (time_t)(first_ns / ns_per_s), second;
	struct tm local = { 0 };
	int64_t ns;

	if (!edge->given)
		return otherwise_ns;
	if (!edge->of_day)
		return __builtin_add_overflow(first_ns, edge->ns, &ns) ? INT64_MAX : ns;
	localtime_r(&first, &local);
	local = (struct tm){ .tm_year = local.tm_year,
			     .tm_mon = local.tm_mon,
			     .tm_mday = local.tm_mday,
			     .tm_hour = (int)(edge->ns / ns_per_s / 3600),
			     .tm_sec = (int)(edge->ns / ns_per_s % 3600),
			     .tm_isdst = -1 };
	second = mktime(&local);
	if (second < first - 12 * 3600)
		second += 24 * 3600;
	return second * ns_per_s + edge->ns % ns_per_s;
}

void window_place(struct window *window, struct reader *reader)
{
	int64_t first_ns;

	if (window->is_placed)
		return;
	window->begin_ns = INT64_MIN;
	window->end_ns = INT64_MAX;
	first_ns = window->begin.given || window->end.given ? reader_first_ns(reader) : INT64_MAX;
	if (first_ns == INT64_MAX)
		return;
	tzset();
	window->begin_ns = edge_place(&window->begin, first_ns, INT64_MIN);
	window->end_ns = edge_place(&window->end, first_ns, INT64_MAX);
	window->first_ns = first_ns;
	window->is_placed = true;
}
