/* SPDX-License-Identifier: MIT */
/* Capstone, set up for a binary's machine. */
#ifndef WEFT_LOCATE_DISASSEMBLER_H
#define WEFT_LOCATE_DISASSEMBLER_H

#include <capstone/capstone.h>

#include "tools/locate/code-file.h"

/* Returns whether this build can decode the binary's code. */
bool disassembler_start(struct code_file *file);
void disassembler_free(struct disassembler *disassembler);

/* Returns Capstone's view of the instruction, which lasts until the next call, or NULL. */
const cs_insn *disassemble(struct code_file *file, uint64_t address, const void *bytes,
			   size_t size_bytes);

/* Returns a bit for each register that it writes, and to which @number_of gives a number below 32.
 */
uint64_t registers_written(struct code_file *file, const cs_insn *raw,
			   uint8_t (*number_of)(unsigned int reg));

#endif
