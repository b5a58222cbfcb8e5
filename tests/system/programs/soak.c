// SPDX-License-Identifier: MIT
/*
 * Usage: soak run|check SECONDS BYTES-PER-SECOND
 *
 * "run" keeps every CPU busy, and emits strings of 1 KiB at that rate from programs that each live
 * for a moment. "check" reads babeltrace2's text, which must have each of those events once.
 */
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <time.h>

#include <weft/weft.h>

#include "testing.h"

#define NR_LANES 4
#define TEXT_BYTES 1024
#define LONGEST_LIFE_MS 300
#define NS_PER_S 1000000000ULL

/* The programs of one lane follow each other, and take up the count where the last one left it. */
WEFT_EVENT(soak, line, (u32, lane), (u64, n), (string, text));

static const char *self;

static void text_make(char text[TEXT_BYTES + 1], uint64_t lane, uint64_t n)
{
	uint64_t word = mix(n * NR_LANES + lane);

	for (size_t i = 0; i < TEXT_BYTES; i += sizeof(word)) {
		uint64_t letters = ((word *= 5) >> 3 & 0x0f0f0f0f0f0f0f0f) + 0x4141414141414141;

		memcpy(text + i, &letters, sizeof(letters));
	}
	text[TEXT_BYTES] = '\0';
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static uint64_t lane_rate(char **args)
{
	return MAX(number(args[1]) / TEXT_BYTES / NR_LANES, 1);
}

/* LANE FIRST END START-NS EVENTS-PER-SECOND */
static void live(char **args)
{
	uint64_t lane = number(args[0]), end = number(args[2]);
	uint64_t start_ns = number(args[3]), rate = number(args[4]);
	char text[TEXT_BYTES + 1];

	for (uint64_t n = number(args[1]); n < end; n++) {
		while (now_ns() < start_ns + n * NS_PER_S / rate)
			usleep(2000);
		text_make(text, lane, n);
		weft_trace(soak, line, (uint32_t)lane, n, text);
	}
}

static void lane_run(uint64_t lane, uint64_t total, uint64_t rate)
{
	uint64_t start_ns = now_ns();

	for (uint64_t n = 0, end; n < total; n = end) {
		char words[5][24];
		pid_t pid;

		end = MIN(total, n + 1 + mix(n + lane) % LONGEST_LIFE_MS * rate / 1000);
		for (int i = 0; i < 5; i++)
			snprintf(words[i], sizeof(words[i]), "%" PRIu64,
				 ((uint64_t[]){ lane, n, end, start_ns, rate })[i]);
		pid = fork_flushed();
		if (!pid)
			CHECK(!execlp(self, self, "live", words[0], words[1], words[2], words[3],
				      words[4], NULL));
		CHECK(wait_for(pid) == 0);
	}
}

static void run(char **args)
{
	int cpus[CPU_SETSIZE];
	pid_t parent = getpid(), lanes[NR_LANES];

	for (unsigned int count = cpus_allowed(cpus); count; count--) {
		if (fork_flushed())
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pin(0, cpus[count - 1]);
		while (getppid() == parent)
			;
		_exit(0);
	}
	for (int lane = 0; lane < NR_LANES; lane++) {
		lanes[lane] = fork_flushed();
		if (lanes[lane])
			continue;
		lane_run((uint64_t)lane, number(args[0]) * lane_rate(args), lane_rate(args));
		_exit(0);
	}
	for (int lane = 0; lane < NR_LANES; lane++)
		CHECK(wait_for(lanes[lane]) == 0);
}

static uint64_t field(const char *line, char **at, const char *label)
{
	*at = strstr(*at, label);
	if (!*at)
		errx(1, "wrong: no \"%s\" in %.200s", label, line);
	return strtoull(*at + strlen(label), at, 10);
}

static void check(char **args)
{
	uint64_t total = number(args[0]) * lane_rate(args), found = 0, nr_programs = 0;
	uint64_t pids[NR_LANES] = { 0 };
	uint8_t *seen = calloc(total, 1);
	char *line = NULL, text[TEXT_BYTES + 1];
	size_t capacity = 0;

	CHECK(seen);
	while (getline(&line, &capacity, stdin) > 0) {
		char *at = strstr(line, " soak:line: ");
		uint64_t pid, lane, n;

		if (!at)
			continue;
		pid = field(line, &at, "vpid = ");
		lane = field(line, &at, "lane = ");
		n = field(line, &at, "n = ");
		text_make(text, lane, n);
		at = strchr(at, '"');
		if (lane >= NR_LANES || n >= total || !at || strncmp(at + 1, text, TEXT_BYTES) != 0)
			errx(1, "wrong: nobody emitted %.200s", line);
		if (seen[n] & 1 << lane)
			errx(1, "wrong: twice %.200s", line);
		seen[n] |= 1 << lane;
		nr_programs += pid != pids[lane];
		pids[lane] = pid;
		found++;
	}
	printf("%" PRIu64 " of %" PRIu64 " events, from about %" PRIu64 " programs\n", found,
	       NR_LANES * total, nr_programs);
	exit(found != NR_LANES * total);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "run", run, 2 },
		{ "check", check, 2 },
		{ "live", live, 5 },
	};

	self = argv[0];
	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
