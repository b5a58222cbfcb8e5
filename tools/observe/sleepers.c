// SPDX-License-Identifier: MIT
#include "tools/observe/sleepers.h"

#include <fcntl.h>
#include <string.h>

#include "daemon/base/tracefs.h"
#include "tools/observe/kernel-symbols.h"

/* These bound the cost. */
#define LONG_SLEEP_NS (2 * NS_PER_MS)
#define MAX_READS 16

struct sleep {
	struct moment at;
	struct thread_state state;
	struct kernel_frames kernel;
	struct frames frames; /* once they are read */
	uint64_t addresses[MAX_FRAMES];
};

struct round {
	uint64_t ns;
	unsigned int nr_tried;
};

static bool any_unread;

void sleeper_add(struct task *task, struct moment at, const struct thread_state *state,
		 const struct kernel_frames *kernel)
{
	struct sleep *sleep = task->sleep ? task->sleep : must(malloc(sizeof(*sleep)));

	sleep->at = at;
	sleep->state = state ? *state : (struct thread_state){ 0 };
	sleep->kernel.count = sleep->frames.count = 0;
	if (kernel)
		sleep->kernel = *kernel;
	task->sleep = sleep;
	any_unread = true;
}

void sleeper_remove(struct task *task)
{
	free(task->sleep);
	task->sleep = NULL;
}

/* Each line of the file is "[<0>] FUNCTION+0xOFFSET/0xSIZE". */
static void kernel_stack_read(const struct task *task, struct kernel_frames *kernel)
{
	AUTO_FREE char *text =
		kernel_file_read(AT_FDCWD, "/proc/%d/task/%d/stack", task->pid, task->tid);

	kernel->count = 0;
	for (char *rest = text; rest && kernel->count < MAX_KERNEL_FRAMES;) {
		char *line = strsep(&rest, "\n");
		const struct kernel_symbol *symbol;

		strsep(&line, " ");
		symbol = line ? kernel_symbol_named(strsep(&line, "+")) : NULL;
		if (symbol)
			kernel->addresses[kernel->count++] = symbol->address;
	}
}

/*
 * For a thread that is blocked, /proc gives a line that ends with its stack pointer and its program
 * counter. The other registers could only be had by stopping it, which it might notice.
 */
static char *place_read(const struct task *task, uint64_t *sp, uint64_t *pc)
{
	char *line = kernel_file_read(AT_FDCWD, "/proc/%d/task/%d/syscall", task->pid, task->tid);
	char *last = line ? strrchr(line, ' ') : NULL;
	char *before = last ? memrchr(line, ' ', (size_t)(last - line)) : NULL;

	if (!before) {
		free(line);
		return NULL;
	}
	*sp = strtoull(before, NULL, 16);
	*pc = strtoull(last, NULL, 16);
	return line;
}

/* The stack counts only if the thread has not moved. */
static bool sleep_read(const struct task *task, struct sleep *sleep)
{
	struct thread_state *state = &sleep->state;
	uint64_t sp, pc;
	AUTO_FREE char *before = place_read(task, &sp, &pc), *after = NULL;

	if (!before || (state->known && (sp != state->registers[REGISTER_SP] ||
					 pc != state->registers[REGISTER_PC])))
		return false;
	if (!state->known)
		kernel_stack_read(task, &sleep->kernel);
	state->known |= 1ULL << REGISTER_SP | 1ULL << REGISTER_PC;
	state->registers[REGISTER_SP] = sp;
	state->registers[REGISTER_PC] = pc;
	state->stack_bytes = 0;
	state->sleeper = task->tid;
	sleep->frames = unwind(task->space, state);
	sleep->frames.addresses = memcpy(sleep->addresses, sleep->frames.addresses,
					 sleep->frames.count * sizeof(*sleep->addresses));
	after = place_read(task, &sp, &pc);
	return after && !strcmp(before, after);
}

static void sleeper_read(struct task *task, void *arg)
{
	struct round *round = arg;

	if (!task->sleep)
		return;
	if (round->ns < task->sleep->at.ns + LONG_SLEEP_NS || round->nr_tried++ >= MAX_READS)
		any_unread = true;
	else if (!sleep_read(task, task->sleep))
		sleeper_remove(task);
}

bool sleepers_read(uint64_t now_ns)
{
	struct round round = { .ns = now_ns };

	if (!any_unread)
		return false;
	any_unread = false;
	tasks_for_each(sleeper_read, &round);
	return round.nr_tried;
}

static void sleeper_put(struct task *task, void *ns)
{
	const struct sleep *sleep = task->sleep;

	if (!sleep || !sleep->frames.count)
		return;
	stack_put(OCCASION_WAITING, task, (struct moment){ *(uint64_t *)ns, sleep->at.cpu },
		  &sleep->kernel, sleep->frames);
	sleeper_remove(task);
}

void sleepers_put(uint64_t ns)
{
	tasks_for_each(sleeper_put, &ns);
}
