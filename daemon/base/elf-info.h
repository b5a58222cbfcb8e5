/* SPDX-License-Identifier: MIT */
/* What readers need to know of a binary in order to find its debugging information. */
#ifndef WEFTD_BASE_ELF_INFO_H
#define WEFTD_BASE_ELF_INFO_H

#include <libelf.h>

#include "daemon/base/process.h"
#include "lib/shared/dump.h"

/* Opens a regular file for reading. It opens no other kind of file, even if the path changes. */
int regular_file_open(const char *path);

/* Opens the file of an O_PATH descriptor in the same way. Returns NULL if the file is not ELF. */
Elf *elf_reopen(int place_fd, int *fd);

/* The same, for the very file that a process has mapped. It never gives another of that name. */
Elf *elf_open_mapped(pid_t pid, const struct mapping *mapping, int *fd);

/* Gives zeroes if the sections to be read have more than @max_bytes. */
struct weft_fingerprint elf_fingerprint(Elf *elf, int fd, size_t max_bytes);

/* Fills in what it can of @binary, which then points into @elf. */
void elf_describe(Elf *elf, struct weft_binary *binary);

#endif
