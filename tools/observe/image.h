/* SPDX-License-Identifier: MIT */
/* A binary that a watched process has mapped. It stays open until the command ends. */
#ifndef WEFT_OBSERVE_IMAGE_H
#define WEFT_OBSERVE_IMAGE_H

#include <gelf.h>

#include "daemon/base/process.h"

#define IMAGE_HEAD_BYTES 4096

struct image {
	char *path; /* as the first process that mapped it would name it */
	dev_t device;
	uint64_t inode;
	int fd; /* of that very file, or -1 for the vDSO */
	Elf *elf;
	uint64_t first_address; /* of its first byte, as its own headers have it */

	/* The rest belongs to the observer. */
	int contents_fd; /* @fd, or a copy of the vDSO */
	pid_t first_pid;
	GElf_Phdr *segments;
	size_t nr_segments;
	uint8_t **chunks; /* what has been read of the file */
	uint64_t size_bytes;
	uint16_t index; /* by which stacks name it; 0 until one has */
	struct unwind_index *unwind_index;
	uint8_t head[IMAGE_HEAD_BYTES]; /* as it was when the file was first seen */
};

/* One file is one image, in whichever process. Returns NULL if it is not a readable binary. */
struct image *image_of_mapping(pid_t pid, const struct mapping *mapping);

/* These convert between an address in the binary's headers and an offset in its file. */
bool image_offset_of(const struct image *image, uint64_t address, uint64_t *offset);
bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address);

/* Returns the image of this machine's vDSO, or NULL. */
struct image *image_of_vdso(void);

/*
 * Reads the word at an address of the binary's headers, as it is before the binary is relocated.
 * Returns false if the binary has no such address.
 */
bool image_read_word(struct image *image, uint64_t address, unsigned long *word);

#endif
