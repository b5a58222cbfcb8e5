/* SPDX-License-Identifier: MIT */
/* What the preload helpers share. Each is one file, and includes this once. */
#ifndef WEFT_HELPER_H
#define WEFT_HELPER_H

#include <weft/weft.h>

#include "lib/shared/sys.h"

/* Any other model may call the loader, and malloc, on a thread's first access. */
#define THREAD_LOCAL static __thread __attribute__((tls_model("initial-exec")))

/* The program's own call, which a wrapper gives as its event's ip. */
#define CALL_SITE __builtin_return_address(0)

/* As WEFT_EVENT, and defines name_fire(fields..., ip), which tests whether it is enabled. */
/* clang-format off */
#define HELPER_EVENT(provider, name, ...) \
	HELPER_EVENT_(#provider ":" #name, provider##__##name, name##_fire, \
		      WEFT_FIELDS(, __VA_ARGS__))
#define HELPER_EVENT_(text, id, fire, fields) \
	WEFT_DEFINE_EVENT(text, id, fields); \
	static void (*const start_##id)(void) \
		__attribute__((section("weft_starts"), used)) = weft_init_##id; \
	ALWAYS_INLINE void fire(WEFT_EACH(WEFT_PARAM, fields) const void *ip) \
	{ \
		struct weft_scalars_##id weft_scalars; \
		struct weft_part weft_parts[1 WEFT_EACH(WEFT_PARTS, fields)]; \
		struct weft_part *weft_next __attribute__((unused)) = weft_parts; \
		\
		/* Another thread may be registering it: pairs with weft_event_register(). */ \
		if (!weft_is_set(load_acquire(&weft_event_##id.enabled))) \
			return; \
		WEFT_EACH(WEFT_STAGE, fields) \
		weft_event_##id.emit(&weft_event_##id, &weft_scalars, weft_parts, ip); \
	} \
	WEFT_CHECK_NAME(text)
/* clang-format on */

/* The linker puts these around the constructors that register the helper's events. */
extern HIDDEN void (*const __start_weft_starts[])(void), (*const __stop_weft_starts[])(void);

static bool helper_started;

static __attribute__((constructor(102))) void helper_note_start(void)
{
	WRITE_ONCE(helper_started, true);
}

/*
 * A preloaded library's constructors run after those of the program's own libraries, so a call from
 * one of those runs them early. Until libc has set up the environment, there is no telling which
 * instance to join.
 */
ALWAYS_INLINE void helper_start(void)
{
	if (likely(READ_ONCE(helper_started)) || !environ || exchange(&helper_started, true))
		return;
	for (void (*const *start)(void) = __start_weft_starts; start != __stop_weft_starts; start++)
		(*start)();
}

#endif
