/* SPDX-License-Identifier: MIT */
/*
 * What tells one build from another, where there is no build id. Traces hold fingerprints, so the
 * way in which they are computed must never change.
 */
#ifndef WEFT_FINGERPRINT_H
#define WEFT_FINGERPRINT_H

#include <elf.h>
#include <stdbool.h>

#include "lib/shared/sys.h"

/* The value of @loaded before any section is added. */
#define WEFT_FINGERPRINT_EMPTY 1

/* Each member is a sum of the hashes of sections. */
struct weft_fingerprint {
	uint64_t loaded; /* stripping does not change it; 0 if the file could not be read */
	uint64_t names; /* of the symbol table; 0 if the file is stripped */
};

/* Returns the member that a section counts towards, or NULL. */
static inline uint64_t *weft_fingerprint_part(struct weft_fingerprint *fingerprint, uint32_t type,
					      uint64_t flags, bool names_sections)
{
	if (flags & SHF_ALLOC)
		return type == SHT_NOBITS ? NULL : &fingerprint->loaded;
	return type == SHT_STRTAB && !names_sections ? &fingerprint->names : NULL;
}

/* Safe in a probe, if the thread cannot be cancelled. */
HIDDEN COLD uint64_t weft_section_hash(int fd, size_t offset, size_t size_bytes);

#endif
