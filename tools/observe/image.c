// SPDX-License-Identifier: MIT
#include "tools/observe/image.h"

#include <link.h>
#include <search.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/param.h>

#include "daemon/base/elf-info.h"

/* The file is read and not mapped, since its owner could cut it short under a mapping. */
#define CHUNK_BYTES (16 * KIB)
#define MAX_SEGMENTS 256

static void *images;

static int image_compare(const void *left, const void *right)
{
	const struct image *a = left, *b = right;

	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	return (a->inode > b->inode) - (a->inode < b->inode);
}

static void head_read(const struct image *image, uint8_t head[IMAGE_HEAD_BYTES])
{
	if (pread(image->contents_fd, memset(head, 0, IMAGE_HEAD_BYTES), IMAGE_HEAD_BYTES, 0) < 0)
		*head = 0;
}

/* As by cp, which keeps the inode. The first page has the layout, and mostly the build id. */
static bool was_rewritten(const struct image *image)
{
	uint8_t head[IMAGE_HEAD_BYTES];

	head_read(image, head);
	return memcmp(head, image->head, sizeof(head)) != 0;
}

static struct image *image_create(const struct image *model)
{
	struct image *image = NEW(struct image);
	GElf_Phdr segment;

	*image = *model;
	image->path = must(strdup(model->path));
	image->first_address = UINT64_MAX;
	image->size_bytes = (uint64_t)MAX(lseek(image->contents_fd, 0, SEEK_END), 0);
	head_read(image, image->head);
	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(image->elf, i, &segment); i++) {
		image->segments =
			must(reallocarray(image->segments, (size_t)i + 1, sizeof(segment)));
		image->segments[image->nr_segments++] = segment;
		if (segment.p_type == PT_LOAD)
			image->first_address = MIN(image->first_address, segment.p_vaddr);
	}
	return image;
}

/* An image holds its file open, so no other file can come to have its numbers. */
struct image *image_of_mapping(pid_t pid, const struct mapping *mapping)
{
	struct image model = { .path = mapping->path,
			       .device = mapping->device,
			       .inode = mapping->inode,
			       .fd = -1,
			       .first_pid = pid };
	struct image **found = tfind(&model, &images, image_compare), *image;

	if (found && !was_rewritten(*found))
		return *found;
	/* The old image stays, since regions and sites point to it. */
	if (found)
		tdelete(&model, &images, image_compare);
	model.elf = elf_open_mapped(pid, mapping, &model.fd);
	if (!model.elf) {
		close_at(&model.fd);
		return NULL;
	}
	model.contents_fd = model.fd;
	image = image_create(&model);
	must(tsearch(image, &images, image_compare));
	return image;
}

struct image *image_of_vdso(void)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct image model = { .path = (char[]){ "[vdso]" }, .fd = -1 };
	static struct image *image;

	if (image || !header)
		return image;
	/* Its table of sections is its last part. */
	model.contents_fd = (int)syscall(SYS_memfd_create, "vdso", MFD_CLOEXEC);
	elf_version(EV_CURRENT);
	if (write(model.contents_fd, header,
		  header->e_shoff + (size_t)header->e_shnum * header->e_shentsize) > 0)
		model.elf = elf_begin(model.contents_fd, ELF_C_READ, NULL);
	if (model.elf)
		image = image_create(&model);
	else
		close_at(&model.contents_fd);
	return image;
}

bool image_offset_of(const struct image *image, uint64_t address, uint64_t *offset)
{
	for (size_t i = 0; i < image->nr_segments; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
			*offset = address - segment->p_vaddr + segment->p_offset;
			return true;
		}
	}
	return false;
}

bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < image->nr_segments; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

bool image_read_word(struct image *image, uint64_t address, unsigned long *word)
{
	uint64_t offset;
	uint8_t **chunk;

	if (!image_offset_of(image, address, &offset) || offset >= image->size_bytes)
		return false;
	if (!image->chunks)
		image->chunks = calloc(image->size_bytes / CHUNK_BYTES + 1, sizeof(*image->chunks));
	if (!image->chunks)
		return false;
	chunk = &image->chunks[offset / CHUNK_BYTES];
	if (!*chunk) {
		/* Chunks overlap by a word, so that none lies across two of them. */
		*chunk = must(calloc(1, CHUNK_BYTES + sizeof(*word)));
		if (pread(image->contents_fd, *chunk, CHUNK_BYTES + sizeof(*word),
			  (off_t)(offset - offset % CHUNK_BYTES)) < 0) {
			free(*chunk);
			*chunk = NULL;
			return false;
		}
	}
	memcpy(word, *chunk + offset % CHUNK_BYTES, sizeof(*word));
	return true;
}
