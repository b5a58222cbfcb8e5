/* SPDX-License-Identifier: MIT */
/* The binary interface between compiled probes and libweft. Programs use weft.h instead. */
#ifndef WEFT_PROBE_H
#define WEFT_PROBE_H

#include <stddef.h>
#include <stdint.h>

#include "event.h"

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_API __attribute__((visibility("default")))

/* The size of a part that is a C string, which is measured only if it will be recorded. */
#define WEFT_PART_STRING SIZE_MAX

/* The value of a field that is not a scalar. */
struct weft_part {
	const void *data;
	size_t size_bytes;
};

/* One for each definition of an event. libweft fills it in, and keeps no pointer to it. */
struct weft_event {
	const uint32_t *enabled;
	/*
	 * A pointer, so that a probe never enters the loader to bind a symbol. @scalars is aligned
	 * and padded to 8 bytes, and @parts may be changed. @ip is the caller's address if NULL.
	 */
	void (*emit)(const struct weft_event *event, void *scalars, struct weft_part *parts,
		     const void *ip);
	uint32_t id;
	uint16_t scalars_bytes;
	uint16_t nr_parts;
};

/* Adds an event's description to the registry. @enums ends with NULL. */
WEFT_API void weft_register(struct weft_event *event, const struct weft_desc *desc,
			    const struct weft_desc *const *enums);

/*
 * Does nothing. In an array of constructors it says that the next one only registers an event, so
 * libweft may also run that one ahead of its turn.
 */
WEFT_API void weft_constructor_follows(void);

WEFT_API void weft_prepare_thread(void);
WEFT_API void weft_prepare_vfork(void);

/*
 * For the preload helpers; libweft must not come from dlopen(). If @thread is the caller's
 * pthread_t, the caller reads its ids now if it has not. Another thread reads its name again at its
 * next event.
 */
WEFT_API void weft_renew_identity(uintptr_t thread);

/* For the preload helpers: whether a persistent channel records the event, which must be enabled.
 */
WEFT_API int weft_event_persists(const struct weft_event *event);

WEFT_API extern struct weft_event weft_printf_event;
WEFT_API extern void (*const weft_printf_call)(const char *format, ...)
	__attribute__((format(printf, 1, 2)));

WEFT_API extern int (*const weft_state_wanted_call)(uint32_t *seen);

/* What a program keeps of a span until it ends. It is 0 if the beginning was disabled. */
typedef uint64_t weft_span_t;

/* A variable in the block of a weft_scope(), which libweft fills in but for @end. */
struct weft_guard {
	weft_span_t span;
	const struct weft_guard *outer;
	const struct weft_event *end;
	uint32_t epoch;
	uint32_t seal;
};

/* How a span begins: one of these, or the address of its guard. */
#define WEFT_BEGIN_LOOSE 0
#define WEFT_BEGIN_TASK 1

/* Stores the span's identity in the 8 bytes at @field. Either event must be enabled. */
WEFT_API extern weft_span_t (*const weft_span_begin_call)(uintptr_t how, void *field);

/* Fires @event if it is enabled. @span counts only if @guard is NULL. */
WEFT_API extern void (*const weft_span_end_call)(const struct weft_event *event,
						 struct weft_guard *guard, weft_span_t span);

/* A count so large that it overflows stays too large to record, and is never taken for a string. */
static inline __attribute__((always_inline, no_instrument_function)) size_t
weft_part_bytes(size_t count, size_t element_bytes)
{
	return count > (SIZE_MAX - 1) / element_bytes ? SIZE_MAX - 1 : count * element_bytes;
}

#ifdef __cplusplus
}
#endif

#endif
