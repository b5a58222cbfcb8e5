// SPDX-License-Identifier: MIT
#include "tools/record/offspring.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "tools/record/targets.h"

/* What further threads start is found only in /proc. The observer needs descriptors too. */
#define MAX_MARKS 256

static struct pollfd marks[MAX_MARKS];
static unsigned int nr_marks;

/* An event with no ring always seems to have hung up. Events can share one if they name one CPU. */
static void thread_mark(pid_t tid, int cpu)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = 1,
					.inherit = 1,
					.exclude_kernel = 1,
					.exclude_hv = 1 };
	int fd = nr_marks < MAX_MARKS ? (int)syscall(SYS_perf_event_open, &attr, tid, cpu, -1,
						     PERF_FLAG_FD_CLOEXEC) :
					-1;

	if (fd < 0)
		return;
	if (nr_marks ?
		    ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, marks[0].fd) :
		    mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED)
		close(fd);
	else
		marks[nr_marks++].fd = fd;
}

void offspring_mark(void)
{
	int cpu = sched_getcpu();

	for (size_t i = 0; i < targets.count; i++)
		thread_mark(targets.items[i].tid, cpu);
	for (size_t i = 0; i < targets.count && nr_marks < MAX_MARKS; i++) {
		size_t count;
		AUTO_FREE struct thread_facts *threads = threads_read(targets.items[i].pid, &count);

		for (size_t j = 0; j < count; j++) {
			if (threads[j].tid != targets.items[i].tid)
				thread_mark(threads[j].tid, cpu);
		}
	}
}

bool offspring_remains(void)
{
	int nr_ended = poll(marks, nr_marks, 0);

	return nr_ended >= 0 && (unsigned int)nr_ended < nr_marks;
}
