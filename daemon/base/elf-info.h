/* SPDX-License-Identifier: MIT */
/* What readers need to know of a binary in order to find its debugging information. */
#ifndef WEFTD_ELF_INFO_H
#define WEFTD_ELF_INFO_H

#include <libelf.h>

#include "lib/shared/dump.h"

/* Opens a regular file to read, and no other kind, whatever its path becomes meanwhile. */
int regular_file_open(const char *path);

/* The same, and returns NULL if it is not ELF. */
Elf *elf_open(const char *path, int *fd);

/* Fills in what it can of @binary, which then points into @elf. */
void elf_describe(Elf *elf, struct weft_binary *binary);

#endif
