// SPDX-License-Identifier: MIT
/* Finds where a function or an SDT probe lies in a binary's file. */
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/base/control-lock.h"
#include "daemon/base/elf-info.h"
#include "daemon/kernel/probe.h"
#include "daemon/base/nearest.h"
#include "daemon/base/path.h"

#define SDT_NOTE_TYPE 3
#define MAX_TARGETS 256
#define MAX_INSTRUCTION_BYTES 16 /* as the kernel copies on x86 */

struct search {
	Elf *elf;
	struct probe *probe;
	struct nearest nearest; /* its @wanted is a symbol, or "provider:name" */
	unsigned int nr_targets;
	bool thumb;
};

/* Returns 0 for an address that the file has no bytes for. */
static uint64_t file_offset(Elf *elf, uint64_t address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			return address - segment.p_vaddr + segment.p_offset;
	}
	return 0;
}

/*
 * The kernel raises a probe's semaphore, so that the program runs the code that leads to the probe.
 */
static void target_add(struct search *search, uint64_t address, uint64_t semaphore)
{
	uint64_t offset = file_offset(search->elf, address);
	char *before = search->probe->targets, target[48];

	snprintf(target, sizeof(target), "%#" PRIx64 "(%#" PRIx64 ") ", offset,
		 semaphore ? file_offset(search->elf, semaphore) : 0);
	if (!offset || strstr(before, target) || search->nr_targets++ >= MAX_TARGETS)
		return;
	search->probe->targets = format_text("%s%s", before, target);
	free(before);
}

static bool is_wanted(struct search *search, const char *name)
{
	if (!strcmp(name, search->nearest.wanted))
		return true;
	/*
	 * Consider only names with the same first letter, since a binary may have a million names.
	 */
	if (strlen(name) <= WEFT_MAX_NAME && *name == *search->nearest.wanted)
		nearest_consider(name, &search->nearest);
	return false;
}

static void symbols_search(struct search *search, Elf_Data *data, const GElf_Shdr *section)
{
	GElf_Ehdr header;
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(search->elf, section->sh_link, symbol.st_name);

		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
		    !name || !is_wanted(search, name))
			continue;
		if (symbol.st_value & 1 && gelf_getehdr(search->elf, &header) &&
		    header.e_machine == EM_ARM)
			search->thumb = true;
		else
			target_add(search, symbol.st_value, 0);
	}
}

/*
 * A note has three addresses: the probe's, a base's and the semaphore's. The provider's name and
 * the probe's name follow.
 */
static void notes_search(struct search *search, Elf_Data *data)
{
	size_t word = gelf_getclass(search->elf) == ELFCLASS64 ? 8 : 4, owner, at;
	GElf_Nhdr note;

	for (size_t next = 0; (next = gelf_getnote(data, next, &note, &owner, &at));) {
		const char *bytes = (const char *)data->d_buf + at, *provider = bytes + 3 * word;
		uint64_t address = 0, semaphore = 0;
		AUTO_FREE char *name = NULL;

		if (note.n_type != SDT_NOTE_TYPE || note.n_namesz != sizeof("stapsdt") ||
		    memcmp((const char *)data->d_buf + owner, "stapsdt", note.n_namesz) != 0 ||
		    note.n_descsz <= 3 * word || bytes[note.n_descsz - 1] ||
		    provider + strlen(provider) + 1 == bytes + note.n_descsz)
			continue;
		memcpy(&address, bytes, word);
		memcpy(&semaphore, bytes + 2 * word, word);
		name = format_text("%s:%s", provider, provider + strlen(provider) + 1);
		if (is_wanted(search, name))
			target_add(search, address, semaphore);
	}
}

static void sections_search(struct search *search, bool sdt)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(search->elf, section));) {
		GElf_Shdr header;
		Elf_Data *data;

		if (!gelf_getshdr(section, &header) ||
		    (sdt ? header.sh_type != SHT_NOTE :
			   header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		data = elf_getdata(section, NULL);
		if (data && sdt)
			notes_search(search, data);
		else if (data)
			symbols_search(search, data, &header);
	}
}

int uprobe_resolve(struct probe *probe, struct error *error)
{
	bool sdt = !strncmp(probe->place, "sdt:", 4);
	AUTO_FREE char *path =
		must(strdup(probe->place + (sdt || !strncmp(probe->place, "elf:", 4) ? 4 : 0)));
	struct search search = { .probe = probe };
	char *colon = strrchr(path, ':');
	AUTO_CLOSE int place_fd = -1;

	if (sdt && colon)
		colon = memrchr(path, ':', (size_t)(colon - path));
	if (!colon || *path != '/' || strlen(colon + 1) > WEFT_MAX_NAME)
		return fail(
			error,
			"a place in a program is /PATH:SYMBOL or sdt:/PATH:PROVIDER:NAME, not \"%.300s\".",
			probe->place);
	*colon = '\0';
	search.nearest.wanted = colon + 1;
	place_fd = path_find(AT_FDCWD, path);
	if (place_fd < 0)
		return fail(error, "cannot read \"%s\": %s.", path, path_strerror(-place_fd));
	errno = 0;
	search.elf = elf_reopen(place_fd, &probe->fd);
	if (!search.elf)
		return fail(error, "cannot read \"%s\": %s.", path,
			    probe->fd < 0 && errno ? strerror(errno) : "it is not an ELF binary");
	probe->targets = must(strdup(""));
	sections_search(&search, sdt);
	elf_end(search.elf);

	if (search.thumb)
		return fail(
			error,
			"\"%s\" is Thumb code, which the kernel cannot probe.\nBuild it with -marm.",
			colon + 1);
	if (search.nr_targets > MAX_TARGETS)
		return fail(error,
			    "\"%s\" is in more than %d places of \"%s\", which is the limit.",
			    colon + 1, MAX_TARGETS, path);
	if (search.nr_targets)
		return 0;
	return fail(error, "\"%s\" has no %s \"%s\".\n%s%s.", path, sdt ? "SDT probe" : "function",
		    colon + 1,
		    search.nearest.count ? "The nearest is " :
		    sdt			 ? "\"readelf -n\" shows those that it has" :
					   "It may be stripped, or the function inlined; see \"nm\"",
		    search.nearest.names[0]);
}

int uprobe_load_pages(const struct probe *probe, struct error *error)
{
	MAY_WAIT;
	char bytes[MAX_INSTRUCTION_BYTES];

	/* Each target has two offsets, the instruction's and the semaphore's. */
	for (char *at = probe->targets; (at = strchr(at, '0'));) {
		if (pread(probe->fd, bytes, sizeof(bytes), (off_t)strtoull(at, &at, 16)) < 0)
			return fail(error, "cannot read the binary of \"%s\": %s.", probe->place,
				    strerror(errno));
	}
	return 0;
}
