/* SPDX-License-Identifier: MIT */
/*
 * A tracker of families takes the processes that it lists, and their descendants. It lists each by
 * a key, since a pid alone names another process in each container.
 */
#ifndef WEFT_FAMILY_H
#define WEFT_FAMILY_H

#include <stdint.h>

/* The level_min of such a tracker's rule. An earlier library ignores it, and matches only pids. */
#define WEFT_RULE_FAMILIES 1

/* How many keys a process has: its own, and those of its nearest ancestors. */
#define WEFT_LINEAGE_KEYS 32

/* @pid is the id within @pid_namespace. A program that does not know that namespace passes 0. */
static inline uint32_t weft_family_key(uint32_t pid, uint32_t pid_namespace)
{
	return pid_namespace ? (pid_namespace * 0x9e3779b1U + pid) | 1U << 31 : pid;
}

#endif
