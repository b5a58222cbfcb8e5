// SPDX-License-Identifier: MIT
/*
 * Usage: puppet [STEP VALUE]...
 * Takes each step in turn, so that a test can change its sessions between two of them.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include <weft/weft.h>

#include "testing.h"

#define NR_FILES 16

WEFT_EVENT(sal_puppet, step, (u64, n));
WEFT_EVENT(sql, other, (string, text));

static void emit(char **args)
{
	static uint64_t n;

	for (uint64_t end = n + number(*args); n < end; n++)
		weft_trace(sal_puppet, step, n);
}

static void other(char **args)
{
	weft_trace(sql, other, *args);
}

/* Emits a text of that many letters. */
static void large(char **args)
{
	size_t length = number(*args);
	char *text = calloc(1, length + 1);

	CHECK(text);
	other((char *[]){ memset(text, 'x', length) });
	free(text);
}

static void touch(char **args)
{
	CHECK(!mknod(*args, S_IFREG | 0666, 0));
}

/* Gives up after two minutes, so that a test that has failed leaves nothing behind. */
static void await(char **args)
{
	for (int i = 0; access(*args, F_OK); i++) {
		CHECK(i < 60000);
		usleep(2000);
	}
}

/* Emits without pause until the file exists, and prints how many events that was. */
static void flood(char **args)
{
	uint64_t count = 0;

	alarm(120);
	for (; access(*args, F_OK); count += 1000) {
		emit((char *[]){ (char[]){ "1000" } });
	}
	printf("%llu\n", (unsigned long long)count);
}

static void stay_on_cpu(char **args)
{
	static int cpus[CPU_SETSIZE];
	static unsigned int count;

	count = count ? count : cpus_allowed(cpus);
	pin(0, cpus[number(*args) % count]);
}

/* Every descriptor that the library might have kept becomes an empty file in the folder. */
static void reuse_descriptors(char **args)
{
	char path[256];

	CHECK(!close_range(0, ~0U, 0));
	for (int fd = 0; fd < NR_FILES; fd++) {
		snprintf(path, sizeof(path), "%s/%d", *args, fd);
		CHECK(open(path, O_RDWR | O_CREAT, 0666) == fd);
	}
}

int main(int argc, char **argv)
{
	static const struct scenario steps[] = {
		{ "emit", emit, 1 },   { "other", other, 1 },	  { "touch", touch, 1 },
		{ "await", await, 1 }, { "cpu", stay_on_cpu, 1 }, { "reuse", reuse_descriptors, 1 },
		{ "flood", flood, 1 }, { "large", large, 1 },
	};

	for (int i = 1; i < argc; i += 2) {
		if (scenario_run(steps, ARRAY_SIZE(steps), i + 1 < argc ? 3 : 2, argv + i - 1))
			return 2;
	}
	return 0;
}
