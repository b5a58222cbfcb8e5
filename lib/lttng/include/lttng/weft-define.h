/* SPDX-License-Identifier: MIT */
/* What TRACEPOINT_DEFINE adds to a file: the sites, and a constructor that has them bound. */
#ifndef WEFT_TP_DEFINE_H
#define WEFT_TP_DEFINE_H

#pragma GCC system_header

#include "weft-site.h"

/* clang-format off */

#if defined(__has_attribute)
#if __has_attribute(__retain__)
#define WEFT_TP_RETAIN __attribute__((__retain__))
#endif
#endif
#ifndef WEFT_TP_RETAIN
#define WEFT_TP_RETAIN
#endif

/* One for all the files of a program or library. */
#define WEFT_TP_SHARED __attribute__((__weak__)) WEFT_TP_HIDDEN

#define WEFT_TP_NOTE(type, symbol) \
	__asm__(".pushsection .note.weft.sites, \"a\", %note\n" \
		".balign 4\n" \
		".long 2f - 1f, 4, " lttng_ust_stringify(type) "\n" \
		"1: .asciz \"" WEFT_TP_NOTE_NAME "\"\n" \
		"2: .balign 4\n" \
		".long " symbol " - .\n" \
		".popsection")

/* A note names its symbol where a link-time optimiser does not look. */
#ifdef __clang__
#define WEFT_TP_NAMED_BY_NOTE __attribute__((__used__))
#else
#define WEFT_TP_NAMED_BY_NOTE __attribute__((__used__, __externally_visible__))
#endif

#define WEFT_TP_DEFINE_SITE(id, name, args, probe, context, provider) \
	struct weft_tp_site weft_tp_site_##id = { \
		&weft_tp_never, probe, context, name, WEFT_TP_ARGUMENT_TYPES(args), provider, \
		WEFT_TP_NULL, WEFT_TP_NULL \
	}; \
	static struct weft_tp_site *weft_tp_entry_##id WEFT_TP_RETAIN \
		__attribute__((__section__("weft_tp_sites"), __used__, __aligned__(sizeof(void *)))) \
		WEFT_TP_UNPADDED = &weft_tp_site_##id;

/* Only clang's sanitizer would put gaps between the entries. */
#ifdef __clang__
#define WEFT_TP_UNPADDED __attribute__((__no_sanitize__("address")))
#else
#define WEFT_TP_UNPADDED
#endif

#ifdef __cplusplus
extern "C" {
#endif

static const uint32_t weft_tp_never = 0;
extern struct weft_tp_site *const __start_weft_tp_sites[] WEFT_TP_SHARED;
extern struct weft_tp_site *const __stop_weft_tp_sites[] WEFT_TP_SHARED;

#undef WEFT_TP_DEFINE

#if !defined(LTTNG_UST_TRACEPOINT_PROBE_DYNAMIC_LINKAGE) && \
	!(WEFT_TP_V0 && defined(TRACEPOINT_PROBE_DYNAMIC_LINKAGE))

/* Naming the provider draws it out of an archive, and keeps it loaded as long as the site is. */
#define WEFT_TP_DEFINE(provider, id, name, args) \
	WEFT_TP_EXTERN void provider(struct weft_tp_site *); \
	WEFT_TP_DEFINE_SITE(id, name, args, WEFT_TP_NULL, WEFT_TP_NULL, provider)

extern int weft_tp_started WEFT_TP_SHARED;
int weft_tp_started;

WEFT_TP_FUNCTION __attribute__((__constructor__(101))) void weft_tp_start(void);

extern void (*weft_tp_starter)(void) WEFT_TP_SHARED;
WEFT_TP_NAMED_BY_NOTE void (*weft_tp_starter)(void) = weft_tp_start;

/* The library calls this as it starts, since another constructor may fire our sites before ours. */
WEFT_TP_FUNCTION void weft_tp_start(void)
{
	struct weft_tp_site *const *weft_entry = __start_weft_tp_sites;

	WEFT_TP_NOTE(WEFT_TP_START_NOTE_TYPE, "weft_tp_starter");
	for (; !weft_tp_started && weft_entry != __stop_weft_tp_sites; weft_entry++) {
		if ((*weft_entry)->provider)
			(*weft_entry)->provider(*weft_entry);
	}
	weft_tp_started = 1;
}

#else

#define WEFT_TP_DEFINE(provider, id, name, args) WEFT_TP_DEFINE_RELAY(id, name, args)
#define WEFT_TP_DEFINE_RELAY(id, name, args) \
	WEFT_TP_FUNCTION void weft_tp_relay_##id WEFT_TP_PROBE_PARAMETERS(args) \
	{ \
		const struct weft_tp_site *weft_site = &weft_tp_site_##id; \
		struct weft_tp_visit weft_visit __attribute__((__cleanup__(weft_tp_leave))); \
		\
		(void)weft_context; \
		weft_ip = __builtin_return_address(0); \
		weft_site->enter(weft_site, &weft_visit); \
		if (weft_visit.probe) \
			WEFT_TP_CAST(weft_tp_type_##id, weft_visit.probe) \
				(weft_visit.context, weft_ip WEFT_TP_MAP(WEFT_TP_ARGUMENT, args)); \
	} \
	WEFT_TP_DEFINE_SITE(id, name, args, WEFT_TP_CAST(weft_tp_probe, weft_tp_relay_##id), \
			    WEFT_TP_NULL, WEFT_TP_NULL)

WEFT_TP_FUNCTION __inline__ void weft_tp_leave(const struct weft_tp_visit *weft_visit)
{
	/* Pairs with the acquire in visits_wait(), after which the provider is unmapped. */
	if (weft_visit->claim)
		__atomic_store_n(weft_visit->claim, WEFT_TP_NULL, __ATOMIC_RELEASE);
}

extern struct weft_tp_caller weft_tp_self WEFT_TP_SHARED;
WEFT_TP_NAMED_BY_NOTE struct weft_tp_caller weft_tp_self;

/*
 * This object needs no library and may export no symbol. If the library is loaded already, it is
 * told of the sites here. If it comes later, it finds them through the note.
 */
WEFT_TP_FUNCTION __attribute__((__constructor__(101))) void weft_tp_start(void)
{
	void (*weft_add)(struct weft_tp_caller *);
	void *weft_library, *weft_symbol;

	WEFT_TP_NOTE(WEFT_TP_NOTE_TYPE, "weft_tp_self");
	if (weft_tp_self.sites)
		return;
	weft_tp_self.sites_end = __stop_weft_tp_sites;
	/* Pairs with the acquire in caller_add(), which could otherwise see no end. */
	__atomic_store_n(&weft_tp_self.sites, &__start_weft_tp_sites[0], __ATOMIC_RELEASE);

	{
		const int weft_errno = errno;

		weft_library = dlopen(WEFT_TP_SONAME, RTLD_NOW | RTLD_NOLOAD);
		weft_symbol = weft_library ? dlsym(weft_library, "weft_tp_caller_add") : WEFT_TP_NULL;
		__builtin_memcpy(&weft_add, &weft_symbol, sizeof(weft_add));
		if (weft_add)
			weft_add(&weft_tp_self);
		if (weft_library)
			dlclose(weft_library);
		dlerror();
		errno = weft_errno;
	}
}

WEFT_TP_FUNCTION __attribute__((__destructor__(101))) void weft_tp_stop(void)
{
	if (weft_tp_self.remove)
		weft_tp_self.remove(&weft_tp_self);
}

#endif

#ifdef __cplusplus
}
#endif

/* clang-format on */

#endif
