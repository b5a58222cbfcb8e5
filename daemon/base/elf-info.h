/* SPDX-License-Identifier: MIT */
/* What readers need to know of a binary in order to find its debugging information. */
#ifndef WEFTD_BASE_ELF_INFO_H
#define WEFTD_BASE_ELF_INFO_H

#include <libelf.h>

#include "lib/shared/dump.h"

/* Opens a regular file for reading. It opens no other kind of file, even if the path changes. */
int regular_file_open(const char *path);

/* Opens a file as regular_file_open() does. Returns NULL if the file is not ELF. */
Elf *elf_open(const char *path, int *fd);

/* The same, for the file of an O_PATH descriptor. */
Elf *elf_reopen(int place_fd, int *fd);

/* Fills in what it can of @binary, which then points into @elf. */
void elf_describe(Elf *elf, struct weft_binary *binary);

#endif
