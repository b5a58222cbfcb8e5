/* SPDX-License-Identifier: MIT */
/* The two facts that a program reads from its own binaries, where libelf is out of reach. */
#ifndef WEFT_ELF_FILE_H
#define WEFT_ELF_FILE_H

#include <stddef.h>

#include "lib/shared/sys.h"

/* The build id among a segment of notes, or NULL. */
HIDDEN COLD const void *weft_elf_build_id(const void *notes, size_t size_bytes, size_t align,
					  size_t *id_bytes);

/* Reads a section and returns its size, or 0 if it is absent or too large. Safe in a probe. */
HIDDEN COLD size_t weft_elf_section(const char *path, const char *name, void *buffer,
				    size_t size_bytes);

#endif
