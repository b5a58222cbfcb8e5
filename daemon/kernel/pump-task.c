// SPDX-License-Identifier: MIT
/* A table of the facts about threads that the kernel's records leave out. */
#include <elf.h>

#include "daemon/base/elf-info.h"
#include "daemon/kernel/pump.h"

#define NR_BUCKETS 16384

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

/* The kernel's record of a system call does not say which table its number is from. */
void pump_task_find_abi(const struct pump *pump, struct pump_task *task, const char *program)
{
	int class = program && *program == '/' ? elf_class(program) : ELFCLASSNONE;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", task->is.ids.tid);
	task->compat = pump->long_bytes == 8 && (class ? class : elf_class(path)) == ELFCLASS32;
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
		task.exits = (1U << NR_LANES) - 1;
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
