// SPDX-License-Identifier: MIT
#include "daemon/event/semaphore.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/base/tracefs.h"

/* Two semaphores cannot share a place, and another recording may have taken the first. */
#define NR_PLACES 16

/* The kernel keeps the semaphore raised in the process for as long as the descriptor is open. */
struct hold {
	pid_t pid;
	int fd;
};

struct semaphore {
	struct semaphore *next;
	int fd, claim_fd;
	uint64_t inode, offset;
	uint64_t from_start; /* how far it lies from the binary's first byte in memory */
	uint64_t places[NR_PLACES]; /* offsets of words that a breakpoint may take */
	char system[32];
	uint64_t event_id; /* 0 until it is defined */
	struct hold *holds;
	size_t nr_holds;
};

/* Counts the segments, either the writable ones or the others, that map the page with @offset. */
static unsigned int page_mappers(Elf *elf, uint64_t offset, uint32_t writable)
{
	uint64_t page_mask = (uint64_t)getpagesize() - 1;
	unsigned int count = 0;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		count += segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == writable &&
			 segment.p_offset <= (offset | page_mask) &&
			 segment.p_offset + segment.p_filesz > (offset & ~page_mask);
	return count;
}

/*
 * The last page of the RELRO segment goes on with the next segment's bytes. Nothing uses that copy
 * of them, except for any zeroed variables that end the RELRO segment. Returns the offset in the
 * file at which the unused bytes start, or 0.
 */
static uint64_t unused_offset(Elf *elf)
{
	static const char zeroed[][16] = { ".bss.rel.ro", ".copyrel.rel.ro" };
	uint64_t offset = 0;
	GElf_Phdr segment;
	GElf_Shdr section;

	for (int i = 0; !offset && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_W)
			offset = segment.p_offset + segment.p_filesz;
	}
	if (!offset || page_mappers(elf, offset, PF_W) < 2)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(zeroed); i++) {
		if (elf_section_find(elf, zeroed[i], &section))
			offset = MAX(offset, section.sh_addr + section.sh_size - segment.p_vaddr +
						     segment.p_offset);
	}
	return page_mappers(elf, offset, PF_W) < 2 ? 0 : ALIGN_UP(offset, 4);
}

/* A word of zeroes is an instruction that the kernel accepts, on each machine. */
static bool places_find(struct semaphore *semaphore, uint64_t offset)
{
	size_t room = -offset % (size_t)getpagesize(), nr_zeroes = 0;
	AUTO_FREE uint32_t *words = zeros_alloc(room + 1);
	ssize_t size_bytes = offset ? pread(semaphore->fd, words, room, (off_t)offset) : 0;

	for (uint32_t i = 0; (ssize_t)i < size_bytes / 4; i++) {
		if (!words[i])
			words[nr_zeroes++] = 4 * i;
	}
	for (size_t i = 0; nr_zeroes && i < NR_PLACES; i++)
		semaphore->places[i] =
			offset + words[((size_t)semaphore->offset / 2 + i) % nr_zeroes];
	return nr_zeroes;
}

bool semaphore_take(struct semaphore **list, Elf *elf, int fd, const struct sdt_note *note)
{
	struct semaphore found = { .next = *list, .fd = fd, .claim_fd = -1 };
	struct stat file = { 0 };
	GElf_Phdr first;

	found.offset = note->semaphore ? elf_file_offset(elf, note->semaphore) : 0;
	if (!found.offset || (page_mappers(elf, found.offset, PF_W) < 2 &&
			      page_mappers(elf, elf_file_offset(elf, note->address), 0) < 2))
		return false;
	for (const struct semaphore *old = *list; old; old = old->next) {
		if (old->fd == fd && old->offset == found.offset)
			return true;
	}
	if (!places_find(&found, unused_offset(elf)))
		return false;
	for (int i = 0; gelf_getphdr(elf, i, &first) && first.p_type != PT_LOAD; i++)
		continue;
	found.from_start = note->semaphore - first.p_vaddr + first.p_offset;
	fstat(fd, &file);
	found.inode = file.st_ino;
	*list = NEW(struct semaphore);
	**list = found;
	return true;
}

bool semaphores_are_in(const struct semaphore *list, int fd)
{
	while (list && list->fd != fd)
		list = list->next;
	return list;
}

