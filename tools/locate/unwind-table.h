/* SPDX-License-Identifier: MIT */
/* What .eh_frame tells of code: where each piece begins and ends, and whether it has a frame. */
#ifndef WEFT_LOCATE_UNWIND_TABLE_H
#define WEFT_LOCATE_UNWIND_TABLE_H

#include "tools/locate/code-file.h"

struct fde {
	uint64_t start, end;
	uint64_t following; /* the start of the next one in the file, or 0: GCC puts a cold part
			       there */
	uint32_t at, cie_at, rules_at, rules_end; /* within the section */
	bool is_signal_frame; /* its code starts a byte after @start */
	bool has_handlers; /* the unwinder may enter it at places that no jump leads to */
};

const struct fde *fde_around(struct code_file *file, uint64_t address);

/* Also finds the entry of a signal's frame, and gives the address of the entry itself. */
const struct fde *fde_for_unwinding(struct code_file *file, uint64_t address, uint64_t *entry);

/* Whether the stack is known to hold more at @address than it does at a function's entry. */
bool has_frame_at(struct code_file *file, uint64_t address);

void unwind_table_free(struct unwind_table *table);

#endif
