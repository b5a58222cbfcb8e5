// SPDX-License-Identifier: MIT
/* Finds where a function or an SDT probe lies in a binary's file. */
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/clock.h"
#include "daemon/base/control-lock.h"
#include "daemon/base/elf-info.h"
#include "daemon/event/semaphore.h"
#include "daemon/kernel/probe.h"
#include "daemon/base/nearest.h"
#include "daemon/base/path.h"

#define MAX_TARGETS 256
#define MAX_INSTRUCTION_BYTES 16 /* as the kernel copies on x86 */

/* The search for new processes takes at most about this share of one CPU. */
#define RAISING_PERIOD_NS (100 * NS_PER_MS)
#define RAISING_SHARE 50

struct raiser {
	struct semaphore *semaphores;
	pthread_t thread;
	bool is_running;
	uint32_t must_stop;
};

struct search {
	Elf *elf;
	struct probe *probe;
	struct nearest nearest; /* its @wanted is a symbol, or "provider:name" */
	unsigned int nr_targets;
	struct semaphore *semaphores;
	bool thumb, indirect;
};

/*
 * The kernel raises a probe's semaphore, so that the program runs the code that leads to the probe.
 */
static void target_add(struct search *search, uint64_t address, uint64_t semaphore)
{
	uint64_t offset = elf_file_offset(search->elf, address);
	char *before = search->probe->targets, target[48];

	snprintf(target, sizeof(target), "%#" PRIx64 "(%#" PRIx64 ") ", offset,
		 semaphore ? elf_file_offset(search->elf, semaphore) : 0);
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
		unsigned int type = GELF_ST_TYPE(symbol.st_info);

		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
		    !name || !is_wanted(search, name))
			continue;
		if (type == STT_GNU_IFUNC)
			search->indirect = true;
		else if (symbol.st_value & 1 && gelf_getehdr(search->elf, &header) &&
			 header.e_machine == EM_ARM)
			search->thumb = true;
		else
			target_add(search, symbol.st_value, 0);
	}
}

static void note_search(const struct sdt_note *note, void *arg)
{
	AUTO_FREE char *name = format_text("%s:%s", note->provider, note->name);
	struct search *search = arg;

	if (!is_wanted(search, name))
		return;
	search->thumb |= note->is_thumb;
	target_add(search, note->address,
		   semaphore_take(&search->semaphores, search->elf, search->probe->fd, note) ?
			   0 :
			   note->semaphore);
}

static void sections_search(struct search *search)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(search->elf, section));) {
		GElf_Shdr header;

		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
			symbols_search(search, elf_getdata(section, NULL), &header);
	}
}

/*
 * Adds "0xADDRESS,...", which the command has found for an indirect or a versioned symbol. A probe
 * within an instruction would break the program, so the table for unwinding must list each address
 * as the start of a function. After three words, it has pairs of offsets from its own start.
 */
static bool addresses_add(struct search *search, char *list)
{
	GElf_Shdr header;
	Elf_Data *table =
		elf_getdata(elf_section_find(search->elf, ".eh_frame_hdr", &header), NULL);

	do {
		uint64_t address = strtoull(list, &list, 16);
		size_t i = 3, count = table && table->d_buf ? table->d_size / 4 : 0;

		while (i < count &&
		       header.sh_addr + (uint64_t)((int32_t *)table->d_buf)[i] != address)
			i += 2;
		if (i >= count)
			return false;
		target_add(search, address, 0);
	} while (*list++ == ',');
	return !list[-1];
}

int uprobe_resolve(struct probe *probe, struct error *error)
{
	bool sdt = !strncmp(probe->place, "sdt:", 4);
	AUTO_FREE char *path =
		must(strdup(probe->place + (sdt || !strncmp(probe->place, "elf:", 4) ? 4 : 0)));
	struct search search = { .probe = probe };
	char *colon = strrchr(path, ':'), *addresses = colon && !sdt ? strstr(colon, "=0x") : NULL;
	bool has_changed;
	AUTO_CLOSE int place_fd = -1;

	if (addresses)
		*addresses++ = '\0';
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
	if (sdt)
		sdt_notes_for_each(search.elf, probe->fd, note_search, &search);
	else
		sections_search(&search);
	has_changed = addresses && !addresses_add(&search, addresses);
	elf_end(search.elf);
	if (search.semaphores) {
		probe->raiser = NEW(struct raiser);
		probe->raiser->semaphores = search.semaphores;
	}

	if (has_changed || (search.indirect && !addresses))
		return fail(
			error,
			"\"%s\" is an indirect or a versioned function, whose code in \"%s\" is not known.\nName it anew to \"weft enable-event\", or use \"weft record --call\".",
			colon + 1, path);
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

static void process_raise(const struct process *process, void *semaphores)
{
	semaphores_raise(semaphores, process);
}

static void *raiser_run(void *arg)
{
	struct raiser *raiser = arg;

	for (uint64_t spent_ns = 0;;) {
		weft_futex(&raiser->must_stop, FUTEX_WAIT, 0,
			   MAX(RAISING_PERIOD_NS, RAISING_SHARE * spent_ns));
		if (READ_ONCE(raiser->must_stop))
			return NULL;
		spent_ns = -clock_now_ns();
		processes_for_each(process_raise, raiser->semaphores);
		spent_ns += clock_now_ns();
	}
}

int uprobe_semaphores_start(struct probe *probe, struct error *error)
{
	MAY_WAIT;
	struct raiser *raiser = probe->raiser;

	if (!raiser)
		return 0;
	if (semaphores_define(raiser->semaphores, error))
		return -1;
	processes_for_each(process_raise, raiser->semaphores);
	raiser->is_running = !pthread_create(&raiser->thread, NULL, raiser_run, raiser);
	return raiser->is_running ? 0 : fail(error, "cannot start a thread.");
}

void uprobe_semaphores_stop(const struct probe *probe)
{
	struct raiser *raiser = probe->raiser;

	if (!raiser)
		return;
	WRITE_ONCE(raiser->must_stop, 1);
	weft_futex_wake(&raiser->must_stop);
	if (raiser->is_running)
		pthread_join(raiser->thread, NULL);
	semaphores_free(raiser->semaphores);
	free(raiser);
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
