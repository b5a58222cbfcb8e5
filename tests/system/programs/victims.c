// SPDX-License-Identifier: MIT
/*
 * Kills or stops children in the middle of an event. The parent survives them as writer 0, on the
 * same CPU and so in the same ring.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>

#include "sequence.h"

WEFT_EVENT(victim, torn, (bytes, blob));
/* Not a string, which babeltrace2 prints in a time that grows with the square of its length. */
WEFT_EVENT(victim, filler, (array(u64), words));

#define EVENTS_BETWEEN_VICTIMS 2
#define SHORT_PATH_STEPS 300
#define STRIDE_STEPS 7

static struct victim {
	pid_t pid;
	uint64_t nr_finished, nr_begun;
} victims[MAX_WRITERS];

static uint32_t nr_writers = 1;
static uint64_t nr_survivor_events;

/* If it takes a whole block, the probe that follows has to enter the next. */
static uint64_t filler[1 << 17];
static size_t nr_filler_words;

/* Which of a victim's events is stepped through: 1 has a text, and 2 has only scalars. */
static uint64_t stepped_number = 1;

static void survive(void)
{
	for (int i = 0; i < EVENTS_BETWEEN_VICTIMS; i++)
		sequence_emit(0, nr_survivor_events++);
}

static struct victim *victim_start(void (*body)(uint32_t writer))
{
	struct victim *victim = &victims[nr_writers];

	CHECK(nr_writers < MAX_WRITERS);
	*victim = (struct victim){ .pid = fork_flushed(), .nr_finished = 1, .nr_begun = 1 };
	if (!victim->pid) {
		sequence_emit(nr_writers, 0);
		body(nr_writers);
		_exit(0);
	}
	nr_writers++;
	return victim;
}

static void stepped_body(uint32_t writer)
{
	char text[MAX_TEXT_BYTES];
	uint64_t n = stepped_number, sum = sequence_sum(writer, n);
	bool has_text = sequence_text(n, sum, text);
	pid_t pid = getpid();

	CHECK(has_text == (n == 1));
	if (!has_text)
		sequence_emit(writer, 1);
	weft_trace(victim, filler, filler, nr_filler_words);
	CHECK(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
	kill(pid, SIGSTOP);
	if (has_text)
		weft_trace(sequence, text, writer, n, sum, text);
	else
		weft_trace(sequence, scalars, writer, n, sum);
	kill(pid, SIGWINCH);
}

/* A child's rseq area, and its code, lie where ours do. */
static void *sequence_pointer(void)
{
	return (char *)__builtin_thread_pointer() + __rseq_offset + offsetof(struct rseq, rseq_cs);
}

static bool is_inside(pid_t pid, const struct rseq_cs *sequence)
{
	struct __ptrace_syscall_info info;

	CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(info), &info) > 0);
	return sequence &&
	       info.instruction_pointer - sequence->start_ip < sequence->post_commit_offset;
}

enum place {
	OUTSIDE,
	IN_SEQUENCE,
	PAST_PROBE
};

/*
 * Runs @nr_steps instructions of the child's probe. Each step would restart a sequence, so the
 * kernel is kept from seeing it until the last. Nobody else writes meanwhile.
 */
static enum place step(pid_t pid, unsigned int nr_steps, bool restart)
{
	union {
		long word;
		const struct rseq_cs *sequence;
	} hidden = { 0 };

	CHECK(WIFSTOPPED(wait_for(pid)));
	while (nr_steps--) {
		long word;

		CHECK(!ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL));
		if (WSTOPSIG(wait_for(pid)) == SIGWINCH)
			return PAST_PROBE;
		word = ptrace(PTRACE_PEEKDATA, pid, sequence_pointer(), NULL);
		if (!word)
			continue;
		hidden.word = word;
		CHECK(!ptrace(PTRACE_POKEDATA, pid, sequence_pointer(), NULL));
	}
	if (!is_inside(pid, hidden.sequence))
		return OUTSIDE;
	if (restart)
		CHECK(!ptrace(PTRACE_POKEDATA, pid, sequence_pointer(), hidden.word));
	return IN_SEQUENCE;
}

