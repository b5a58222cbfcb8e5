/* SPDX-License-Identifier: MIT */
/*
 * A stray is a program whose arena has no name. A worker searches /proc for strays. Root's daemon
 * then serves their arenas, and any other daemon stores a gap for each. The search also finds
 * the containers whose folders were removed.
 */
#ifndef WEFTD_ARENA_STRAYS_H
#define WEFTD_ARENA_STRAYS_H

#include <stdbool.h>
#include <stdint.h>

/* Says that there may be a new stray, or that an old one may have gone. */
void strays_suspect(void);

/* Says that a folder has gone since @seen_ns, by clock_now_ns(). A container may still have it. */
void strays_lose_folder(uint64_t seen_ns);

/* Starts a worker if there is work for it. Returns whether it must be called again in a while. */
bool strays_update(void);

/*
 * It waits until each stray that was suspected before the call is served, or has its gap,
 * and the gaps of those that have ended are closed.
 */
void strays_await(void);

/* A search may have seen a program that has ended since. If its arena goes, it looks like a stray.
 */
bool strays_search_is_running(void);

/* Returns when the last whole search began, by weft_now_ns(). */
uint64_t strays_searched_ns(void);

#endif
