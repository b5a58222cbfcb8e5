/* SPDX-License-Identifier: MIT */
/*
 * The section .debug_frame, which is all that a compiler leaves for C on 32-bit ARM, and for Go.
 * libunwind would trust that section if it read it from the file. So each entry is handed over as
 * if it were in .eh_frame, where every read is checked.
 */
#ifndef WEFT_OBSERVE_DEBUG_FRAME_H
#define WEFT_OBSERVE_DEBUG_FRAME_H

#include "tools/locate/locate.h"

struct debug_frame;

/* Reads the section from the binary or its debug file. Returns NULL if neither has it. */
struct debug_frame *debug_frame_read(struct code_file *file);

/*
 * Writes a common entry, and at @own_at the entry for @address, which is one of the binary's
 * headers. @bias is added to the address in that entry. Returns how many bytes it wrote, or 0.
 */
size_t debug_frame_convert(const struct debug_frame *section, uint64_t address, uint64_t bias,
			   uint8_t *to, size_t room_bytes, size_t *own_at);

#endif
