/* SPDX-License-Identifier: MIT */
/* A program's arena: mapped once as the program starts, and grown later with no descriptor. */
#ifndef WEFT_ATTACH_H
#define WEFT_ATTACH_H

#include <stdbool.h>

#include "lib/shared/sys.h"
#include "lib/shared/view.h"

/* Valid once weft_attach() has returned true. */
extern HIDDEN struct weft_view weft_view;

/* Maps the arena, unless an earlier call has tried. False means that tracing is off for good. */
HIDDEN bool weft_attach(void);

/* The folder of the instance that was joined. */
HIDDEN const char *weft_attached_rundir(void);

/* The module's window on the persistent region is mapped like a third side's zone. */
#define WEFT_WINDOW_ZONE WEFT_NR_SIDES

/* Maps part of a zone, or returns NULL. Safe in a probe. */
HIDDEN void *weft_zone_map(unsigned int zone, uint64_t offset, uint64_t size_bytes);

#endif
