/* SPDX-License-Identifier: MIT */
#ifndef COLOUR
#define COLOUR red
#endif

#ifndef COLOUR_H
/* The probe calls it, so a test can hold a thread there. */
typedef int (*colour_hook)(int n);
#endif

#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER COLOUR
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "tests/system/programs/lttng/colour.h"

#if !defined(COLOUR_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define COLOUR_H

#include <lttng/tracepoint.h>

TRACEPOINT_EVENT(COLOUR, step, TP_ARGS(int, n, colour_hook, inside),
		 TP_FIELDS(ctf_integer(int, n, inside ? inside(n) : n)))

#endif

#include <lttng/tracepoint-event.h>
