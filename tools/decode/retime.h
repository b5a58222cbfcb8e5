/* SPDX-License-Identifier: MIT */
/* A cursor that gives the events of another, with their times on the timeline of all machines. */
#ifndef WEFT_DECODE_RETIME_H
#define WEFT_DECODE_RETIME_H

#include "tools/decode/clock-map.h"
#include "tools/decode/cursor.h"

/* Takes over @inner, and returns it as it is if @map changes no time. */
struct cursor *cursor_retime(struct cursor *inner, const struct clock_map *map);

#endif
