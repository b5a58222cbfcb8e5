/* SPDX-License-Identifier: MIT */
/* Where a binary's functions begin and end, by its tables for unwinding. Stripping leaves those. */
#ifndef WEFT_READ_FUNCTION_RANGES_H
#define WEFT_READ_FUNCTION_RANGES_H

#include <elfutils/libdwfl.h>
#include <glib.h>

GArray *function_ranges_read(Dwfl_Module *module);

/* Returns the start of the function that @address is in, or else @address. */
uint64_t function_start_find(const GArray *ranges, uint64_t address);

#endif
