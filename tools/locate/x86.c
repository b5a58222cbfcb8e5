// SPDX-License-Identifier: MIT
/* Decodes x86-64 and i386. Capstone does most of it, but each release lacks the newest
 * instructions. */
#include "tools/locate/disassembler.h"
#include "tools/locate/instruction.h"

#define STACK_POINTER 4
#define FRAME_POINTER 5
#define IS_AMONG(byte, set) (memchr(set, byte, sizeof(set) - 1) != NULL)

#define LEGACY_PREFIXES "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3"
/* The kernel refuses four segment prefixes, and "lock". */
#define REFUSED_PREFIXES "\x26\x2e\x36\x3e\xf0"
#define PORT_OPCODES "\x6c\x6d\x6e\x6f\xe4\xe5\xe6\xe7\xec\xed\xee\xef"
/* With the ports: far jumps and returns, and what is for the kernel alone. */
#define ODD_OPCODES PORT_OPCODES "\x07\x17\x1f\x9a\xca\xcb\xce\xcf\xea\xf1\xfa\xfb"
/* Interrupts, "hlt", and the moves of flags and segments, which a single step disturbs. */
#define UNSTEPPABLE_OPCODES ODD_OPCODES "\x8e\x9c\x9d\xcc\xcd\xf4"
#define STRING_OPCODES "\xa4\xa5\xa6\xa7\xaa\xab\xac\xad\xae\xaf"

static uint8_t register_number(unsigned int reg)
{
	static const uint16_t names[][5] = {
		{ X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH },
		{ X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH },
		{ X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH },
		{ X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH },
		{ X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL },
		{ X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL },
		{ X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL },
		{ X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL },
	};
	static const uint16_t r8_names[] = { X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B };

	for (size_t i = 0; i < ARRAY_SIZE(r8_names); i++) {
		if (reg - r8_names[i] < 8)
			return (uint8_t)(8 + reg - r8_names[i]);
	}
	for (size_t i = 0; reg && i < ARRAY_SIZE(names); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(names[i]); j++) {
			if (names[i][j] == reg)
				return (uint8_t)i;
		}
	}
	return NO_REGISTER;
}

/* The size of a ModRM byte, with the index and the displacement that it calls for. */
static size_t modrm_bytes(const uint8_t *modrm)
{
	unsigned int mode = *modrm >> 6;
	bool has_index = mode != 3 && (*modrm & 7) == 4;

	if (mode == 2 || (!mode && (modrm[has_index] & 7) == 5))
		return 5 + has_index;
	return 1 + has_index + (mode == 1);
}

/* The size of an opcode from the map 0F (1), 0F38 (2), 0F3A (3) or a later one, with its operands.
 */
static size_t opcode_bytes(unsigned int map, const uint8_t *opcode)
{
	bool has_constant =
		map == 3 || (map == 1 && IS_AMONG(*opcode, "\x70\x71\x72\x73\xc2\xc4\xc5\xc6"));

	/* vzeroupper */
	if (map == 1 && *opcode == 0x77)
		return 1;
	return 1 + modrm_bytes(opcode + 1) + has_constant;
}

/*
 * The kernel takes the opcode after a VEX or EVEX prefix for a plain one. So it refuses some, and
 * emulates others as jumps, which corrupts the program. Only the BMI opcodes are known to be safe.
 */
