/* SPDX-License-Identifier: MIT */
/* The facts that a program reads from its own binaries, where libelf is out of reach. */
#ifndef WEFT_ELF_FILE_H
#define WEFT_ELF_FILE_H

#include <limits.h>
#include <stddef.h>

#include "lib/shared/fingerprint.h"

/* A debug link is a file name, padding, and a checksum. */
#define WEFT_DEBUG_LINK_BYTES (NAME_MAX + 9)

/* The build id among a segment of notes, or NULL. */
HIDDEN COLD const void *weft_elf_build_id(const void *notes, size_t size_bytes, size_t align,
					  size_t *id_bytes);

/*
 * Reads the file's debug link and returns its size, or 0 if there is none. It also fills in
 * @fingerprint, which is NULL or zeroes. Safe in a probe.
 */
HIDDEN COLD size_t weft_elf_examine(const char *path, char link[WEFT_DEBUG_LINK_BYTES],
				    struct weft_fingerprint *fingerprint);

#endif
