/* SPDX-License-Identifier: MIT */
/* The instructions of one unbroken piece of a function, told from the data that may lie among them.
 */
#ifndef WEFT_LOCATE_BODY_H
#define WEFT_LOCATE_BODY_H

#include "tools/locate/instruction.h"

struct body {
	uint64_t start, end;
	struct instruction *insns; /* in order */
	size_t count;
	bool has_handlers; /* for exceptions */
	bool is_guessed; /* no table tells where it ends */
};

/*
 * Decodes the piece that has @address. Returns NULL if some
 * code that may run in it cannot be decoded with certainty.
 */
struct body *body_read(struct code_file *file, uint64_t address);
void body_free(struct body *body);

/* The same, but it returns *@last if that has @address, and else replaces it. */
struct body *body_reuse(struct code_file *file, uint64_t address, struct body **last);

/* Decodes a short straight run that ends in a jump, into the room that @stub has for so many. */
#define MAX_STUB_INSTRUCTIONS 6
bool stub_read(struct code_file *file, uint64_t address, struct body *stub);

static inline bool body_has(const struct body *body, uint64_t address)
{
	return address >= body->start && address < body->end;
}

/* Returns the instruction that starts at @address, or NULL. */
struct instruction *body_at(const struct body *body, uint64_t address);

/* Returns the instruction that begins where @insn ends, or NULL. */
struct instruction *body_next(const struct body *body, const struct instruction *insn);

/* Returns the instruction that set @reg on every way to @insn, or NULL if that is not plain. */
const struct instruction *body_setter(const struct body *body, const struct instruction *insn,
				      uint8_t reg);

/* Gives @insn's base plus its value, if that is a constant. */
bool body_constant(const struct body *body, const struct instruction *insn, uint64_t *constant);

/*
 * Returns @insn if the kernel can probe it, or else a later one that always runs after it with the
 * same stack pointer, or NULL. Gives the registers that may have changed by then.
 */
const struct instruction *body_first_probe(const struct code_file *file, const struct body *body,
					   const struct instruction *insn, uint64_t *written);

#endif