static size_t vector_decode(const uint8_t *prefix, struct instruction *insn)
{
	const uint8_t *opcode = prefix + (*prefix == 0xc5 ? 2 : *prefix == 0xc4 ? 3 : 4);
	unsigned int map = *prefix == 0xc5 ? 1 : prefix[1] & (*prefix == 0xc4 ? 0x1f : 7);
	unsigned int reg = bits(opcode[1], 3, 3) + (prefix[1] & 0x80 ? 0 : 8);
	unsigned int rm = bits(opcode[1], 0, 3) + (*prefix == 0xc5 || prefix[1] & 0x20 ? 0 : 8);

	/* Map 4 has the general instructions of APX, whose sizes follow other rules. */
	if (!map || map == 4 || map > 6)
		return 0;
	if ((map == 2 && *opcode >= 0xf2 && *opcode <= 0xf7) || (map == 3 && *opcode == 0xf0)) {
		insn->can_probe = *prefix == 0xc4;
		insn->written = ANY_REGISTER;
	} else if (map == 3 && (*opcode == 0x61 || *opcode == 0x63)) {
		insn->written = REGISTER_BIT(1);
	} else if (map == 3 ? *opcode >= 0x14 && *opcode <= 0x17 : map != 2 && *opcode == 0x7e) {
		insn->written = opcode[1] >> 6 == 3 ? REGISTER_BIT(rm) : 0;
	} else if (map % 4 == 1 && IS_AMONG(*opcode, "\x2c\x2d\x50\x78\x79\x93\xc5\xd7")) {
		insn->written = REGISTER_BIT(reg);
	}
	return (size_t)(opcode - prefix) + opcode_bytes(map, opcode);
}

/* These groups gain new members, such as those for shadow stacks, and all have one form. */
static size_t newer_decode(const uint8_t *opcode, struct instruction *insn)
{
	insn->written = ANY_REGISTER & ~REGISTER_BIT(STACK_POINTER);
	if (*opcode != 0x0f)
		return 0;
	if (opcode[1] == 0x38 || opcode[1] == 0x3a)
		return 2 + opcode_bytes(opcode[1] == 0x38 ? 2 : 3, opcode + 2);
	if (IS_AMONG(opcode[1], "\x01\x0d\x18\x19\x1a\x1b\x1c\x1d\x1e\x1f\xae\xc7"))
		return 1 + opcode_bytes(1, opcode + 1);
	return 0;
}

/* Describes where the value of @operand comes from. */
static void source_decode(const cs_insn *raw, const cs_x86_op *operand, struct instruction *insn)
{
	if (operand->type == X86_OP_IMM) {
		insn->operation = OP_ADDRESS;
		insn->value = (uint64_t)operand->imm;
	} else if (operand->type == X86_OP_REG) {
		insn->base = register_number(operand->reg);
		insn->operation = insn->base == NO_REGISTER ? OP_OTHER : OP_ADDRESS;
	} else if (operand->type == X86_OP_MEM && !operand->mem.segment) {
		insn->operation = operand->mem.index ? OP_LOAD_INDEXED : OP_LOAD;
		insn->base = register_number(operand->mem.base);
		insn->other = register_number(operand->mem.index);
		insn->value = (uint64_t)operand->mem.disp;
		if (operand->mem.base == X86_REG_RIP)
			insn->value += raw->address + raw->size;
	}
}

static void move_decode(const cs_insn *raw, struct instruction *insn)
{
	const cs_x86_op *operands = raw->detail->x86.operands;

	if (raw->detail->x86.op_count != 2 || operands[0].type != X86_OP_REG)
		return;
	insn->to = register_number(operands[0].reg);
	source_decode(raw, &operands[1], insn);
	if (raw->id == X86_INS_LEA) {
		insn->operation = insn->operation == OP_LOAD ? OP_ADDRESS : OP_SUM;
	} else if (raw->id == X86_INS_ADD && operands[1].type == X86_OP_REG) {
		insn->operation = OP_SUM;
		insn->other = insn->to;
	} else if (raw->id == X86_INS_ADD) {
		insn->operation = insn->operation == OP_LOAD_INDEXED ? OP_SUM_INDEXED : OP_OTHER;
	}
	insn->sets_stack = insn->to == STACK_POINTER && insn->operation != OP_OTHER &&
			   (insn->operation != OP_ADDRESS ||
			    (insn->base != FRAME_POINTER && insn->base != STACK_POINTER));
}

