// SPDX-License-Identifier: MIT
/*
 * The pump's memory is a sparse file of the state folder, named as the instance is. The progress
 * comes first. Then each CPU has a page for each lane, and its ring.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/base/cpus.h"
#include "daemon/drain/state-folder.h"
#include "daemon/kernel/pump.h"

/* Programs' buffers need the run folder, and these rings can do without it. */
#define MOST_OF_FREE_ROOM 4

static size_t progress_bytes(void)
{
	return ALIGN_UP(sizeof(struct pump_progress) +
				cpus_possible() * sizeof(struct cpu_progress),
			(size_t)getpagesize());
}

static size_t cpu_bytes(const struct pump *pump)
{
	size_t page_bytes = (size_t)getpagesize();

	return ALIGN_UP(NR_LANES * page_bytes + channel_ring_bytes(pump->kernel.buffer.config),
			page_bytes);
}

/* Returns NULL if there is no file, or no room in it. */
static void *file_map(int fd, uint64_t offset, size_t size_bytes)
{
	void *address = fd < 0 || posix_fallocate(fd, (off_t)offset, (off_t)size_bytes) ?
				MAP_FAILED :
				mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
				     (off_t)offset);

	return address == MAP_FAILED ? NULL : address;
}

static void *memory_map(size_t size_bytes)
{
	void *address =
		mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return must(address == MAP_FAILED ? NULL : address);
}

static bool folder_has_room(const struct pump *pump)
{
	AUTO_FREE struct cpus *cpus = NEW(struct cpus);
	struct statvfs fs;

	cpus_read(cpus);
	return !fstatvfs(state_folder->fd, &fs) &&
	       (!fs.f_blocks || (uint64_t)cpus->nr_online * cpu_bytes(pump) <=
					(uint64_t)fs.f_bavail * fs.f_frsize / MOST_OF_FREE_ROOM);
}

int pump_memory_open(struct pump *pump, bool inherit)
{
	if (state_folder && !pump->kernel.buffer.config->internal &&
	    (inherit || folder_has_room(pump)))
		pump->progress_fd =
			openat(state_folder->fd, pump->instance.name,
			       O_RDWR | O_CLOEXEC | (inherit ? 0 : O_CREAT | O_TRUNC), 0600);
	pump->progress = file_map(pump->progress_fd, 0, progress_bytes());
	if (pump->progress && !pump->progress->is_partial)
		return 0;
	pump_memory_close(pump);
	if (inherit)
		return -1;
	pump->progress = memory_map(progress_bytes());
	return 0;
}

void pump_memory_equip(struct pump *pump, struct pump_cpu *cpu)
{
	uint8_t *memory = file_map(pump->progress_fd,
				   progress_bytes() + (uint64_t)cpu->number * cpu_bytes(pump),
				   cpu_bytes(pump));

	if (!memory) {
		pump->progress->is_partial = true;
		memory = memory_map(cpu_bytes(pump));
	}
	for (enum lane lane = 0; lane < NR_LANES; lane++, memory += getpagesize())
		cpu->feeds[lane].memory = memory;
	cpu->data = memory;
	cpu->head_pos = cpu->control->head_pos;
	cpu->nr_records = cpu->control->nr_records;
}

void pump_memory_close(struct pump *pump)
{
	for_each_pump_cpu(cpu, pump) {
		if (cpu->data)
			munmap(cpu->feeds[0].memory, cpu_bytes(pump));
	}
	if (pump->progress)
		munmap(pump->progress, progress_bytes());
	if (pump->progress_fd >= 0)
		state_file_remove(pump->instance.name);
	close_at(&pump->progress_fd);
	pump->progress_fd = -1;
	pump->progress = NULL;
}
