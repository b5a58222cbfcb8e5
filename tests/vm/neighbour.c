// SPDX-License-Identifier: MIT
/*
 * Another tool, which uses perf and BPF on trace events. It prints "ready", and its counts when its
 * standard input ends.
 */
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "tests/system/programs/testing.h"

static int counter_open(const char *id, pid_t pid, int cpu)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr),
					.config = number(id) };
	int fd = (int)syscall(SYS_perf_event_open, &attr, pid, cpu, -1, 0);

	CHECK(fd >= 0);
	return fd;
}

static uint64_t counter_read(int fd)
{
	uint64_t count;

	CHECK(read(fd, &count, sizeof(count)) == sizeof(count));
	return count;
}

static int bpf(int command, union bpf_attr attr)
{
	int result = (int)syscall(SYS_bpf, command, &attr, sizeof(attr));

	CHECK(result >= 0);
	return result;
}

static int map_create(void)
{
	return bpf(BPF_MAP_CREATE, (union bpf_attr){ .map_type = BPF_MAP_TYPE_ARRAY,
						     .key_size = sizeof(uint32_t),
						     .value_size = sizeof(uint64_t),
						     .max_entries = 1 });
}

/* The program adds one to the map's only value, and returns 0. */
static int program_load(const char *kind, int map)
{
	const struct bpf_insn code[] = {
		{ .code = BPF_LD | BPF_DW,
		  .dst_reg = 1,
		  .src_reg = BPF_PSEUDO_MAP_VALUE,
		  .imm = map },
		{ 0 },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = 2, .imm = 1 },
		{ .code = BPF_STX | BPF_XADD | BPF_DW, .dst_reg = 1, .src_reg = 2 },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = 0, .imm = 0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	bool probe = !strcmp(kind, "probe");

	return bpf(BPF_PROG_LOAD, (union bpf_attr){ .prog_type = probe ? BPF_PROG_TYPE_KPROBE :
									 BPF_PROG_TYPE_TRACEPOINT,
						    .insn_cnt = ARRAY_SIZE(code),
						    .insns = (uintptr_t)code,
						    .license = (uintptr_t) "GPL" });
}

static int program_attach(const char *id, int program)
{
	int fd = counter_open(id, -1, 0);

	CHECK(!ioctl(fd, PERF_EVENT_IOC_SET_BPF, program));
	/* The counter has been counting since it was opened. */
	CHECK(!ioctl(fd, PERF_EVENT_IOC_RESET, 0));
	return fd;
}

static void say_ready(void)
{
	CHECK(puts("ready") >= 0 && !fflush(stdout));
}

/* KIND ID: prints how often the program ran, and how many firings perf saw on the first CPU. */
static void hide(char **args)
{
	int map = map_create(), fd = program_attach(args[1], program_load(args[0], map));
	uint32_t key = 0;
	uint64_t runs = 0;

	say_ready();
	CHECK(getchar() == EOF);
	bpf(BPF_MAP_LOOKUP_ELEM, (union bpf_attr){ .map_fd = (uint32_t)map,
						   .key = (uintptr_t)&key,
						   .value = (uintptr_t)&runs });
	printf("%ju %ju\n", (uintmax_t)runs, (uintmax_t)counter_read(fd));
}

/* KIND ID: attaches and detaches the program over and over, and prints how often. */
static void flicker(char **args)
{
	int program = program_load(args[0], map_create());
	struct pollfd input = { .events = POLLIN };
	unsigned int rounds = 0;

	say_ready();
	do {
		int fd = program_attach(args[1], program);

		CHECK(!usleep(5000) && !close(fd));
		rounds++;
	} while (!poll(&input, 1, 5));
	printf("%u\n", rounds);
}

/* ID PID FILTER: prints how many firings perf gave to that task on the first CPU. */
static void count(char **args)
{
	int fd = counter_open(args[0], (pid_t)number(args[1]), 0);

	CHECK(!ioctl(fd, PERF_EVENT_IOC_SET_FILTER, args[2]));
	say_ready();
	CHECK(getchar() == EOF);
	printf("%ju\n", (uintmax_t)counter_read(fd));
}

/* ID: as any user may, asks for a CPU's count, which perf refuses, and then for its own. */
static void glance(char **args)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr),
					.config = number(args[0]),
					.exclude_kernel = 1 };

	CHECK(syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) < 0);
	CHECK(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = { { "hide", hide, 2 },
						     { "flicker", flicker, 2 },
						     { "count", count, 3 },
						     { "glance", glance, 1 } };

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
