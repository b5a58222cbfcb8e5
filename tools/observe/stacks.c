// SPDX-License-Identifier: MIT
#include "tools/observe/stacks.h"

#include <fcntl.h>
#include <string.h>

#include "daemon/base/tracefs.h"
#include "tools/observe/kernel-symbols.h"
#include "tools/observe/names.h"
#include "tools/observe/source.h"
#include "tools/observe/unwind.h"

/* About a millisecond, and out of step with work that is timed in round numbers. */
#define PERIOD_NS 1003009

/* The kernel copies only what the stack has, so a shallow one costs no more for this. */
#define COPY_BYTES (32 * KIB)
#define MAX_KERNEL_FRAMES 128

/* A stack that was cut is read from its thread, if that stays asleep. This bounds the cost. */
#define LONG_SLEEP_NS (2 * NS_PER_MS)
#define MAX_COMPLETIONS 16

enum occasion {
	OCCASION_RUNNING,
	OCCASION_LEAVING,
	OCCASION_WAITING,
	NR_OCCASIONS
};

struct kernel_frames {
	uint64_t addresses[MAX_KERNEL_FRAMES];
	uint32_t count;
};

struct cut_stack {
	struct moment at;
	struct thread_state state;
	struct kernel_frames kernel;
};

static struct {
	uint32_t ids[NR_OCCASIONS];
	bool sees_kernel;
	bool names_kernel;
	bool has_cut_stacks;
	uint64_t count, nr_whole;
} stacks;

static uint8_t *user_frames_encode(uint8_t *end, struct frames frames, const struct task *task,
				   struct moment at)
{
	uint32_t count = (uint32_t)frames.count;
	uint8_t *indexes = mempcpy(end, &count, sizeof(count));

	end = mempcpy(indexes + count * sizeof(uint16_t), &count, sizeof(count));
	for (uint32_t i = 0; i < count; i++) {
		uint64_t offset = frames.addresses[i];
		const struct region *region = space_find(task->space, offset);
		uint16_t index =
			region && region->image ? names_binary(region->image, task, at) : 0;

		if (index)
			offset -= region->bias + region->image->first_address;
		indexes = mempcpy(indexes, &index, sizeof(index));
		end = mempcpy(end, &offset, sizeof(offset));
	}
	return end;
}

static void stack_put(enum occasion occasion, const struct task *task, struct moment at,
		      const struct kernel_frames *kernel, struct frames frames)
{
	static uint8_t payload[64 + sizeof(*kernel) + MAX_FRAMES * 2 * sizeof(uint64_t)];
	uint8_t *end = payload;

	for (uint32_t i = 0; i < kernel->count; i++)
		names_kernel_address(kernel->addresses[i], task, at);
	if (occasion == OCCASION_RUNNING)
		end = mempcpy(end, &(uint32_t){ PERIOD_NS }, sizeof(uint32_t));
	*end++ = frames.is_whole;
	end = mempcpy(end, &kernel->count, sizeof(kernel->count));
	end = mempcpy(end, kernel->addresses, kernel->count * sizeof(*kernel->addresses));
	end = user_frames_encode(end, frames, task, at);
	writer_put(LANE_STACKS, stacks.ids[occasion], at, &task->ids, payload,
		   (size_t)(end - payload));
	stacks.count++;
	stacks.nr_whole += frames.is_whole;
}

/* Each of these three reads one part of a sample, and returns where the next begins. */
static const uint64_t *chain_read(const uint64_t *words, struct kernel_frames *kernel)
{
	kernel->count = 0;
	for (uint64_t i = 1; stacks.names_kernel && i <= words[0]; i++) {
		if (words[i] < PERF_CONTEXT_MAX && kernel->count < MAX_KERNEL_FRAMES) {
			kernel->addresses[kernel->count] = words[i] - (kernel->count > 0);
			kernel->count++;
		}
	}
	return words + 1 + words[0];
}

static const uint64_t *registers_read(const uint64_t *words, struct thread_state *state)
{
	static const uint8_t perf_numbers[NR_REGISTERS] = PERF_REGISTERS;
	uint64_t abi = *words++;

	if (abi == PERF_SAMPLE_REGS_ABI_NONE)
		return words;
	for (unsigned int i = 0; i < NR_REGISTERS; i++)
		state->registers[i] = words[__builtin_popcountll(REGISTER_MASK &
								 ((1ULL << perf_numbers[i]) - 1))];
	/* libunwind knows the tables of our own word size only. */
	if (abi == (sizeof(long) == 8 ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_32))
		state->known = (1ULL << NR_REGISTERS) - 1;
	return words + __builtin_popcountll(REGISTER_MASK);
}

static void copy_read(const uint64_t *words, struct thread_state *state)
{
	state->stack = (const uint8_t *)(words + 1);
	state->stack_bytes = words[0] ? (size_t)words[1 + words[0] / sizeof(*words)] : 0;
}

