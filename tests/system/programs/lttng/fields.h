/* SPDX-License-Identifier: MIT */
/* Every macro that LTTng-UST 2.13 has. fields.txt is what that tracer records of fields.c. */
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER all
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "tests/system/programs/lttng/fields.h"

#if !defined(FIELDS_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define FIELDS_H

#include <arpa/inet.h>

#include <lttng/tracepoint.h>

/* clang-format off */
TRACEPOINT_EVENT(all, integers, TP_ARGS(int64_t, n, uint32_t, wire, int, spare),
	TP_FIELDS(
		ctf_integer(int8_t, i8, n) ctf_integer(uint8_t, u8, n)
		ctf_integer(int16_t, i16, n) ctf_integer(uint16_t, u16, n)
		ctf_integer_nowrite(int, unseen, n + 1)
		ctf_integer(int32_t, i32, n) ctf_integer(uint32_t, u32, n)
		ctf_integer(int64_t, i64, n) ctf_integer(uint64_t, u64, n)
		ctf_integer_hex(int, hex, n) ctf_integer_hex(uint16_t, hex16, n)
		ctf_integer_network(uint32_t, net, wire) ctf_integer_network_hex(int, net_hex, wire)
		ctf_unused(spare)))
TRACEPOINT_LOGLEVEL(all, integers, TRACE_EMERG)
TRACEPOINT_MODEL_EMF_URI(all, integers, "urn:integers")

TRACEPOINT_EVENT(all, floats, TP_ARGS(double, x),
	TP_FIELDS(ctf_float(float, f, x) ctf_float_nowrite(double, unseen, x) ctf_float(double, d, x)))
TRACEPOINT_LOGLEVEL(all, floats, TRACE_DEBUG)

TRACEPOINT_EVENT(all, texts, TP_ARGS(const char *, text, size_t, size),
	TP_FIELDS(
		ctf_string(string, text) ctf_string_nowrite(unseen, text) ctf_string(null, NULL)
		ctf_array_text(char, array, text, 4) ctf_array_text_nowrite(char, unseen2, text, 4)
		ctf_sequence_text(char, sequence, text, size_t, size)
		ctf_sequence_text_nowrite(char, unseen3, text, size_t, size)
		ctf_integer(int, last, 7)))

TRACEPOINT_EVENT(all, arrays, TP_ARGS(const int16_t *, v),
	TP_FIELDS(
		ctf_array(int16_t, plain, v, 2) ctf_array_hex(uint16_t, hex, v, 2)
		ctf_array_nowrite(int16_t, unseen, v, 2) ctf_array_nowrite_hex(int16_t, unseen2, v, 2)
		ctf_array_network_nowrite(int16_t, unseen3, v, 2)
		ctf_array_network_nowrite_hex(int16_t, unseen4, v, 2)
		ctf_array_network(int16_t, net, v, 2) ctf_array_network_hex(uint16_t, net_hex, v, 2)))

TRACEPOINT_EVENT(all, sequences, TP_ARGS(const int16_t *, v, unsigned int, n),
	TP_FIELDS(
		ctf_sequence(int16_t, plain, v, uint8_t, n)
		ctf_sequence_hex(uint16_t, hex, v, size_t, n)
		ctf_sequence_nowrite(int16_t, unseen, v, size_t, n)
		ctf_sequence_nowrite_hex(int16_t, unseen2, v, size_t, n)
		ctf_sequence_network_nowrite(int16_t, unseen3, v, size_t, n)
		ctf_sequence_network_nowrite_hex(int16_t, unseen4, v, size_t, n)
		ctf_sequence_network(int16_t, net, v, unsigned int, n)
		ctf_sequence_network_hex(uint16_t, net_hex, v, uint16_t, n)))

TRACEPOINT_ENUM(all, colour,
	TP_ENUM_VALUES(
		ctf_enum_auto("zero") ctf_enum_value("minus", -3) ctf_enum_auto("next")
		ctf_enum_range("teens", 13, 19) ctf_enum_auto("twenty")))
TRACEPOINT_EVENT(all, enums, TP_ARGS(int, n),
	TP_FIELDS(
		ctf_enum(all, colour, int, wide, n) ctf_enum_nowrite(all, colour, int, unseen, n)
		ctf_enum(all, colour, int8_t, narrow, n + 1)))

TRACEPOINT_EVENT_CLASS(all, pair, TP_ARGS(int, n, const char *, text),
	TP_FIELDS(ctf_integer(int, n, n) ctf_string(text, text)))
TRACEPOINT_EVENT_INSTANCE(all, pair, first, TP_ARGS(int, n, const char *, text))
TRACEPOINT_EVENT_INSTANCE(all, pair, second, TP_ARGS(int, n, const char *, text))
TRACEPOINT_LOGLEVEL(all, second, TRACE_WARNING)
TRACEPOINT_EVENT_INSTANCE(all, floats, more_floats, TP_ARGS(double, x))

TRACEPOINT_EVENT(all, ten,
	TP_ARGS(int, a, int, b, int, c, int, d, int, e, int, f, int, g, int, h, int, i, int, j),
	TP_FIELDS(ctf_integer(int, sum, a + b + c + d + e + f + g + h + i) ctf_integer(int, j, j)))

/* Both calls return the same static buffer. */
TRACEPOINT_EVENT(all, route, TP_ARGS(struct in_addr, from, struct in_addr, to),
	TP_FIELDS(ctf_string(from, inet_ntoa(from)) ctf_string(to, inet_ntoa(to))))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
