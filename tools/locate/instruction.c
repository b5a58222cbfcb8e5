// SPDX-License-Identifier: MIT
#include "tools/locate/instruction.h"

#include "tools/locate/disassembler.h"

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
