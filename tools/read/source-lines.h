/* SPDX-License-Identifier: MIT */
/* Finds the line of source that an address belongs to. */
#ifndef WEFT_READ_SOURCE_LINES_H
#define WEFT_READ_SOURCE_LINES_H

#include <elfutils/libdwfl.h>
#include <glib.h>

struct source_lines *source_lines_read(Dwfl_Module *module);

/* Appends " (FILE:LINE)", if the debugging information has it. */
void source_line_append(GString *place, const struct source_lines *lines, uint64_t address);

#endif
