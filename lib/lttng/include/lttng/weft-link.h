/* SPDX-License-Identifier: MIT */
/*
 * The binary interface between code that calls tracepoints and libweft-lttng. Nothing in the
 * weft-*.h files is for programs to use.
 *
 * A "site" is what TRACEPOINT_DEFINE makes of a tracepoint, and an "event" is what
 * TRACEPOINT_CREATE_PROBES makes of it. The library binds sites to events by name.
 */
#ifndef WEFT_TP_LINK_H
#define WEFT_TP_LINK_H

#include <stdint.h>

#define WEFT_TP_SONAME "libweft-lttng.so.1"

/* An ELF note that holds the distance from its own value to a struct weft_tp_caller. */
#define WEFT_TP_NOTE_NAME "Weft"
#define WEFT_TP_NOTE_TYPE 1

/* The same, to a pointer to the function that binds a binary's sites of static linkage. */
#define WEFT_TP_START_NOTE_TYPE 2

#define WEFT_TP_PUBLIC __attribute__((__visibility__("default")))

#ifdef __cplusplus
extern "C" {
#endif

struct weft_tp_event;

/* Stands for any probe: void probe(void *context, const void *ip, the tracepoint's arguments). */
typedef void (*weft_tp_probe)(void);

/* One call of a probe in a provider that could be unloaded. */
struct weft_tp_visit {
	weft_tp_probe probe; /* NULL if the provider has gone */
	void *context;
	const void **claim; /* to clear after the call, unless NULL */
};

struct weft_tp_site {
	const uint32_t *enabled;
	weft_tp_probe probe; /* with dynamic linkage, a relay that makes a visit */
	void *context;
	const char *name;
	const char *argument_types;
	void (*provider)(struct weft_tp_site *site); /* binds @site; NULL with dynamic linkage */
	void (*enter)(const struct weft_tp_site *site, struct weft_tp_visit *visit);
	struct weft_tp_event *event;
};

/* A program or library that has sites with dynamic linkage. */
struct weft_tp_caller {
	struct weft_tp_site *const *sites;
	struct weft_tp_site *const *sites_end;
	void (*remove)(struct weft_tp_caller *caller); /* NULL until the library knows of it */
	struct weft_tp_caller *next;
};

WEFT_TP_PUBLIC void weft_tp_caller_add(struct weft_tp_caller *caller);

/* tracef() and tracelog(). Pointers, so that a probe never enters the loader to bind a symbol. */
#define WEFT_TP_TRACEF_KIND 15 /* after the log levels */

struct weft_tp_texts {
	struct weft_tp_site *sites[WEFT_TP_TRACEF_KIND + 1];
	void (*print)(unsigned int kind, const char *file, int line, const char *function,
		      const char *format, ...) __attribute__((__format__(__printf__, 5, 6)));
	void (*print_list)(unsigned int kind, const char *file, int line, const char *function,
			   const char *format, __builtin_va_list args)
		__attribute__((__format__(__printf__, 5, 0)));
};

WEFT_TP_PUBLIC extern const struct weft_tp_texts weft_tp_texts;

#ifdef __cplusplus
}
#endif

#endif
