/* SPDX-License-Identifier: MIT */
/*
 * Weft's probes, for C11 and C++17. Documentation/guide/instrumenting.md is the manual.
 *
 *	WEFT_EVENT(shop, order, (u64, id), (string, item));
 *	WEFT_SPAN(job, step, (u32, n));
 *
 *	weft_trace(shop, order, id, name);
 *	weft_scope(job, step, i);
 *	weft_printf("took %d tries", tries);
 *
 * With WEFT_NO_PROBES defined, probes are still type-checked, but leave no code and need no
 * library.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

/* The macros lean on ", ##__VA_ARGS__", which -pedantic would hold against the user. */
#pragma GCC system_header

#include "expand.h"

/* clang-format off */

/*
 * WEFT_EVENT(provider, name, (kind, field)...) defines the event provider:name, at file or
 * namespace scope, with up to 32 fields.
 *
 *	kind				argument
 *	i8 i16 i32 i64 u8 u16 u32 u64	an integer
 *	hex8 hex16 hex32 hex64 hex	an integer, shown in hexadecimal (hex is hex64)
 *	f32 f64 bool ptr		a float, a double, a truth value, an address
 *	string				a C string, or NULL
 *	bytes				two: an address and a count of bytes
 *	array(KIND)			two: a pointer to numbers of that kind, and their count
 *	array(KIND, N)			a pointer to N numbers
 *	enum(NAME)			an integer, shown with the labels of WEFT_ENUM(NAME, ...)
 */
#define WEFT_EVENT(provider, ...) \
	WEFT_EVENT_(, #provider, provider##__, ##__VA_ARGS__, (,))

/*
 * WEFT_SPAN(provider, name, fields...) defines name_begin, with the fields, and name_end. Each also
 * has a last field, weft_span, which libweft fills in and which pairs an end with its beginning.
 */
#define WEFT_SPAN(provider, ...) \
	WEFT_SPAN_(, #provider, provider##__, ##__VA_ARGS__, (,))

/*
 * WEFT_ENUM(name, WEFT_LABEL(...) WEFT_LABEL(...) ...) names values for enum(name) fields. The
 * labels follow each other with no comma.
 */
#define WEFT_ENUM(name, labels) WEFT_DEFINE_ENUM(#name, weft_enum_##name, labels)
#define WEFT_LABEL(text, value) (text, value, value, 0)
#define WEFT_LABEL_RANGE(text, first, last) (text, first, last, 0)

/* weft_enabled(provider, name) says whether anyone records the event. */
#define weft_enabled(provider, name) WEFT_ENABLED(weft_event_##provider##__##name, ~)

/* weft_trace(provider, name, arguments...) evaluates the arguments only if it does. */
#define weft_trace(provider, ...) \
	(WEFT_ENABLED(weft_event_##provider##__##__VA_ARGS__, ~) ? \
		(void)WEFT_CALL(weft_fire_##provider##__##__VA_ARGS__, 0) : (void)0)

/* weft_scope(provider, name, arguments...) begins a span that ends with the enclosing block. */
#define weft_scope(provider, ...) \
	WEFT_SCOPE_(, __COUNTER__, provider##__##__VA_ARGS__)

/*
 * weft_begin(provider, name, arguments...) begins a span that is no block, and returns a
 * weft_span_t. Any thread may give that to weft_end(provider, name, span).
 */
#define weft_begin(provider, ...) WEFT_BEGIN(provider##__##__VA_ARGS__, WEFT_BEGIN_TASK)
#define weft_end(provider, name, span) weft_finish_##provider##__##name##_end(span)

/* weft_printf(format, ...) records the text as the field msg of the event weft:printf. */
#define weft_printf(...) WEFT_PRINTF(__VA_ARGS__)

/*
 * weft_state_wanted(&seen) says whether a session has begun, or asked for programs' state, since the
 * last call with that uint32_t, which starts as 0. It costs a call and two loads.
 */
#define weft_state_wanted(seen) WEFT_STATE_WANTED(seen)

/* clang-format on */

/*
 * weft_prepare_thread() does now what the calling thread's first events would do, so that they need
 * no system call. Documentation/guide/realtime.md says when to call it.
 *
 * weft_prepare_vfork(), just before vfork(), lets the child fire probes.
 */
#ifdef WEFT_NO_PROBES
#define weft_prepare_thread() ((void)0)
#define weft_prepare_vfork() ((void)0)
#endif

#endif
