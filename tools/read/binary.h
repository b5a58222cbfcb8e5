/* SPDX-License-Identifier: MIT */
/* A program or library that a trace names, and the file on this machine that has its symbols. */
#ifndef WEFT_READ_BINARY_H
#define WEFT_READ_BINARY_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct symbol_search {
	const char *sysroot; /* or NULL */
	GPtrArray *debug_folders; /* or NULL */
};

extern struct symbol_search symbol_search;

/* The texts last until the command ends. */
struct symbol {
	bool found; /* if not, the name is the binary's and an offset */
	const char *name; /* demangled */
	size_t plain_bytes; /* belongs to field.c: the length of its place, if that needs no escape
			     */
};

/* The name, with any offset, file and line. Finding a line costs far more than finding a name. */
const char *symbol_place(const struct symbol *symbol);

/* The path of the symbol's binary, as the trace has it, and the offset that was looked up. */
const char *symbol_binary(const struct symbol *symbol);
uint64_t symbol_offset(const struct symbol *symbol);

/* Whether both were found, and lie in the same entry of one symbol table. */
bool symbol_same_function(const struct symbol *a, const struct symbol *b);

struct binary;

/* The same path and build id give the same binary. The last two may be NULL. */
struct binary *binary_get(const char *path, const char *build_id, const char *debug_link);

/* @offset is from the binary's first byte in memory. */
const struct symbol *binary_symbol(struct binary *binary, uint64_t offset);

/* Calls @visit for each binary in which a symbol was sought in vain, and says why. */
void binaries_for_each_lacking(void (*visit)(const char *path, const char *why, void *data),
			       void *data);

#endif
