// SPDX-License-Identifier: MIT
#include "daemon/base/elf-info.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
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

/* On btrfs and overlayfs, stat() and /proc give different numbers for one file. */
static bool is_mapped_as(int fd, const struct mapping *mapping)
{
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	const struct mapping *own;
	struct process self;
	bool is_same;

	if (page == MAP_FAILED)
		return false;
	process_read(0, &self);
	own = process_mapping_at(&self, page);
	is_same = own && mappings_share_file(own, mapping);
	process_free(&self);
	munmap(page, 1);
	return is_same;
}

/* The links in @path are another user's, and may lead to a file that only root may read. */
static Elf *elf_open_if_mapped(const char *path, const struct mapping *mapping, int *fd)
{
	AUTO_CLOSE int place_fd = open(path, O_PATH | O_CLOEXEC);
	struct stat st;
	Elf *elf;

	/* overlayfs may put the number of a layer in the high bits. */
	if (fstat(place_fd, &st) || (uint32_t)st.st_ino != (uint32_t)mapping->inode)
		return NULL;
	elf = elf_reopen(place_fd, fd);
	if (elf && ((st.st_dev == mapping->device && st.st_ino == mapping->inode) ||
		    is_mapped_as(*fd, mapping)))
		return elf;
	elf_end(elf);
	close(*fd);
	*fd = -1;
	return NULL;
}

/*
 * A mapping's path counts from our root, even if the process is in a chroot; but in another mount
 * namespace, from the top of that. Only root may follow map_files, which has deleted files too.
 */
Elf *elf_open_mapped(pid_t pid, const struct mapping *mapping, int *fd)
{
	AUTO_FREE char *root_link = format_text("/proc/%d/root", pid);
	char root[PATH_MAX];
	ssize_t length = readlink(root_link, root, sizeof(root));
	bool is_below = length > 1 && !strncmp(mapping->path, root, (size_t)length);
	char *paths[] = {
		format_text("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
			    mapping->end),
		format_text("%s%s", root_link, mapping->path + (is_below ? length : 0)),
		format_text("%s", mapping->path),
		format_text("/proc/%d/exe", pid),
	};
	Elf *elf = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		if (!elf)
			elf = elf_open_if_mapped(paths[i], mapping, fd);
		free(paths[i]);
	}
	return elf;
}

struct weft_fingerprint elf_fingerprint(Elf *elf, int fd, size_t max_bytes)
{
	struct weft_fingerprint fingerprint = { WEFT_FINGERPRINT_EMPTY, 0 };
	size_t names_index = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(elf, &names_index);
	for (size_t i = 1; gelf_getshdr(elf_getscn(elf, i), &header); i++) {
		uint64_t *sum = weft_fingerprint_part(&fingerprint, header.sh_type, header.sh_flags,
						      i == names_index);

		if (!sum)
			continue;
		if (header.sh_size > max_bytes)
			return (struct weft_fingerprint){ 0 };
		max_bytes -= header.sh_size;
		*sum += weft_section_hash(fd, header.sh_offset, header.sh_size);
	}
	return fingerprint;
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
