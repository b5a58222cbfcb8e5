/* SPDX-License-Identifier: MIT */
/* Finds a binary's table for unwinding, and looks addresses up in it. */
#ifndef WEFT_OBSERVE_UNWIND_TABLE_H
#define WEFT_OBSERVE_UNWIND_TABLE_H

#include <libunwind.h>

#include "tools/observe/space.h"

bool unwind_table_exists(struct image *image);

/* Whether the address in the binary's headers is in a stub that leads to another binary. */
bool unwind_table_is_stub(struct image *image, uint64_t address);

/* Does the work of libunwind's find_proc_info(), for an address in the region. */
int unwind_table_search(const struct region *region, unw_addr_space_t addresses, unw_word_t ip,
			unw_proc_info_t *info, int needs_rules, void *arg);

#endif
