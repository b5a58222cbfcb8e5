// SPDX-License-Identifier: MIT
/* Decodes A32. Capstone tells what is valid and what it writes, and the word's bits tell the rest.
 */
#include "tools/locate/disassembler.h"
#include "tools/locate/instruction.h"

#define FRAME_POINTER 11
#define STACK_POINTER 13
#define LINK_REGISTER 14
#define PROGRAM_COUNTER 15
#define ALWAYS 14

static uint8_t register_number(unsigned int reg)
{
	if (reg >= ARM_REG_R0 && reg <= ARM_REG_R12)
		return (uint8_t)(reg - ARM_REG_R0);
	return reg == ARM_REG_SP ? STACK_POINTER : reg == ARM_REG_LR ? LINK_REGISTER : NO_REGISTER;
}

/* The operand is a base register, plus or minus @distance as the word's U bit says. */
static void place_set(uint32_t word, uint32_t distance, uint8_t data_bytes,
		      struct instruction *insn)
{
	insn->base = bits(word, 16, 4);
	insn->value = bits(word, 23, 1) ? distance : -distance;
	if (insn->base != PROGRAM_COUNTER)
		return;
	insn->base = NO_REGISTER;
	insn->value = (uint32_t)(insn->value + insn->address + 8);
	insn->data_bytes = data_bytes;
}

static void load_decode(uint32_t word, struct instruction *insn)
{
	insn->to = bits(word, 12, 4);
	if (bits(word, 25, 1)) {
		insn->operation = OP_LOAD_INDEXED;
		insn->has_unsized_data =
			bits(word, 16, 4) == PROGRAM_COUNTER && insn->to == PROGRAM_COUNTER;
		insn->is_table_jump = insn->has_unsized_data;
		insn->value = insn->address + 8;
		return;
	}
	insn->operation = OP_LOAD;
	place_set(word, bits(word, 0, 12), 4, insn);
	/* ldr pc, [sp], #N */
	if ((word & 0x0ffff000) == 0x049df000) {
		insn->flow = FLOW_RETURN;
		insn->stack_bytes = (int32_t)insn->value;
	}
}

static void arithmetic_decode(uint32_t word, struct instruction *insn)
{
	unsigned int opcode = bits(word, 21, 4), rotation = 2 * bits(word, 8, 4);
	uint32_t constant = bits(word, 0, 8) >> rotation | bits(word, 0, 8) << (-rotation & 31);
	bool is_add = opcode == 4, is_subtract = opcode == 2;

	/* Comparisons have no destination, and multiplications have it elsewhere. */
	if ((opcode & 0xc) == 8 || (word & 0x02000090) == 0x90)
		return;
	insn->to = bits(word, 12, 4);
	if (bits(word, 25, 1) && (is_add || is_subtract)) {
		insn->operation = OP_ADDRESS;
		place_set(word, constant, 0, insn);
		insn->has_unsized_data = insn->base == NO_REGISTER;
	} else if (is_add) {
		insn->operation = OP_SUM;
		insn->base = bits(word, 16, 4);
		insn->other = bits(word, 0, 4);
		insn->is_table_jump = insn->base == PROGRAM_COUNTER &&
				      insn->to == PROGRAM_COUNTER && bits(word, 4, 8);
	} else if ((word & 0x0fef0ff0) == 0x01a00000) {
		/* mov */
		insn->operation = OP_ADDRESS;
		insn->base = bits(word, 0, 4);
		insn->is_padding = insn->base == insn->to;
		insn->sets_stack = insn->to == STACK_POINTER && insn->base != FRAME_POINTER;
	}
}

static void multiple_decode(uint32_t word, struct instruction *insn)
{
	if (!bits(word, PROGRAM_COUNTER, 1))
		return;
	/* The kernel steps it with lr in place of pc. */
	insn->can_probe = !bits(word, LINK_REGISTER, 1) && bits(word, 16, 4) < LINK_REGISTER;
	if ((word & 0x0fff2000) == 0x08bd0000) {
		insn->flow = FLOW_RETURN;
		insn->stack_bytes = 4 * __builtin_popcount(bits(word, 0, 16));
	} else if (bits(word, 20, 1)) {
		insn->flow = FLOW_JUMP;
	}
}

static void conditional_decode(uint32_t word, struct instruction *insn)
{
	if (bits(word, 25, 3) == 5) {
		insn->flow = bits(word, 24, 1) ? FLOW_CALL : FLOW_JUMP;
		insn->operation = OP_ADDRESS;
		insn->value = (uint32_t)(insn->address + 8 + 4 * signed_bits(word, 0, 24));
	} else if ((word & 0x0fffffd0) == 0x012fff10) {
		/* bx, blx */
		insn->flow = bits(word, 5, 1) ? FLOW_CALL : FLOW_JUMP;
		insn->operation = OP_ADDRESS;
		insn->base = bits(word, 0, 4);
	} else if ((word & 0x0ff000f0) == 0x07f000f0) {
		/* udf */
		insn->flow = FLOW_TRAP;
		insn->can_probe = false;
	} else if (bits(word, 25, 3) == 4) {
		multiple_decode(word, insn);
	} else if (bits(word, 26, 2) == 3) {
		/* The kernel refuses system calls, and all that a coprocessor does. */
		insn->can_probe = false;
		if ((word & 0x0f3f0e00) == 0x0d1f0a00)
			place_set(word, 4 * bits(word, 0, 8), bits(word, 8, 1) ? 8 : 4, insn);
	} else if ((word & 0x0f8000f0) == 0x01800090) {
		insn->begins_exclusive = bits(word, 20, 1);
		insn->ends_exclusive = !insn->begins_exclusive;
		insn->can_probe = false;
	} else if ((word & 0x0f7f00f0) == 0x014f00d0) {
		/* ldrd from a literal */
		place_set(word, bits(word, 8, 4) << 4 | bits(word, 0, 4), 8, insn);
	} else if ((word & 0x0fffff00) == 0x0320f000) {
		insn->is_padding = true;
	} else if ((word & 0x0c100000) == 0x04100000 && (word & 0x02000010) != 0x02000010) {
		load_decode(word, insn);
	} else if (!bits(word, 26, 2)) {
		arithmetic_decode(word, insn);
	}
}

void arm_decode(struct code_file *file, uint32_t word, struct instruction *insn)
{
	const cs_insn *raw = disassemble(file, insn->address, &word, sizeof(word));
	unsigned int condition = bits(word, 28, 4);

	insn->is_odd = !raw || !word;
	insn->written = raw ? registers_written(file, raw, register_number) : ANY_REGISTER;
	if (condition > ALWAYS) {
		/* "blx" leads to Thumb code. The others are vector instructions, and barriers. */
		if (bits(word, 25, 3) == 5)
			insn->flow = FLOW_CALL;
		return;
	}
	insn->can_probe = raw;
	insn->is_conditional = condition != ALWAYS;
	conditional_decode(word, insn);
	if (insn->flow == FLOW_TRAP)
		insn->is_odd = false;
	if (insn->flow == FLOW_NEXT && insn->to == PROGRAM_COUNTER)
		insn->flow = FLOW_JUMP;
	if (insn->flow == FLOW_JUMP && insn->operation == OP_ADDRESS && insn->base == LINK_REGISTER)
		insn->flow = FLOW_RETURN;
}
