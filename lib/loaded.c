// SPDX-License-Identifier: MIT
#include "loaded.h"

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "elf-file.h"

void weft_loaded_measure(const struct dl_phdr_info *info, struct weft_loaded *loaded)
{
	struct weft_binary *binary = &loaded->binary;

	loaded->name = info->dlpi_name;
	for (const ElfW(Phdr) *segment = info->dlpi_phdr;
	     segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		uintptr_t start = info->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_NOTE && !binary->build_id)
			binary->build_id =
				weft_elf_build_id((const void *)start, segment->p_filesz,
						  segment->p_align, &binary->build_id_bytes);
		if (segment->p_type != PT_LOAD)
			continue;
		/* ELF lists these segments by rising address. */
		if (!loaded->first_end) {
			binary->address = start;
			loaded->first_end = start + segment->p_filesz;
		}
		binary->size_bytes = start + segment->p_memsz - binary->address;
	}
	if (binary->build_id_bytes > WEFT_MAX_BUILD_ID_BYTES)
		binary->build_id_bytes = 0;
}

const char *weft_loaded_path(const struct weft_loaded *loaded, char path[PATH_MAX])
{
	unsigned long mask = getauxval(AT_PAGESZ) - 1;
	const char *name = loaded->name;
	char link[64];
	ssize_t length;

	/*
	 * The loader's name may count from an earlier folder, be a link that has since been moved,
	 * or be a descriptor's. The kernel knows the file itself.
	 */
	snprintf(link, sizeof(link), "/proc/self/map_files/%lx-%lx",
		 (unsigned long)loaded->binary.address & ~mask, (loaded->first_end + mask) & ~mask);
	length = readlink(link, path, PATH_MAX - 1);
	if (length < 0 && !*name)
		length = readlink("/proc/self/exe", path, PATH_MAX - 1);
	if (length > 0) {
		path[length] = '\0';
		return path;
	}
	if (!*name)
		name = (const char *)getauxval(AT_EXECFN);
	if (!name || strlen(name) >= PATH_MAX - 1)
		return NULL;
	if (*name == '/' || !getcwd(path, PATH_MAX - 1 - strlen(name)))
		return name;
	memcpy(stpcpy(strchr(path, '\0'), "/"), name, strlen(name) + 1);
	return path;
}
