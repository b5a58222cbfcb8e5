// SPDX-License-Identifier: MIT
/* Compiles as C and as C++. */
#include "tests/system/programs/lttng/fields.h"

#include <lttng/tracef.h>
#include <lttng/tracelog.h>

int main(void)
{
	const int16_t numbers[] = { -2, 0x0102, 3 };
	struct in_addr from, to;

	from.s_addr = htonl(0x0a000001);
	to.s_addr = htonl(0x0a000002);
	tracepoint(all, integers, -2, htonl(0x01020304), 0);
	tracepoint(all, floats, 1.5);
	tracepoint(all, texts, "abcdefgh", 6);
	tracepoint(all, texts, "ab", 5);
	tracepoint(all, arrays, numbers);
	tracepoint(all, sequences, numbers, 3);
	tracepoint(all, sequences, numbers, 0);
	tracepoint(all, enums, -3);
	tracepoint(all, enums, 0);
	tracepoint(all, enums, 19);
	tracepoint(all, first, 1, "one");
	if (tracepoint_enabled(all, second))
		do_tracepoint(all, second, 2, "two");
	tracepoint(all, more_floats, -0.25);
	tracepoint(all, ten, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
	tracepoint(all, route, from, to);
	tracef("plain");
	tracef("%s %05d %.2f", "text", 42, 0.5);
#line 100 "fields.c"
	tracelog(LTTNG_UST_TRACEPOINT_LOGLEVEL_EMERG, "worst");
	tracelog(LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG, "%#x", 255U);
	return 0;
}