static void effect_decode(const cs_insn *raw, const uint8_t *opcode, struct instruction *insn)
{
	bool is_jump = memchr(raw->detail->groups, CS_GRP_JUMP, raw->detail->groups_count) ||
		       (*opcode >= 0xe0 && *opcode <= 0xe3) || raw->id == X86_INS_XBEGIN;

	if (is_jump || raw->id == X86_INS_CALL) {
		insn->flow = is_jump ? FLOW_JUMP : FLOW_CALL;
		insn->is_conditional = is_jump && raw->id != X86_INS_JMP;
		source_decode(raw, &raw->detail->x86.operands[0], insn);
	}
	switch (raw->id) {
	case X86_INS_RET:
		insn->flow = FLOW_RETURN;
		break;
	case X86_INS_INT3:
		insn->is_padding = true;
		break;
	case X86_INS_UD2:
	case X86_INS_HLT:
		insn->flow = FLOW_TRAP;
		break;
	case X86_INS_NOP:
		insn->is_padding = true;
		break;
	case X86_INS_LOOP:
	case X86_INS_LOOPE:
	case X86_INS_LOOPNE:
	case X86_INS_JECXZ:
	case X86_INS_JRCXZ:
	case X86_INS_XBEGIN:
	case X86_INS_SYSCALL:
	case X86_INS_SYSENTER:
		insn->can_probe = false;
		break;
	case X86_INS_CDQE:
		insn->operation = OP_ADDRESS;
		insn->to = insn->base = 0;
		break;
	case X86_INS_CMPXCHG:
		insn->written |= REGISTER_BIT(0);
		break;
	case X86_INS_MOV:
	case X86_INS_MOVSXD:
	case X86_INS_MOVZX:
	case X86_INS_LEA:
	case X86_INS_ADD:
		move_decode(raw, insn);
		break;
	default:
		break;
	}
}

bool x86_decode(struct code_file *file, const uint8_t *bytes, size_t size_bytes,
		struct instruction *insn)
{
	bool is_refused = false, is_repeated = false, is_wide = file->word_bytes == 8;
	const uint8_t *opcode = bytes;
	size_t rest_bytes = 0;
	const cs_insn *raw;

	for (; IS_AMONG(*opcode, LEGACY_PREFIXES); opcode++) {
		is_refused |= IS_AMONG(*opcode, REFUSED_PREFIXES);
		is_repeated |= *opcode == 0xf2 || *opcode == 0xf3;
	}
	if (IS_AMONG(*opcode, "\x62\xc4\xc5") && (is_wide || opcode[1] >> 6 == 3)) {
		rest_bytes = vector_decode(opcode, insn);
		insn->can_probe &= opcode == bytes;
		insn->size_bytes = (uint8_t)(opcode - bytes + rest_bytes);
		return rest_bytes;
	}
	opcode += is_wide && *opcode >> 4 == 4;
	/* ud1 is a trap of the sanitizers, and Capstone 4 leaves out its operands. */
	if (opcode[0] == 0x0f && opcode[1] == 0xb9) {
		insn->flow = FLOW_TRAP;
		insn->size_bytes = (uint8_t)(opcode - bytes + 1 + opcode_bytes(1, opcode + 1));
		return true;
	}
	raw = disassemble(file, insn->address, bytes, size_bytes);
	if (!raw) {
		rest_bytes = newer_decode(opcode, insn);
		insn->size_bytes = (uint8_t)(opcode - bytes + rest_bytes);
		return rest_bytes;
	}
	insn->size_bytes = (uint8_t)raw->size;
	insn->written = registers_written(file, raw, register_number);
	insn->is_odd = IS_AMONG(*opcode, ODD_OPCODES) || (!bytes[0] && !bytes[1]);
	insn->can_probe = !is_refused && !IS_AMONG(*opcode, UNSTEPPABLE_OPCODES) &&
			  !(is_repeated && IS_AMONG(*opcode, STRING_OPCODES)) &&
			  !(*opcode == 0x8f && opcode[1] & 0x38);
	effect_decode(raw, opcode, insn);
	/* "notrack" */
	insn->is_table_jump = *bytes == 0x3e && insn->flow == FLOW_JUMP && !is_direct(insn);
	if (insn->flow == FLOW_TRAP || (insn->flow != FLOW_NEXT && *bytes == 0x66))
		insn->can_probe = false;
	if (!is_wide)
		insn->value = (uint32_t)insn->value;
	return true;
}
