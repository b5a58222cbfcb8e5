/* SPDX-License-Identifier: MIT */
/* A binary that a watched process has mapped. It stays open until the command ends. */
#ifndef WEFT_OBSERVE_IMAGE_H
#define WEFT_OBSERVE_IMAGE_H

#include <libelf.h>

#include "daemon/base/process.h"

struct image {
	char *path; /* as the first process that mapped it would name it */
	dev_t device;
	uint64_t inode;
	int fd; /* of that very file, or -1 for the vDSO */
	Elf *elf;
	uint64_t first_address; /* of its first byte, as its own headers have it */
};

/* One file is one image, in whichever process. Returns NULL if it is not a readable binary. */
struct image *image_of_mapping(pid_t pid, const struct mapping *mapping);

/* These convert between an address in the binary's headers and an offset in its file. */
bool image_offset_of(const struct image *image, uint64_t address, uint64_t *offset);
bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address);

#endif
