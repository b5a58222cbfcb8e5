/* SPDX-License-Identifier: MIT */
/* Finds the line of source that an address belongs to. */
#ifndef WEFT_READ_SOURCE_LINES_H
#define WEFT_READ_SOURCE_LINES_H

#include <elfutils/libdwfl.h>
#include <glib.h>

struct source_lines *source_lines_read(Dwfl_Module *module);

/* Appends " (FILE:LINE)", if the debugging information has it. */
void source_line_append(GString *place, struct source_lines *lines, uint64_t address);

/*
 * Stores the inlined calls that @address is in, the outermost first, and returns their number. It
 * is at most @room.
 */
unsigned int source_inlined_find(struct source_lines *lines, uint64_t address, Dwarf_Die *calls,
				 unsigned int room);

/* Returns the name of the function of such a call, which may be mangled. The caller frees it. */
char *source_inlined_name(Dwarf_Die *call);

/*
 * Returns "FILE:LINE" for @address within the function that is @depth inlined calls deep, or NULL.
 * The caller frees it.
 */
char *source_frame_line(struct source_lines *lines, uint64_t address, unsigned int depth);

#endif
