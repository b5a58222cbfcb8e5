// SPDX-License-Identifier: MIT
#include "tools/observe/stacks.h"

#include "tools/observe/kernel-symbols.h"
#include "tools/observe/sleepers.h"
#include "tools/observe/source.h"

/* The kernel copies only what the stack has, so a shallow one costs no more for this. */
#define COPY_BYTES (32 * KIB)

static struct {
	bool sees_kernel;
	bool names_kernel;
} stacks;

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
	if (occasion == OCCASION_LEAVING && frames.is_cut)
		sleeper_add(task, record->at, &state, &kernel);
	else
		sleeper_remove(task);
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
			  .sample_period = STACK_PERIOD_NS,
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
	stack_events_declare();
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

bool stacks_see_kernel(void)
{
	return stacks.sees_kernel;
}
