// SPDX-License-Identifier: MIT
/* System calls are made directly, since libc's are points at which a thread can be cancelled. */
#include "lib/shared/counter-perf.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "lib/shared/counter-cpu.h"
#include "lib/shared/sys.h"

/* A debugger that steps would otherwise keep the page changing for ever. */
#define MAX_READ_TRIES 16

/* Some kernels let the two times drift by microseconds as they add another counter to a thread. */
#define MAX_MISSED_NS (50 * NS_PER_US)

/* Kept descriptors start here, clear of the numbers that programs and shells choose themselves. */
#define FIRST_KEPT_FD 512

void weft_perf_describe(const struct weft_counter *counter, struct perf_event_attr *attr)
{
	/* Not pinned: a pinned counter's page goes on naming a place that it has lost. */
	*attr = (struct perf_event_attr){
		.type = counter->type,
		.size = sizeof(*attr),
		.config = counter->config,
		.config1 = counter->config1,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.exclude_user = !!(counter->flags & WEFT_COUNTER_NO_USER),
		.exclude_kernel = !!(counter->flags & WEFT_COUNTER_NO_KERNEL),
		.exclude_hv = !!(counter->flags & WEFT_COUNTER_NO_KERNEL),
	};
}

int weft_perf_open(struct perf_event_attr *attr, int tid, int cpu, int leader_fd)
{
	long fd = syscall(SYS_perf_event_open, attr, tid, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

/* Returns 0, -ENODATA if the counter is not on the CPU, or -EAGAIN. */
static int page_read(const struct perf_event_mmap_page *page, struct weft_perf_reading *reading)
{
	const volatile struct perf_event_mmap_page *live = page;

	/* Only this thread's own CPU changes the page while it runs, so no barrier is needed. */
	for (int i = 0; i < MAX_READ_TRIES; i++) {
		uint32_t sequence = live->lock, index = live->index;
		unsigned int unused_bits = (64 - live->pmc_width) % 64;
		bool counting = live->cap_user_rdpmc && index && index <= WEFT_CPU_COUNTERS;
		uint64_t raw;

		if (counting && !weft_cpu_counters_are_open())
			continue;
		raw = counting ? weft_cpu_counter_read(index) : 0;
		reading->value = (uint64_t)live->offset +
				 (uint64_t)((int64_t)(raw << unused_bits) >> unused_bits);
		reading->enabled_ns = live->time_enabled;
		reading->running_ns = live->time_running;
		if (live->lock == sequence)
			return counting ? 0 : -ENODATA;
	}
	return -EAGAIN;
}

static bool fd_is_ours(const struct weft_perf *perf)
{
	uint64_t id;

	return perf->fd && !syscall(SYS_ioctl, perf->fd, PERF_EVENT_IOC_ID, &id) && id == perf->id;
}

static int fd_read(const struct weft_perf *perf, struct weft_perf_reading *reading)
{
	if (fd_is_ours(perf) &&
	    syscall(SYS_read, perf->fd, reading, sizeof(*reading)) == sizeof(*reading))
		return 0;
	return -EBADF;
}

/* The page holds the counter open. A software counter's page is not up to date. */
static bool page_keep(struct weft_perf *perf, const struct weft_counter *counter, int fd,
		      struct weft_perf_reading *first)
{
	size_t size_bytes = getauxval(AT_PAGESZ);
	void *page;

	if (!WEFT_CPU_COUNTERS || counter->type == PERF_TYPE_SOFTWARE)
		return false;
	page = mmap(NULL, size_bytes, PROT_READ, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return false;
	if (page_read(page, first))
		munmap(page, size_bytes);
	else
		perf->page = page;
	return perf->page;
}

/* Counters get a quarter of the program's descriptors at most. */
static bool fd_keep(struct weft_perf *perf, int fd, struct weft_perf_reading *first)
{
	struct rlimit limit;
	long lowest, kept;

	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur < 8 ||
	    syscall(SYS_ioctl, fd, PERF_EVENT_IOC_ID, &perf->id))
		return false;
	lowest = limit.rlim_cur / 2 < FIRST_KEPT_FD ? (long)(limit.rlim_cur / 2) : FIRST_KEPT_FD;
	kept = fcntl(fd, F_DUPFD_CLOEXEC, lowest);
	if (kept < 0)
		return false;
	perf->fd = (int)kept;
	if ((rlim_t)(kept - lowest) < limit.rlim_cur / 4 && !fd_read(perf, first))
		return true;
	weft_perf_release(perf, false);
	return false;
}

void weft_perf_attach(struct weft_perf *perf, const struct weft_counter *counter, int fd)
{
	struct weft_perf_reading first;

	*perf = (struct weft_perf){ .trouble = WEFT_COUNTER_UNOPENED };
	if (fd < 0)
		return;
	if (page_keep(perf, counter, fd, &first) || fd_keep(perf, fd, &first)) {
		perf->missed_ns = first.enabled_ns - first.running_ns;
		perf->trouble = WEFT_NR_COUNTER_TROUBLES;
	}
	syscall(SYS_close, fd);
}

uint64_t weft_perf_read(struct weft_perf *perf, enum weft_counter_trouble *trouble)
{
	struct weft_perf_reading reading;
	int err;

	if (likely(weft_perf_is_sound(perf))) {
		err = perf->page ? page_read(perf->page, &reading) : fd_read(perf, &reading);
		if (likely(!err && (int64_t)(reading.enabled_ns - reading.running_ns -
					     perf->missed_ns) <= (int64_t)MAX_MISSED_NS))
			return reading.value;
		if (err != -EAGAIN)
			perf->trouble =
				err == -EBADF ? WEFT_COUNTER_UNREACHABLE : WEFT_COUNTER_INTERRUPTED;
	}
	*trouble = weft_perf_is_sound(perf) ? WEFT_COUNTER_UNREACHABLE : perf->trouble;
	return WEFT_COUNTER_UNREAD;
}

void weft_perf_release(struct weft_perf *perf, bool inherited)
{
	if (perf->page && !inherited)
		munmap((void *)perf->page, getauxval(AT_PAGESZ));
	if (fd_is_ours(perf))
		syscall(SYS_close, perf->fd);
	perf->page = NULL;
	perf->fd = 0;
}
