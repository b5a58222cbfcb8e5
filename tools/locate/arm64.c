// SPDX-License-Identifier: MIT
/*
 * Decodes arm64 by the bits of each word. Capstone 4 knows neither the atomics nor the signed
 * returns that distributions now build with, and the few kinds that matter here have fixed
 * encodings.
 */
#include "tools/locate/instruction.h"

#define STACK_POINTER 31
#define LINK_REGISTER 30
#define FRAME_POINTER 29
#define NOP 0xd503201f

static void direct_set(struct instruction *insn, enum flow flow, uint64_t words)
{
	insn->flow = flow;
	insn->operation = OP_ADDRESS;
	insn->value = insn->address + 4 * words;
}

static void branch_decode(uint32_t word, struct instruction *insn)
{
	if ((word & 0x7c000000) == 0x14000000) {
		direct_set(insn, word >> 31 ? FLOW_CALL : FLOW_JUMP, signed_bits(word, 0, 26));
	} else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
		/* b.cond, cbz */
		direct_set(insn, FLOW_JUMP, signed_bits(word, 5, 19));
		insn->is_conditional = true;
		insn->can_probe = (word & 0xff000010) != 0x54000010;
	} else if ((word & 0x7e000000) == 0x36000000) {
		/* tbz */
		direct_set(insn, FLOW_JUMP, signed_bits(word, 5, 14));
		insn->is_conditional = true;
	} else if ((word & 0xfe9f0000) == 0xd61f0000) {
		/* br, blr and ret. The kernel cannot simulate those that check a signature. */
		unsigned int kind = bits(word, 21, 2);

		insn->operation = OP_ADDRESS;
		insn->base = bits(word, 5, 5);
		insn->flow = kind == 1				      ? FLOW_CALL :
			     kind == 2 || insn->base == LINK_REGISTER ? FLOW_RETURN :
									FLOW_JUMP;
		insn->can_probe = !bits(word, 10, 6);
	} else if ((word & 0xfffff01f) == 0xd503201f) {
		/* Linux 5.4 refuses hints such as "bti c" and "paciasp". */
		insn->can_probe = insn->is_padding = word == NOP;
	} else {
		/* brk and hlt, or a system call, a barrier or a system register */
		if ((word & 0xff800003) == 0xd4000000)
			insn->flow = FLOW_TRAP;
		/* Of those, only a read of the thread's pointer is sure to be taken. */
		insn->can_probe = (word & 0xffffffe0) == 0xd53bd040;
		if (bits(word, 21, 1) || (word & 0xff000000) == 0xd4000000)
			insn->written = REGISTER_BIT(word >> 24 == 0xd4 ? 0 : bits(word, 0, 5)) &
					~REGISTER_BIT(STACK_POINTER);
	}
}

static void memory_decode(uint32_t word, struct instruction *insn)
{
	bool is_vector = bits(word, 26, 1);

	if ((word & 0x3b000000) == 0x18000000) {
		/* from a literal */
		insn->value = insn->address + 4 * signed_bits(word, 5, 19);
		insn->data_bytes = is_vector ? 4 << bits(word, 30, 2) : word >> 30 == 1 ? 8 : 4;
		insn->written = is_vector ? 0 : insn->written;
		insn->can_probe = false;
	} else if ((word & 0x3f000000) == 0x08000000) {
		/* The kernel takes every acquire and release of this class for an exclusive. */
		bool is_exclusive = !bits(word, 23, 1) && (word >> 31 || !bits(word, 21, 1));

		insn->begins_exclusive = is_exclusive && bits(word, 22, 1);
		insn->ends_exclusive = is_exclusive && !bits(word, 22, 1);
		insn->written =
			(bits(word, 22, 1) ? insn->written : 0) | REGISTER_BIT(bits(word, 16, 5));
		insn->written &= ~REGISTER_BIT(STACK_POINTER);
		insn->can_probe = false;
	} else if ((word & 0xffc00000) == 0xf9400000) {
		insn->operation = OP_LOAD;
		insn->value = 8ULL * bits(word, 10, 12);
		insn->base = bits(word, 5, 5);
	} else if ((word & 0x3f200c00) == 0x38200800 && bits(word, 22, 2)) {
		insn->operation = OP_LOAD_INDEXED;
		insn->base = bits(word, 5, 5);
	} else if ((word & 0x3a000000) == 0x28000000) {
		/* a pair */
		insn->written = bits(word, 22, 1) && !is_vector ?
					insn->written | REGISTER_BIT(bits(word, 10, 5)) :
					0;
		if (bits(word, 23, 1))
			insn->written |= REGISTER_BIT(bits(word, 5, 5));
		if ((word & 0xffc003e0) == 0xa8c003e0)
			insn->stack_bytes = (int32_t)(8 * signed_bits(word, 15, 7));
	} else if ((word & 0x3b200400) == 0x38000400) {
		/* It writes the address back. */
		insn->written |= REGISTER_BIT(bits(word, 5, 5));
		if ((word & 0xffe00fe0) == 0xf84007e0)
			insn->stack_bytes = (int32_t)signed_bits(word, 12, 9);
	} else if ((word & 0x3b200c00) == 0x19000400) {
		/* A copy or a fill takes three instructions, which cannot be stepped apart. */
		insn->written = ANY_REGISTER;
		insn->can_probe = false;
	} else if ((word & 0x3bc00000) == 0x39000000) {
		/* a store */
		insn->written = 0;
	}
}

static void arithmetic_decode(uint32_t word, struct instruction *insn)
{
	if ((word & 0x1f000000) == 0x10000000) {
		uint64_t distance = signed_bits(word, 5, 19) << 2 | bits(word, 29, 2);

		insn->operation = OP_ADDRESS;
		insn->value = word >> 31 ? (insn->address & ~0xfffULL) + (distance << 12) :
					   insn->address + distance;
	} else if ((word & 0xff800000) == 0x91000000) {
		insn->operation = OP_ADDRESS;
		insn->base = bits(word, 5, 5);
		insn->value = (uint64_t)bits(word, 10, 12) << 12 * bits(word, 22, 1);
		if (insn->to == STACK_POINTER && insn->base == STACK_POINTER)
			insn->stack_bytes = (int32_t)insn->value;
		else
			insn->sets_stack = insn->to == STACK_POINTER && insn->base != FRAME_POINTER;
	} else if ((word & 0xff000000) == 0x8b000000) {
		insn->operation = OP_SUM;
		insn->base = bits(word, 5, 5);
		insn->other = bits(word, 16, 5);
		insn->sets_stack = insn->to == STACK_POINTER && bits(word, 21, 1);
	}
}

void arm64_decode(uint32_t word, struct instruction *insn)
{
	insn->can_probe = true;
	if (!bits(word, 16, 16)) {
		/* udf */
		insn->flow = FLOW_TRAP;
		insn->can_probe = false;
		insn->is_odd = true;
	} else if (bits(word, 26, 3) == 5) {
		branch_decode(word, insn);
	} else {
		insn->to = bits(word, 0, 5);
		insn->written = REGISTER_BIT(insn->to);
		if ((word & 0x0a000000) == 0x08000000)
			memory_decode(word, insn);
		else
			arithmetic_decode(word, insn);
	}
}
