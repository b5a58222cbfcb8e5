/* SPDX-License-Identifier: MIT */
/* From an operand in an SDT note, such as "-4@8(%rbp)", to the words that a uprobe fetches. */
#ifndef WEFT_PLANT_SDT_OPERAND_H
#define WEFT_PLANT_SDT_OPERAND_H

#include "daemon/event/description.h"
#include "tools/plant/sites.h"

struct operand {
	unsigned int size_bytes;
	bool is_signed;
	bool is_other_kind; /* than the field, which is why it was refused */
	unsigned int shift_bits; /* 8 for a register such as %ah */
	uint64_t constant; /* the value, if nothing is fetched */
	unsigned int nr_fetches; /* 2 for 8 bytes in a 32-bit program, the low half first */
	struct fetch fetches[2];
};

/* Returns the first operand of *@operands, and steps over it; or NULL. The caller frees it. */
char *operand_take(const char **operands);

/*
 * Parses @text, which is of the site at @address, as a value for @field. Returns NULL, or why that
 * cannot be fetched, in words that follow "it".
 */
const char *operand_parse(const char *text, const struct image *image, uint64_t address,
			  const struct field *field, struct operand *operand);

/* @values has an item for each of the operand's fetches. */
struct fetched operand_value(const struct operand *operand, const struct fetched *values);

#endif
