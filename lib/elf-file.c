// SPDX-License-Identifier: MIT
#include "elf-file.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <string.h>

#include "lib/shared/sys.h"

/* Sections that are added to a linked file come last. */
#define LAST_SECTIONS 8

const void *weft_elf_build_id(const void *notes, size_t size_bytes, size_t align, size_t *id_bytes)
{
	align = align == 8 ? 8 : 4;
	for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size_bytes;) {
		const ElfW(Nhdr) *note = (const void *)((const char *)notes + at);

		if (note->n_namesz > size_bytes || note->n_descsz > size_bytes)
			break;
		at = ALIGN_UP(at + sizeof(*note) + note->n_namesz, align);
		if (at + note->n_descsz > size_bytes)
			break;
		if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof(ELF_NOTE_GNU) &&
		    !memcmp(note + 1, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU))) {
			*id_bytes = note->n_descsz;
			return (const char *)notes + at;
		}
		at = ALIGN_UP(at + note->n_descsz, align);
	}
	return NULL;
}

static bool read_at(int fd, uint64_t offset, void *buffer, size_t size_bytes)
{
	return pread(fd, buffer, size_bytes, (off_t)offset) == (ssize_t)size_bytes;
}

static size_t section_read(int fd, const char *name, void *buffer, size_t size_bytes)
{
	ElfW(Shdr) names, section;
	ElfW(Ehdr) header;

	if (!read_at(fd, 0, &header, sizeof(header)) || header.e_shentsize != sizeof(section) ||
	    !read_at(fd, header.e_shoff + header.e_shstrndx * sizeof(names), &names, sizeof(names)))
		return 0;
	for (size_t i = header.e_shnum; i && header.e_shnum - i < LAST_SECTIONS;) {
		if (!read_at(fd, header.e_shoff + --i * sizeof(section), &section, sizeof(section)))
			break;
		if (section.sh_type == SHT_PROGBITS && section.sh_size <= size_bytes &&
		    read_at(fd, names.sh_offset + section.sh_name, buffer, strlen(name) + 1) &&
		    !memcmp(buffer, name, strlen(name) + 1))
			return read_at(fd, section.sh_offset, buffer, section.sh_size) ?
				       section.sh_size :
				       0;
	}
	return 0;
}

size_t weft_elf_section(const char *path, const char *name, void *buffer, size_t size_bytes)
{
	int cancel_state, fd;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	size_bytes = fd < 0 ? 0 : section_read(fd, name, buffer, size_bytes);
	if (fd >= 0)
		close(fd);
	pthread_setcancelstate(cancel_state, NULL);
	return size_bytes;
}
