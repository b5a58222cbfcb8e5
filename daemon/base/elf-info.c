// SPDX-License-Identifier: MIT
#include "daemon/base/elf-info.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/base/control-lock.h"
#include "daemon/base/util.h"

static int regular_file_reopen(int place_fd)
{
	AUTO_FREE char *place = format_text("/proc/self/fd/%d", place_fd);
	struct stat st;

	ASSERT_CONTROL_FREE();
	/* Another user chose the path, and merely opening a device can have side effects. */
	if (fstat(place_fd, &st) || !S_ISREG(st.st_mode))
		return -1;
	return open(place, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int regular_file_open(const char *path)
{
	AUTO_CLOSE int place_fd = open(path, O_PATH | O_CLOEXEC);

	return regular_file_reopen(place_fd);
}

Elf *elf_reopen(int place_fd, int *fd)
{
	Elf *elf;

	*fd = regular_file_reopen(place_fd);
	elf_version(EV_CURRENT);
	elf = *fd < 0 ? NULL : elf_begin(*fd, ELF_C_READ, NULL);
	if (elf_kind(elf) == ELF_K_ELF)
		return elf;
	elf_end(elf);
	return NULL;
}

Elf *elf_open(const char *path, int *fd)
{
	AUTO_CLOSE int place_fd = open(path, O_PATH | O_CLOEXEC);

	return elf_reopen(place_fd, fd);
}

static void build_id_find(Elf_Data *notes, struct weft_binary *binary)
{
	size_t next = 0, name_offset, id_offset;
	GElf_Nhdr note;

	while (notes && (next = gelf_getnote(notes, next, &note, &name_offset, &id_offset))) {
		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    memcmp((char *)notes->d_buf + name_offset, ELF_NOTE_GNU, note.n_namesz) != 0)
			continue;
		binary->build_id = (char *)notes->d_buf + id_offset;
		binary->build_id_bytes = note.n_descsz;
	}
}

static void sections_read(Elf *elf, struct weft_binary *binary)
{
	Elf_Scn *section = NULL;
	size_t names_index;
	GElf_Shdr header;

	if (elf_getshdrstrndx(elf, &names_index))
		return;
	while ((section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header)) {
		const char *name = elf_strptr(elf, names_index, header.sh_name);
		Elf_Data *data;

		if (header.sh_size > PATH_MAX)
			continue;
		if (header.sh_type == SHT_NOTE)
			build_id_find(elf_getdata(section, NULL), binary);
		if (!name || strcmp(name, ".gnu_debuglink") != 0)
			continue;
		data = elf_getdata(section, NULL);
		binary->debug_link = data ? data->d_buf : NULL;
		binary->debug_link_bytes = binary->debug_link ? data->d_size : 0;
	}
}

void elf_describe(Elf *elf, struct weft_binary *binary)
{
	uint64_t low = UINT64_MAX;
	GElf_Phdr segment;
	GElf_Ehdr header;

	if (!gelf_getehdr(elf, &header))
		return;
	binary->is_pic = header.e_type == ET_DYN;
	for (int i = 0; i < header.e_phnum && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		low = MIN(low, segment.p_vaddr);
		binary->size_bytes = segment.p_vaddr + segment.p_memsz - low;
	}
	sections_read(elf, binary);
}
