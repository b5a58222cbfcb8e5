// SPDX-License-Identifier: MIT
#include "tools/locate/disassembler.h"

struct disassembler {
	csh handle;
	cs_insn *insn; /* NULL if Capstone was built without this machine */
};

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

uint64_t registers_written(struct code_file *file, const cs_insn *raw,
			   uint8_t (*number_of)(unsigned int reg))
{
	uint8_t nr_read, nr_written;
	cs_regs read, written;
	uint64_t mask = 0;

	if (cs_regs_access(file->disassembler->handle, raw, read, &nr_read, written, &nr_written))
		return UINT32_MAX;
	for (size_t i = 0; i < nr_written; i++)
		mask |= 1ULL << number_of(written[i]);
	return (uint32_t)mask;
}
