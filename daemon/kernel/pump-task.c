// SPDX-License-Identifier: MIT
/* A table of the facts about threads that the kernel's records leave out. */
#include <elf.h>
#include <fcntl.h>

#include "daemon/base/elf-info.h"
#include "daemon/kernel/pump.h"

#define NR_BUCKETS 16384
#define MAX_READERS 4

static unsigned int nr_readers; /* the threads that are in class_read() */

/* Returns the file's ELF class, or ELFCLASSNONE if that is unknown. */
static int elf_class(const char *path)
{
	AUTO_CLOSE int fd = regular_file_open(path);
	char start[EI_NIDENT];

	if (fd < 0 || read(fd, start, sizeof(start)) != sizeof(start) ||
	    memcmp(start, ELFMAG, SELFMAG) != 0)
		return ELFCLASSNONE;
	return start[EI_CLASS];
}

/* Takes over @path. */
static void *class_read(void *path)
{
	uintptr_t class = (uintptr_t)elf_class(path);

	free(path);
	add_relaxed(&nr_readers, -1U);
	return (void *)class;
}

/* A file system may hang, so another thread reads the file, and is left behind after a second. */
static int program_class(const char *program)
{
	char *path = must(strdup(program));
	void *class = NULL;
	struct timespec deadline;
	pthread_t reader;

	if (add_relaxed(&nr_readers, 1) > MAX_READERS ||
	    pthread_create(&reader, NULL, class_read, path)) {
		add_relaxed(&nr_readers, -1U);
		free(path);
		return ELFCLASSNONE;
	}
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	if (pthread_timedjoin_np(reader, &class, &deadline))
		pthread_detach(reader);
	return (int)(uintptr_t) class;
}

/*
 * The kernel has the auxiliary vector in its own memory. That is pairs of a small type and a value,
 * so in a 32-bit program's the first value lies where a 64-bit type has only zeros.
 */
static bool thread_is_compat(pid_t tid)
{
	AUTO_FREE char *path = format_text("/proc/%d/auxv", tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	uint64_t type;

	return fd >= 0 && read(fd, &type, sizeof(type)) == sizeof(type) && type > UINT32_MAX;
}

/* The kernel's record of a system call does not say which table its number is from. */
void pump_task_find_abi(const struct pump *pump, struct pump_task *task, const char *program)
{
	int class;

	task->compat = false;
	if (pump->long_bytes != 8)
		return;
	/* The thread may have ended by now, or have gone on to another program. */
	class = program && *program == '/' ? program_class(program) : ELFCLASSNONE;
	task->compat = class ? class == ELFCLASS32 : thread_is_compat(task->is.ids.tid);
}

bool pump_task_look_up(const struct pump *pump, pid_t tid, struct kernel_task *task)
{
	*task = UNKNOWN_TASK(tid);
	if (!pump->proc_has_tids || !kernel_task_read(tid, task))
		return false;
	kernel_task_read_namespaces(task);
	return true;
}

struct pump_task *pump_task_find(const struct pump *pump, pid_t tid)
{
	struct pump_task *task = pump->tasks ? pump->tasks[(uint32_t)tid % NR_BUCKETS] : NULL;

	while (task && task->is.ids.tid != tid)
		task = task->next;
	return task;
}

struct pump_task *pump_task_put(struct pump *pump, const struct pump_task *task)
{
	struct pump_task *place = pump_task_find(pump, task->is.ids.tid), **link, *next;

	if (!pump->tasks)
		pump->tasks = must(calloc(NR_BUCKETS, sizeof(void *)));
	link = &pump->tasks[(uint32_t)task->is.ids.tid % NR_BUCKETS];
	while (!place && *link && (*link)->is_followed)
		link = &(*link)->next;
	if (!place && !*link)
		*link = NEW(struct pump_task);
	place = place ? place : *link;
	next = place->next;
	*place = *task;
	place->next = next;
	return place;
}

struct pump_task *pump_task_get(struct pump *pump, pid_t tid)
{
	struct pump_task *known = pump_task_find(pump, tid), task;

	if (likely(known))
		return known;
	task = (struct pump_task){
		.is = { .name = "swapper", .priority.prio = 20, .in_kernel = true },
	};
	if (tid && pump_task_look_up(pump, tid, &task.is))
		pump_task_find_abi(pump, &task, NULL);
	return pump_task_put(pump, &task);
}

struct pump_task *pump_task_load(struct pump *pump, pid_t tid)
{
	const struct pump_task *known = pump_task_find(pump, tid);
	struct pump_task task = { .is_followed = true };

	if (!pump_task_look_up(pump, tid, &task.is))
		return NULL;
	pump_task_find_abi(pump, &task, NULL);
	if (task.is.state == 'Z' || task.is.state == 'X') {
		task.exits = (1U << NR_TRACKING_LANES) - 1;
		task.is_followed = false;
	}
	if (known && !known->exits) {
		task.standing = known->standing;
		task.root = known->root;
	}
	return pump_task_put(pump, &task);
}

struct pump_task *pump_task_next(const struct pump *pump, const struct pump_task *task)
{
	uint32_t bucket = task ? (uint32_t)task->is.ids.tid % NR_BUCKETS + 1 : 0;

	if (task && task->next)
		return task->next;
	while (pump->tasks && bucket < NR_BUCKETS && !pump->tasks[bucket])
		bucket++;
	return pump->tasks && bucket < NR_BUCKETS ? pump->tasks[bucket] : NULL;
}

void pump_tasks_free(struct pump *pump)
{
	for (struct pump_task *task = pump_task_next(pump, NULL), *next; task; task = next) {
		next = pump_task_next(pump, task);
		free(task);
	}
	free(pump->tasks);
	pump->tasks = NULL;
}
