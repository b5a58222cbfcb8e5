/* SPDX-License-Identifier: MIT */
/*
 * The events that tell readers which binaries a process has, under LTTng's names. A program emits
 * them as it starts, forks and loads libraries; the daemon, for programs that are already running.
 */
#ifndef WEFT_DUMP_H
#define WEFT_DUMP_H

#include <stdbool.h>

#include <weft/probe.h>

#include "lib/shared/fingerprint.h"

enum weft_dump_event {
	WEFT_DUMP_START,
	WEFT_DUMP_PROCNAME,
	WEFT_DUMP_END,
	WEFT_DUMP_UNLOAD,
	WEFT_DUMP_FINGERPRINT, /* Weft's own: it stands in for the build_id of either kind below */
	/* Each of these two is followed by its build_id and its debug_link. */
	WEFT_DUMP_BINARY,
	WEFT_DUMP_LOAD = WEFT_DUMP_BINARY + 3,
	WEFT_NR_DUMP_EVENTS = WEFT_DUMP_LOAD + 3
};

extern const struct weft_desc *const weft_dump_descs[WEFT_NR_DUMP_EVENTS];

struct weft_binary {
	uint64_t address;
	uint64_t size_bytes;
	const char *path;
	bool is_pic;
	const void *build_id;
	size_t build_id_bytes;
	struct weft_fingerprint fingerprint; /* only if it has no build id */
	/* The contents of its section .gnu_debuglink, if it has one. */
	const char *debug_link;
	size_t debug_link_bytes;
};

/* Takes an event's values, as a probe would pass them. */
typedef void weft_dump_fn(enum weft_dump_event event, void *scalars, struct weft_part *parts,
			  void *arg);

HIDDEN COLD void weft_dump_start(const char *procname, weft_dump_fn *take, void *arg);

/* @event is WEFT_DUMP_BINARY or WEFT_DUMP_LOAD. */
HIDDEN COLD void weft_dump_binary(enum weft_dump_event event, const struct weft_binary *binary,
				  weft_dump_fn *take, void *arg);

#endif
