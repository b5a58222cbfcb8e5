/* SPDX-License-Identifier: MIT */
/* One instruction of any machine, with as much as it takes to follow control and addresses. */
#ifndef WEFT_LOCATE_INSTRUCTION_H
#define WEFT_LOCATE_INSTRUCTION_H

#include "tools/locate/code-file.h"

#define MAX_INSTRUCTION_BYTES 15
/* Registers have the numbers of the machine's encoding. */
#define NO_REGISTER 63
#define REGISTER_BIT(number) (1ULL << (number))
#define ANY_REGISTER UINT32_MAX

enum flow {
	FLOW_NEXT,
	FLOW_JUMP,
	FLOW_CALL,
	FLOW_RETURN,
	FLOW_TRAP
};

/* What an instruction puts in its register, or where a jump or a call leads. */
enum operation {
	OP_OTHER,
	OP_ADDRESS, /* base + value */
	OP_LOAD, /* from base + value */
	OP_LOAD_INDEXED, /* from base + value, and an index */
	OP_SUM, /* base + other */
	OP_SUM_INDEXED, /* a register, and an element of a table */
};

struct instruction {
	uint64_t address;
	uint64_t value; /* with the program counter added, if it counts from there */
	uint64_t written; /* the general registers that it may change */
	int32_t stack_bytes; /* what it adds to the stack pointer, on ARM, if it only pops */
	uint8_t size_bytes;
	uint8_t flow, operation;
	uint8_t to, base, other;
	uint8_t data_bytes; /* it reads so many at @value, which may lie among the code */
	bool has_unsized_data; /* there is data at @value, of a size that it does not tell */
	bool is_conditional;
	bool is_padding;
	bool is_odd; /* no compiler emits it, so it may be data */
	bool is_table_jump; /* its encoding says that it stays within its function */
	bool can_probe; /* every kernel from 5.4 on takes it, and steps over it correctly */
	bool sets_stack; /* to a value from memory, or from a register that is no frame pointer */
	bool begins_exclusive, ends_exclusive; /* a trap between the two makes the store fail */

	/* These are set when its whole body is known. */
	bool is_target; /* of a jump in the body */
	bool is_reached;
};

struct registers {
	uint64_t arguments;
	uint8_t stack, result;
};

const struct registers *registers_of(const struct code_file *file);

static inline bool is_direct(const struct instruction *insn)
{
	return insn->operation == OP_ADDRESS && insn->base == NO_REGISTER;
}

static inline bool can_go_on(const struct instruction *insn)
{
	return insn->flow == FLOW_NEXT || insn->flow == FLOW_CALL || insn->is_conditional;
}

/* Returns false if the bytes are no instruction. */
bool instruction_read(struct code_file *file, uint64_t address, struct instruction *insn);

/* Each machine's part of that. @insn has its address, and no registers. */
bool x86_decode(struct code_file *file, const uint8_t *bytes, size_t size_bytes,
		struct instruction *insn);
void arm64_decode(uint32_t word, struct instruction *insn);
void arm_decode(struct code_file *file, uint32_t word, struct instruction *insn);

/* Gives @width bits of @word, from bit @low upwards. */
static inline uint32_t bits(uint32_t word, unsigned int low, unsigned int width)
{
	return word >> low & ((1U << width) - 1);
}

static inline uint64_t signed_bits(uint32_t word, unsigned int low, unsigned int width)
{
	uint64_t sign = 1ULL << (width - 1);

	return (bits(word, low, width) ^ sign) - sign;
}

#endif