static int semaphore_define(struct semaphore *semaphore)
{
	AUTO_FREE char *id = NULL;
	int err = -EINVAL;

	snprintf(semaphore->system, sizeof(semaphore->system), PROBE_SYSTEM_PREFIX "%016" PRIx64,
		 weft_now_ns() ^ (uint64_t)(uintptr_t)semaphore << 20);
	semaphore->claim_fd = tracefs_claim(semaphore->system);
	if (semaphore->claim_fd < 0)
		return semaphore->claim_fd;
	for (size_t i = 0; i < NR_PLACES && err == -EINVAL; i++)
		err = kernel_file_write(tracefs_root(), "uprobe_events",
					"p:%s/site0 /proc/self/fd/%d:%#" PRIx64 "(%#" PRIx64 ")\n",
					semaphore->system, semaphore->fd, semaphore->places[i],
					semaphore->offset);
	id = err ? NULL : tracefs_read("events/%s/site0/id", semaphore->system);
	semaphore->event_id = id ? strtoull(id, NULL, 10) : 0;
	return err;
}

int semaphores_define(struct semaphore *list, struct error *error)
{
	for (; list; list = list->next) {
		int err = list->claim_fd < 0 ? semaphore_define(list) : 0;

		if (err)
			return fail(error, "cannot raise the semaphore of an SDT probe: %s.",
				    strerror(-err));
	}
	return 0;
}

/*
 * Returns the semaphore's address if the kernel would find it, which takes the first writable
 * mapping of its page. Otherwise returns 1 if the process has mapped the binary, and else 0.
 */
static uint64_t address_find(const struct semaphore *semaphore, const struct process *process)
{
	const struct mapping *end = process->mappings + process->nr_mappings;
	uint64_t address = 0;
	bool is_mapped = false;

	for (const struct mapping *at = process->mappings; at < end && !address; at++) {
		if (at->inode != semaphore->inode)
			continue;
		is_mapped = true;
		if (at->writable && semaphore->offset - at->offset < at->end - at->start)
			address = at->start + semaphore->offset - at->offset;
	}
	for (const struct mapping *at = process->mappings; at < end && address; at++) {
		if (at->inode == semaphore->inode && at->start == address - semaphore->from_start)
			return address;
	}
	return is_mapped;
}

static bool is_raised(pid_t pid, uint64_t address)
{
	FILE *memory = process_file_open(pid, "mem");
	uint16_t value = 1;

	if (memory) {
		if (pread(fileno(memory), &value, sizeof(value), (off_t)address) < 0)
			value = 1;
		fclose(memory);
	}
	return value;
}

/* A hold does nothing for a program that its process runs or loads later, so it is made anew. */
static void semaphore_raise(struct semaphore *semaphore, pid_t pid, uint64_t address)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr),
					.config = semaphore->event_id,
					.disabled = 1 };
	size_t count = semaphore->nr_holds, i = 0;
	struct hold *hold;

	while (i < count && semaphore->holds[i].pid != pid)
		i++;
	if (i < count && is_raised(pid, address))
		return;
	/* Take over the place of a process that has ended. */
	for (size_t j = 0; i == count && j < count; j++) {
		if (kill(semaphore->holds[j].pid, 0) && errno == ESRCH)
			i = j;
	}
	if (i == count)
		semaphore->holds =
			must(reallocarray(semaphore->holds, ++semaphore->nr_holds, sizeof(*hold)));
	hold = &semaphore->holds[i];
	if (i < count)
		close_at(&hold->fd);
	hold->pid = pid;
	hold->fd = (int)syscall(SYS_perf_event_open, &attr, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

unsigned int semaphores_raise(struct semaphore *list, const struct process *process)
{
	unsigned int nr_loading = 0;

	for (; list; list = list->next) {
		uint64_t address = address_find(list, process);

		if (address > 1)
			semaphore_raise(list, process->pid, address);
		nr_loading += address == 1;
	}
	return nr_loading;
}

void semaphores_free(struct semaphore *list)
{
	for (struct semaphore *next; list; list = next) {
		next = list->next;
		while (list->nr_holds)
			close_at(&list->holds[--list->nr_holds].fd);
		if (list->event_id)
			kernel_file_write(tracefs_root(), "uprobe_events", "-:%s/site0\n",
					  list->system);
		close_at(&list->claim_fd);
		free(list->holds);
		free(list);
	}
}
