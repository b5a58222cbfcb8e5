/* SPDX-License-Identifier: MIT */
/* What DWARF says of a function. A board has no libdw, so there it says nothing. */
#ifndef WEFT_LOCATE_DEBUG_INFO_H
#define WEFT_LOCATE_DEBUG_INFO_H

#include "tools/locate/code-file.h"

/*
 * Returns the functions into which one of this name was inlined, as a list for a sentence, or NULL.
 * @start is where its own code lies, or 0 if it has none. The caller frees the list.
 */
char *debug_info_inliners(struct code_file *file, const char *name, uint64_t start);

enum convention {
	CONVENTION_UNKNOWN,
	CONVENTION_KEPT,
	CONVENTION_ALTERED
};

/* LLVM drops a static function's unused and constant parameters, and keeps its name. */
enum convention debug_info_convention(struct code_file *file, uint64_t start);

/* Returns the result's kind as --call spells it, or NULL if it is unknown or no whole number. */
const char *debug_info_result(struct code_file *file, uint64_t start);

void debug_info_free(struct debug_info *info);

#endif
