/* SPDX-License-Identifier: MIT */
/* 256 events of one class, so that one session can try that many filters. */
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER f
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "tests/system/programs/lttng/filtered.h"

#if !defined(FILTERED_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define FILTERED_H

#include <arpa/inet.h>

#include <lttng/tracepoint.h>

/* clang-format off */
#define FOUR(each, name) each(name##0) each(name##1) each(name##2) each(name##3)
#define SIXTEEN(each, name) FOUR(each, name##0) FOUR(each, name##1) FOUR(each, name##2) FOUR(each, name##3)
#define SIXTY_FOUR(each, name) SIXTEEN(each, name##0) SIXTEEN(each, name##1) SIXTEEN(each, name##2) SIXTEEN(each, name##3)
#define EVERY_EVENT(each) SIXTY_FOUR(each, e0) SIXTY_FOUR(each, e1) SIXTY_FOUR(each, e2) SIXTY_FOUR(each, e3)

#define ROW_ARGS TP_ARGS(int, row, int64_t, n, double, x, const char *, text, const int16_t *, v)

TRACEPOINT_ENUM(f, kind, TP_ENUM_VALUES(ctf_enum_value("none", 0) ctf_enum_range("some", 1, 9)))
TRACEPOINT_EVENT_CLASS(f, row, ROW_ARGS,
	TP_FIELDS(
		ctf_integer(int, row, row)
		ctf_integer_nowrite(int64_t, n, n) ctf_integer_nowrite(uint64_t, u64, n)
		ctf_integer_nowrite(int8_t, i8, n) ctf_integer_nowrite(uint8_t, u8, n)
		ctf_integer_nowrite(int32_t, i32, n) ctf_integer_nowrite(uint32_t, u32, n)
		ctf_integer_network(uint16_t, port, htons((uint16_t)n))
		ctf_float_nowrite(double, x, x) ctf_float_nowrite(float, xf, x)
		ctf_string_nowrite(text, text) ctf_string_nowrite(same, "tea")
		ctf_array_text_nowrite(char, head, text, 3)
		ctf_sequence_text_nowrite(char, part, text, size_t, row % 3)
		ctf_array_nowrite(int16_t, array, v, 3)
		ctf_sequence_nowrite(int16_t, list, v, size_t, row % 4)
		ctf_enum_nowrite(f, kind, int, kind, n)))

#undef INSTANCE
#define INSTANCE(name) TRACEPOINT_EVENT_INSTANCE(f, row, name, ROW_ARGS)
EVERY_EVENT(INSTANCE)
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