/*
 * Each victim gets one instruction further than the last. Since each is stepped from the start, a
 * long path goes by strides wherever it is not in a sequence.
 */
static void at_each_instruction(uint64_t filler_bytes, bool resume, bool restart)
{
	enum place place = OUTSIDE;
	unsigned int nr_inside = 0;

	CHECK(filler_bytes < sizeof(filler));
	nr_filler_words = filler_bytes / sizeof(*filler);
	for (unsigned int nr_steps = 0; place != PAST_PROBE; nr_steps++) {
		struct victim *victim = victim_start(stepped_body);

		place = step(victim->pid, nr_steps, restart);
		nr_inside += place == IN_SEQUENCE;
		nr_steps += place == OUTSIDE && nr_steps > SHORT_PATH_STEPS ? STRIDE_STEPS - 1 : 0;
		victim->nr_begun = stepped_number + 1;
		victim->nr_finished = stepped_number + (resume || place == PAST_PROBE);
		if (resume) {
			survive();
			CHECK(!ptrace(PTRACE_DETACH, victim->pid, NULL, NULL));
		} else {
			CHECK(!kill(victim->pid, SIGKILL));
		}
		CHECK(wait_for(victim->pid) == (resume ? 0 : SIGKILL));
		survive();
	}
	fprintf(stderr, "victims: %u inside a sequence\n", nr_inside);
}

static void kill_stepped(char **args)
{
	at_each_instruction(number(args[0]), false, true);
}

static void resume_stepped(char **args)
{
	at_each_instruction(number(args[0]), true, true);
}

static void scalars_stepped(char **args)
{
	stepped_number = 2;
	at_each_instruction(0, !strcmp(args[0], "resume"), true);
}

static void resume_unrestarted(char **args)
{
	at_each_instruction(0, true, false);
}

static int fault_signal;

static void on_fault(int signal)
{
	raise(fault_signal);
}

/* The second half of the blob cannot be read, so the fault comes with the record half written. */
static void faulting_body(uint32_t writer)
{
	size_t page_bytes = (size_t)getpagesize();
	char *pages = mmap(NULL, 2 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED && !mprotect(pages, page_bytes, PROT_READ | PROT_WRITE));
	memset(pages, 0x55, page_bytes);
	CHECK(signal(SIGSEGV, on_fault) != SIG_ERR);
	/* If we stay stopped, no hang-up may end that, and no reader of a pipe may wait for us. */
	CHECK(setsid() > 0);
	closefrom(0);
	weft_trace(victim, torn, pages + page_bytes - 1024, 2048);
}

static void kill_copying(char **args)
{
	fault_signal = SIGKILL;
	for (uint64_t left = number(args[0]); left; left--) {
		CHECK(wait_for(victim_start(faulting_body)->pid) == SIGKILL);
		survive();
	}
}

/* Leaves the victim stopped, for the caller to kill. */
static void stop_copying(char **args)
{
	fault_signal = SIGSTOP;
	CHECK(WIFSTOPPED(wait_for(victim_start(faulting_body)->pid)));
	while (nr_survivor_events < number(args[0]))
		survive();
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "kill-stepped", kill_stepped, 1 },
		{ "resume-stepped", resume_stepped, 1 },
		{ "scalars-stepped", scalars_stepped, 1 },
		{ "resume-unrestarted", resume_unrestarted, 0 },
		{ "kill-copying", kill_copying, 1 },
		{ "stop-copying", stop_copying, 1 },
	};
	int status;

	pin(0, sched_getcpu());
	survive();
	status = scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
	sequence_list(getpid(), getpid(), nr_survivor_events, nr_survivor_events);
	for (const struct victim *victim = victims + 1; victim < victims + nr_writers; victim++)
		sequence_list(victim->pid, victim->pid, victim->nr_finished, victim->nr_begun);
	return status;
}
