/* SPDX-License-Identifier: MIT */
/* A program or library that a trace names, and the file on this machine that has its symbols. */
#ifndef WEFT_READ_BINARY_H
#define WEFT_READ_BINARY_H

#include "tools/read/binary-file.h"

/* The texts last until the command ends. */
struct symbol {
	bool found; /* if not, the name is the binary's and an offset */
	const char *name; /* demangled */
	size_t plain_bytes; /* belongs to field.c: the length of its place, if that needs no escape
			     */
};

/* The name, with any offset, file and line. Finding a line costs far more than finding a name. */
const char *symbol_place(const struct symbol *symbol);

/* The path of the symbol's binary, as the trace first has it, and the offset that was looked up. */
const char *symbol_binary(const struct symbol *symbol);
uint64_t symbol_offset(const struct symbol *symbol);

/* Whether both were found, and lie in the same entry of one symbol table. */
bool symbol_same_function(const struct symbol *a, const struct symbol *b);

struct binary;

/*
 * One build is one binary, under whatever paths. A further path may lead to a better file, and the
 * binary's symbols then change their names in place.
 */
struct binary *binary_get(const struct binary_facts *facts);

/* @offset is from the binary's first byte in memory. */
const struct symbol *binary_symbol(struct binary *binary, uint64_t offset);

#define MAX_INLINE_DEPTH 64

/* The functions that an instruction belongs to. The texts last until the command ends. */
struct binary_frames {
	bool found; /* if not, the one name is the binary's, with the offset of the function */
	unsigned int count;
	const char *names[1 + MAX_INLINE_DEPTH]; /* each was inlined into the one before it */
};

void binary_frames_find(struct binary *binary, uint64_t offset, struct binary_frames *frames);

/* Counts a frame that has no name as a symbol that was sought in vain. */
void binary_note_lack(struct binary *binary, bool may_be_stripped);

/* Returns "FILE:LINE" for the frame with that index, or NULL. The caller frees it. */
char *binary_frame_line(struct binary *binary, uint64_t offset, unsigned int index);

/* Calls @visit for each binary in which a symbol was sought in vain, and says why. */
void binaries_for_each_lacking(void (*visit)(const char *path, const char *why, void *data),
			       void *data);

#endif
