/* SPDX-License-Identifier: MIT */
/* Where a function has its arguments, its return address and its result. */
#ifndef WEFT_PLANT_ABI_H
#define WEFT_PLANT_ABI_H

#include "tools/plant/payload.h"

struct abi {
	unsigned int machine; /* EM_... */
	unsigned int word_bytes;
	unsigned int pushed_bytes; /* by a call */
	unsigned int nr_registers, nr_float_registers; /* for arguments */
	const char *registers[8];
	const char *stack, *link; /* the second is NULL if a call pushes its return address */
	const char *results[2]; /* the low word first */
	uint64_t address_mask;
};

/* The fetches of one site. */
struct fetch_list {
	unsigned int count;
	struct fetch items[MAX_SITE_FETCHES];
};

/* Returns NULL if this kernel cannot probe the binary's code. */
const struct abi *abi_of(const struct image *image);

/* Each appends to @list. @stack_bytes is that of the spot. */
void abi_fetch_stack(const struct abi *abi, struct fetch_list *list);
void abi_fetch_return_address(const struct abi *abi, int32_t stack_bytes, struct fetch_list *list);
void abi_fetch_result(const struct abi *abi, bool as_text, struct fetch_list *list);
int abi_fetch_arguments(const struct image *image, const struct arguments *arguments,
			int32_t stack_bytes, struct fetch_list *list, struct error *error);

/* Takes a field's value from those that were fetched, and steps *@values past it. */
struct fetched abi_take(const struct abi *abi, const struct field *field,
			const struct fetched **values);

#endif
