// SPDX-License-Identifier: MIT
#include "tools/locate/code-file.h"

#include <sys/param.h>
#include <sys/stat.h>

#define NR_CACHED_PAGES 64
#define MAX_SEGMENTS 256
#define SCAN_BYTES (256 * KIB)

/* The file is read and not mapped, since its owner could cut it short. */
struct cached_page {
	uint64_t offset;
	size_t size_bytes;
	uint8_t bytes[MIN_PAGE_BYTES];
};

void *array_grow(void *array, size_t count, size_t element_bytes)
{
	if (!count || IS_POWER_OF_2(count))
		array = must(reallocarray(array, count ? 2 * count : 1, element_bytes));
	memset((char *)array + count * element_bytes, 0, element_bytes);
	return array;
}

static int address_compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

void array_sort(void *array, size_t count, size_t element_bytes)
{
	if (count)
		qsort(array, count, element_bytes, address_compare);
}

size_t array_count_up_to(const void *array, size_t count, size_t element_bytes, uint64_t address)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (address_compare((const char *)array + middle * element_bytes, &address) <= 0)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

static unsigned int machine_of(const GElf_Ehdr *header)
{
	bool is_wide = header->e_ident[EI_CLASS] == ELFCLASS64;

	if (header->e_ident[EI_DATA] != ELFDATA2LSB || BYTE_ORDER != LITTLE_ENDIAN)
		return EM_NONE;
	if (is_wide ? header->e_machine == EM_X86_64 || header->e_machine == EM_AARCH64 :
		      header->e_machine == EM_386 || header->e_machine == EM_ARM)
		return header->e_machine;
	return EM_NONE;
}

struct code_file *locate_open(Elf *elf, int fd, const char *path, const char *root)
{
	struct code_file *file = NEW(struct code_file);
	GElf_Ehdr header = { 0 };
	size_t image_bytes = 0;
	struct stat st = { 0 };
	GElf_Phdr segment;

	file->elf = elf;
	file->fd = fd;
	file->path = must(strdup(path));
	file->root = must(strdup(root ?: ""));
	gelf_getehdr(elf, &header);
	file->machine = machine_of(&header);
	file->word_bytes = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	file->is_fixed = header.e_type == ET_EXEC;
	if (fstat(fd, &st) && elf_rawfile(elf, &image_bytes))
		st.st_size = (off_t)image_bytes;
	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || segment.p_offset >= (uint64_t)st.st_size)
			continue;
		segment.p_filesz = MIN(segment.p_filesz, (uint64_t)st.st_size - segment.p_offset);
		if (segment.p_vaddr < INT64_MAX)
			*APPEND(file->segments, file->nr_segments) = segment;
	}
	return file;
}

const GElf_Phdr *segment_at(const struct code_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->nr_segments; i++) {
		if (address - file->segments[i].p_vaddr < file->segments[i].p_filesz)
			return &file->segments[i];
	}
	return NULL;
}

bool is_code(const struct code_file *file, uint64_t address)
{
	const GElf_Phdr *segment = segment_at(file, address);

	return segment && segment->p_flags & PF_X;
}

struct spot spot_at(const struct code_file *file, uint64_t address)
{
	const GElf_Phdr *segment = segment_at(file, address);

	return (struct spot){
		.address = address,
		.offset = segment ? address - segment->p_vaddr + segment->p_offset : 0,
	};
}

static const struct cached_page *page_get(struct code_file *file, uint64_t offset)
{
	struct cached_page *page;
	size_t image_bytes = 0;
	const char *image;

	if (!file->pages)
		file->pages = must(calloc(NR_CACHED_PAGES, sizeof(*page)));
	page = &file->pages[offset / MIN_PAGE_BYTES % NR_CACHED_PAGES];
	if (page->size_bytes && page->offset == offset)
		return page;
	page->offset = offset;
	if (file->fd >= 0) {
		ssize_t got = pread(file->fd, page->bytes, MIN_PAGE_BYTES, (off_t)offset);

		page->size_bytes = got < 0 ? 0 : (size_t)got;
		return page;
	}
	image = elf_rawfile(file->elf, &image_bytes);
	page->size_bytes = offset < image_bytes ? MIN(image_bytes - offset, MIN_PAGE_BYTES) : 0;
	if (page->size_bytes)
		memcpy(page->bytes, image + offset, page->size_bytes);
	return page;
}

size_t code_read(struct code_file *file, uint64_t address, void *to, size_t size_bytes)
{
	const GElf_Phdr *segment = segment_at(file, address);
	size_t done = 0;

	if (!segment)
		return 0;
	size_bytes = MIN(size_bytes, segment->p_vaddr + segment->p_filesz - address);
	while (done < size_bytes) {
		uint64_t offset = address - segment->p_vaddr + segment->p_offset + done;
		size_t within = offset % MIN_PAGE_BYTES, part;
		const struct cached_page *page = page_get(file, offset - within);

		if (page->size_bytes <= within)
			break;
		part = MIN(size_bytes - done, page->size_bytes - within);
		memcpy((char *)to + done, page->bytes + within, part);
		done += part;
	}
	return done;
}

uint64_t code_read_number(struct code_file *file, uint64_t address, size_t size_bytes)
{
	uint64_t number = 0;

	return code_read(file, address, &number, size_bytes) == size_bytes ? number : 0;
}

void code_scan(struct code_file *file,
	       void (*scan)(uint64_t address, const uint8_t *bytes, size_t size_bytes, void *arg),
	       void *arg)
{
	AUTO_FREE uint8_t *bytes = must(calloc(1, SCAN_BYTES + SCAN_SLACK_BYTES));

	for (size_t i = 0; i < file->nr_segments; i++) {
		const GElf_Phdr *segment = &file->segments[i];

		for (uint64_t at = 0; segment->p_flags & PF_X && at < segment->p_filesz;
		     at += SCAN_BYTES) {
			size_t got = code_read(file, segment->p_vaddr + at, bytes,
					       SCAN_BYTES + SCAN_SLACK_BYTES);

			scan(segment->p_vaddr + at, bytes, MIN(got, SCAN_BYTES), arg);
		}
	}
}

const char *section_name(Elf *elf, const GElf_Shdr *header)
{
	size_t names_index = 0;

	elf_getshdrstrndx(elf, &names_index);
	return elf_strptr(elf, names_index, header->sh_name) ?: "";
}

Elf_Scn *section_find(Elf *elf, const char *name, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
		    !strcmp(section_name(elf, header), name))
			return section;
	}
	return NULL;
}
