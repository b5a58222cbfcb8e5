/* SPDX-License-Identifier: MIT */
/* The functions that a binary and its debug files name. */
#ifndef WEFT_LOCATE_SYMBOLS_H
#define WEFT_LOCATE_SYMBOLS_H

#include "tools/locate/code-file.h"

/* A function that several tables name has a symbol from each. */
struct symbol {
	uint64_t address, size_bytes;
	const char *name;
	const char *version; /* or NULL */
	const char *source; /* the file of a static function, or NULL */
	bool owns_name;
	bool is_old_version;
	bool is_indirect; /* the address is its resolver's */
	bool is_exported;
	bool is_local; /* and not merely hidden */
	bool is_thumb;
};

/* On ARM, a symbol may say that what follows it is or is not code of the usual kind. */
struct code_mark {
	uint64_t address;
	bool is_data; /* or Thumb code */
};

/* The arrays are in the order of their addresses. */
struct symbols {
	struct symbol *all;
	struct code_mark *marks;
	size_t count, nr_marks;
	bool is_stripped;
};

const struct symbols *symbols_get(struct code_file *file);
void symbols_free(struct symbols *symbols);

/* Returns the nearest symbol whose size covers @address, or NULL. */
const struct symbol *symbol_around(struct code_file *file, uint64_t address);

/* Returns a symbol of just that address, or NULL. */
const struct symbol *symbol_at(struct code_file *file, uint64_t address);

/* The versions of the symbols in .dynsym, whether the binary defines or needs them. */
struct versions {
	Elf_Data *indexes;
	const char **names;
};

void versions_read(struct versions *versions, Elf *elf);
void versions_free(struct versions *versions);

/* Returns NULL for a symbol with no version. */
const char *version_of(const struct versions *versions, size_t symbol_index, bool *is_old);

#endif