static void sample_take(const struct record *record, struct task *task, void *arg)
{
	enum occasion occasion = *(const enum occasion *)arg;
	struct thread_state state = { 0 };
	struct frames frames = { .addresses = &state.registers[REGISTER_PC] };
	struct kernel_frames kernel;

	if (record->header.type != PERF_RECORD_SAMPLE)
		return;
	copy_read(registers_read(chain_read((const void *)record->body, &kernel), &state), &state);
	/* In an exec, the registers are still those of the program that has gone. */
	frames.count =
		kernel.count ? !!space_find(task->space, *frames.addresses) : !!*frames.addresses;
	if (frames.count && state.known)
		frames = unwind(task->space, &state);
	stack_put(occasion, task, record->at, &kernel, frames);
	task->has_left |= occasion == OCCASION_LEAVING;
	free(task->cut_stack);
	task->cut_stack = NULL;
	if (occasion != OCCASION_LEAVING || !frames.is_cut)
		return;
	task->cut_stack = NEW(struct cut_stack);
	*task->cut_stack = (struct cut_stack){ record->at, state, kernel };
	stacks.has_cut_stacks = true;
}

static void events_declare(void)
{
	static const char *const names[] = { "weft_stack:running", "weft_stack:leaving",
					     "weft_stack:waiting" };
	static const struct field fields[] = {
		UNSIGNED_FIELD("period_ns", 4),
		UNSIGNED_FIELD("whole", 1),
		FIELD("kernel", UNSIGNED, SEQUENCE, 8, WEFT_FIELD_HEX, 0),
		FIELD("binaries", UNSIGNED, SEQUENCE, 2, 0, 0),
		FIELD("offsets", UNSIGNED, SEQUENCE, 8, WEFT_FIELD_HEX, 0),
	};

	for (enum occasion occasion = 0; occasion < NR_OCCASIONS; occasion++) {
		unsigned int skipped = occasion != OCCASION_RUNNING;

		stacks.ids[occasion] =
			writer_declare(LANE_STACKS, names[occasion], fields + skipped,
				       (unsigned int)ARRAY_SIZE(fields) - skipped);
	}
	names_start();
}

static bool may_see_kernel(void)
{
	AUTO_CLOSE int fd = perf_open(&(struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
								 .config = PERF_COUNT_SW_DUMMY },
				      0, -1U);

	return fd >= 0;
}

int stacks_prepare(struct error *error)
{
	static enum occasion running = OCCASION_RUNNING, leaving = OCCASION_LEAVING;
	struct source_kind kind = {
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_CPU_CLOCK,
			  .sample_period = PERIOD_NS,
			  .sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
					 PERF_SAMPLE_STACK_USER,
			  .sample_regs_user = REGISTER_MASK,
			  .sample_stack_user = COPY_BYTES,
			  .exclude_callchain_user = true },
		.role = RING_STACKS,
		.what = "sample the stacks of",
		.take = sample_take,
		.arg = &running,
	};

	if (!REGISTER_MASK)
		return fail(error, "--stacks works only on x86 and ARM machines.");
	events_declare();
	stacks.sees_kernel = may_see_kernel();
	stacks.names_kernel = stacks.sees_kernel && kernel_symbols_read();
	kind.attr.exclude_kernel = !stacks.sees_kernel;
	kind.attr.exclude_callchain_kernel = !stacks.names_kernel;
	if (source_kind_add(&kind, error))
		return -1;
	kind.attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	kind.attr.sample_period = 1;
	kind.arg = &leaving;
	return stacks.sees_kernel ? source_kind_add(&kind, error) : 0;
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

/* @sleep has what is known of the thread. The stack counts only if the thread has not moved. */
static void sleeper_unwind(const struct task *task, struct moment at, struct cut_stack *sleep)
{
	struct thread_state *state = &sleep->state;
	uint64_t sp, pc;
	AUTO_FREE char *before = place_read(task, &sp, &pc), *after = NULL;
	struct frames frames;

	if (!before || (state->known && (sp != state->registers[REGISTER_SP] ||
					 pc != state->registers[REGISTER_PC])))
		return;
	if (!state->known)
		kernel_stack_read(task, &sleep->kernel);
	state->known |= 1ULL << REGISTER_SP | 1ULL << REGISTER_PC;
	state->registers[REGISTER_SP] = sp;
	state->registers[REGISTER_PC] = pc;
	state->stack_bytes = 0;
	state->sleeper = task->tid;
	frames = unwind(task->space, state);
	after = place_read(task, &sp, &pc);
	if (after && !strcmp(before, after))
		stack_put(OCCASION_WAITING, task, at, &sleep->kernel, frames);
}

void stacks_take_waiting(const struct task *task, struct moment at)
{
	sleeper_unwind(task, at, &(struct cut_stack){ 0 });
}

struct completion {
	uint64_t now_ns;
	unsigned int count;
};

static void stack_complete(struct task *task, void *arg)
{
	struct completion *completion = arg;
	struct cut_stack *cut = task->cut_stack;

	if (!cut)
		return;
	if (completion->now_ns < cut->at.ns + LONG_SLEEP_NS ||
	    completion->count++ >= MAX_COMPLETIONS) {
		stacks.has_cut_stacks = true;
		return;
	}
	sleeper_unwind(task, (struct moment){ completion->now_ns, cut->at.cpu }, cut);
	free(cut);
	task->cut_stack = NULL;
}

void stacks_complete(uint64_t now_ns)
{
	if (!stacks.has_cut_stacks)
		return;
	stacks.has_cut_stacks = false;
	tasks_for_each(stack_complete, &(struct completion){ .now_ns = now_ns });
}

void stacks_count(struct observer_totals *totals)
{
	totals->stacks = stacks.count;
	totals->whole_stacks = stacks.nr_whole;
	totals->sees_kernel = stacks.sees_kernel;
}
