/* SPDX-License-Identifier: MIT */
/* Finds the entry of a binary's tables by which an address is unwound. */
#ifndef WEFT_OBSERVE_UNWIND_INDEX_H
#define WEFT_OBSERVE_UNWIND_INDEX_H

#include <libunwind.h>

#include "tools/observe/space.h"

bool unwind_index_exists(struct image *image);

/* Whether the address in the binary's headers is in a stub that leads to another binary. */
bool unwind_index_is_stub(struct image *image, uint64_t address);

/* Does the work of libunwind's find_proc_info(), for an address in the region. */
int unwind_index_search(const struct region *region, unw_addr_space_t addresses, unw_word_t ip,
			unw_proc_info_t *info, int needs_rules, void *arg);

/*
 * A search may make up an index or an entry that the binary lacks in the form that libunwind needs.
 * These read a word of that, and forget it.
 */
bool unwind_index_read(uint64_t address, unw_word_t *word);
void unwind_index_forget(void);

#endif
