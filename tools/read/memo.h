/* SPDX-License-Identifier: MIT */
/*
 * Remembers recent answers in front of a hash table, whose lookup costs more than the rest of an
 * event. A key has one place, so a newer key may push it out. A structure of zeroes is empty.
 */
#ifndef WEFT_READ_MEMO_H
#define WEFT_READ_MEMO_H

#include "daemon/base/util.h"

#define MEMO_BITS 12

struct memo_entry {
	uint64_t key[2];
	uint64_t era;
	void *answer;
};

struct memo {
	uint64_t era; /* an entry holds only if its own era is one more than this */
	struct memo_entry entries[1 << MEMO_BITS];
};

ALWAYS_INLINE struct memo_entry *memo_place(struct memo *memo, uint64_t first, uint64_t second)
{
	return &memo->entries[(first + (second << 20)) * 0x9e3779b97f4a7c15ULL >> (64 - MEMO_BITS)];
}

/* Returns NULL if the key is not known. The answer itself may be NULL. */
ALWAYS_INLINE const struct memo_entry *memo_find(struct memo *memo, uint64_t first, uint64_t second)
{
	const struct memo_entry *entry = memo_place(memo, first, second);

	return likely(entry->key[0] == first && entry->key[1] == second && entry->era > memo->era) ?
		       entry :
		       NULL;
}

/* Returns @answer. */
static inline void *memo_keep(struct memo *memo, uint64_t first, uint64_t second, void *answer)
{
	*memo_place(memo, first, second) =
		(struct memo_entry){ { first, second }, memo->era + 1, answer };
	return answer;
}

static inline void memo_forget(struct memo *memo)
{
	memo->era++;
}

#endif
