/* SPDX-License-Identifier: MIT */
/* What the preload helpers share. Each has its own copy of helper.c. */
#ifndef WEFT_HELPER_H
#define WEFT_HELPER_H

#include <weft/weft.h>

#include "lib/shared/sys.h"

/* Any other model may call the loader, and malloc, on a thread's first access. */
#define THREAD_LOCAL static __thread __attribute__((tls_model("initial-exec")))

/* The program's own call, which a wrapper gives as its event's ip. */
#define CALL_SITE __builtin_return_address(0)

/* Has @function run when the helper first starts. */
#define HELPER_ON_START(function)                   \
	static void (*const start_##function)(void) \
		__attribute__((section("weft_starts"), used)) = function

/* As WEFT_EVENT, and defines name_fire(fields..., ip), which tests whether it is enabled. */
/* clang-format off */
#define HELPER_EVENT(provider, name, ...) \
	HELPER_EVENT_(#provider ":" #name, provider##__##name, name##_fire, \
		      WEFT_FIELDS(, __VA_ARGS__))
#define HELPER_EVENT_(text, id, fire, fields) \
	WEFT_DEFINE_EVENT(text, id, fields); \
	HELPER_ON_START(weft_init_##id); \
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

/* Whether the helper's events are registered, or some thread is registering them. */
extern HIDDEN bool helper_started;

/* Points to true once the helper has started in this process. Every kind of fork clears it. */
extern HIDDEN bool *helper_is_ready;

/* Greater in a child that has called helper_start() than in its parent, and never 0 after that. */
extern HIDDEN uint32_t helper_generation;

/* The program has asked prctl() for a seccomp filter, or for the right to install one. */
extern HIDDEN bool helper_is_confined;

/* The program has called vfork(), so the caller may be a child that shares this memory. */
extern HIDDEN bool helper_has_vforked;

HIDDEN COLD void helper_start_slowly(void);

/*
 * Comes before an event. A preloaded library's constructors run after those of the program's own
 * libraries, and a call from one of those does their work early.
 */
ALWAYS_INLINE void helper_start(void)
{
	if (unlikely(!READ_ONCE(*load_acquire(&helper_is_ready))))
		helper_start_slowly();
}

/* Fires weft_process:start, unless this process has. Only the dl helper defines it. */
WEFT_API void weft_process_announce(void) __attribute__((weak));

/* A program may bring a libweft that is older than the helper. */
#pragma weak weft_event_persists
#pragma weak weft_renew_identity

/* Has the calling thread's next event do all that its first event did. */
static inline void helper_identity_expire(void)
{
	weft_prepare_vfork();
}

#endif
