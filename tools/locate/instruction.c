// SPDX-License-Identifier: MIT
#include "tools/locate/instruction.h"

const struct registers *registers_of(const struct code_file *file)
{
	/* rcx, rdx, rsi, rdi, r8 and r9 */
	static const struct registers x86_64 = { .arguments = 0x3c6, .stack = 4 };
	static const struct registers x86_32 = { .stack = 4 };
	static const struct registers arm64 = { .arguments = 0xff, .stack = 31 };
	static const struct registers arm32 = { .arguments = 0xf, .stack = 13 };

	if (is_x86(file))
		return file->word_bytes == 8 ? &x86_64 : &x86_32;
	return file->word_bytes == 8 ? &arm64 : &arm32;
}

bool disassembler_start(struct code_file *file)
{
	cs_mode x86_mode = file->word_bytes == 8 ? CS_MODE_64 : CS_MODE_32;
	struct disassembler *own = file->disassembler;

	if (file->machine == EM_NONE || file->machine == EM_AARCH64)
		return file->machine == EM_AARCH64;
	if (own)
		return own->insn;
	own = file->disassembler = NEW(struct disassembler);
	if (is_x86(file) ? cs_open(CS_ARCH_X86, x86_mode, &own->handle) :
			   cs_open(CS_ARCH_ARM, CS_MODE_ARM, &own->handle))
		return false;
	cs_option(own->handle, CS_OPT_DETAIL, CS_OPT_ON);
	own->insn = must(cs_malloc(own->handle));
	return true;
}

void disassembler_free(struct disassembler *disassembler)
{
	if (disassembler && disassembler->insn) {
		cs_free(disassembler->insn, 1);
		cs_close(&disassembler->handle);
	}
	free(disassembler);
}

const cs_insn *disassemble(struct code_file *file, uint64_t address, const void *bytes,
			   size_t size_bytes)
{
	struct disassembler *own = file->disassembler;
	const uint8_t *at = bytes;

	return cs_disasm_iter(own->handle, &at, &size_bytes, &address, own->insn) ? own->insn :
										    NULL;
}

bool instruction_read(struct code_file *file, uint64_t address, struct instruction *insn)
{
	/* The zeroes after an instruction let a decoder look ahead without a check. */
	uint8_t bytes[2 * MAX_INSTRUCTION_BYTES] = { 0 };
	size_t got = code_read(file, address, bytes, MAX_INSTRUCTION_BYTES);
	uint32_t word;

	*insn = (struct instruction){
		.address = address,
		.to = NO_REGISTER,
		.base = NO_REGISTER,
		.other = NO_REGISTER,
	};
	if (!disassembler_start(file) || !is_code(file, address))
		return false;
	if (is_x86(file))
		return x86_decode(file, bytes, got, insn) && insn->size_bytes <= got;
	if (got < sizeof(word) || address % sizeof(word))
		return false;
	memcpy(&word, bytes, sizeof(word));
	insn->size_bytes = sizeof(word);
	if (file->machine == EM_AARCH64)
		arm64_decode(word, insn);
	else
		arm_decode(file, word, insn);
	return true;
}
