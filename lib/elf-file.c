// SPDX-License-Identifier: MIT
#include "elf-file.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <string.h>

#include "lib/shared/sys.h"

#define LINK_SECTION ".gnu_debuglink"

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

static size_t sections_read(int fd, char *link, struct weft_fingerprint *fingerprint)
{
	char name[sizeof(LINK_SECTION)];
	ElfW(Shdr) names, section;
	size_t link_bytes = 0;
	ElfW(Ehdr) header;

	if (!read_at(fd, 0, &header, sizeof(header)))
		return 0;
	if (fingerprint)
		fingerprint->loaded = WEFT_FINGERPRINT_EMPTY;
	if (header.e_shentsize != sizeof(section) ||
	    !read_at(fd, header.e_shoff + header.e_shstrndx * sizeof(names), &names, sizeof(names)))
		return 0;
	/* The link is among the last sections. */
	for (size_t i = header.e_shnum;
	     i-- && (fingerprint || !link_bytes) &&
	     read_at(fd, header.e_shoff + i * sizeof(section), &section, sizeof(section));) {
		uint64_t *sum = fingerprint ? weft_fingerprint_part(fingerprint, section.sh_type,
								    section.sh_flags,
								    i == header.e_shstrndx) :
					      NULL;

		if (sum)
			*sum += weft_section_hash(fd, section.sh_offset, section.sh_size);
		if (!section.sh_flags && section.sh_size <= WEFT_DEBUG_LINK_BYTES &&
		    read_at(fd, names.sh_offset + section.sh_name, name, sizeof(name)) &&
		    !memcmp(name, LINK_SECTION, sizeof(name)) &&
		    read_at(fd, section.sh_offset, link, section.sh_size))
			link_bytes = section.sh_size;
	}
	return link_bytes;
}

size_t weft_elf_examine(const char *path, char link[WEFT_DEBUG_LINK_BYTES],
			struct weft_fingerprint *fingerprint)
{
	size_t link_bytes = 0;
	int cancel_state, fd;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd >= 0) {
		link_bytes = sections_read(fd, link, fingerprint);
		close(fd);
	}
	pthread_setcancelstate(cancel_state, NULL);
	return link_bytes;
}
