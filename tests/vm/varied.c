// SPDX-License-Identifier: MIT
/* Makes every kind of block request, and puts tasks in every state. */
#include <fcntl.h>
#include <linux/blkzoned.h>
#include <linux/fs.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>

#include "tests/system/programs/testing.h"

#define SECTOR_BYTES 512
#define BLOCK_BYTES 4096

static char block[BLOCK_BYTES] __attribute__((aligned(BLOCK_BYTES)));

static int device_open(const char *path, int flags)
{
	int fd = open(path, O_RDWR | flags);

	CHECK(fd >= 0);
	return fd;
}

/* DEVICE: each request is at a sector of its own, by which fields.bats knows it. */
static void requests(char **args)
{
	int direct = device_open(args[0], O_DIRECT), cached = device_open(args[0], 0);

	CHECK(pwrite(direct, block, BLOCK_BYTES, 1000L * SECTOR_BYTES) == BLOCK_BYTES);
	CHECK(pread(direct, block, BLOCK_BYTES, 2000L * SECTOR_BYTES) == BLOCK_BYTES);
	CHECK(!readahead(cached, 3000L * SECTOR_BYTES, BLOCK_BYTES));
	CHECK(!ioctl(direct, BLKDISCARD, (uint64_t[]){ 5000L * SECTOR_BYTES, BLOCK_BYTES }));
	CHECK(!ioctl(direct, BLKZEROOUT, (uint64_t[]){ 6000L * SECTOR_BYTES, BLOCK_BYTES }));
	CHECK(!fsync(direct));
}

/* DEVICE, with zones of 1 MiB. */
static void zones(char **args)
{
	static const unsigned long commands[] = { BLKOPENZONE, BLKCLOSEZONE, BLKFINISHZONE,
						  BLKRESETZONE };
	int fd = device_open(args[0], O_DIRECT);
	struct blk_zone_range range = { .sector = 2048, .nr_sectors = 2048 };
	uint64_t size_bytes;

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		CHECK(!ioctl(fd, commands[i], &range));
	CHECK(!ioctl(fd, BLKGETSIZE64, &size_bytes));
	CHECK(!ioctl(fd, BLKRESETZONE, &(struct blk_zone_range){ 0, size_bytes / SECTOR_BYTES }));
}

static void *end_at_once(void *unused)
{
	return NULL;
}

static void stop_and_end(bool traced)
{
	pid_t child = fork_flushed();

	if (!child)
		_exit((traced && ptrace(PTRACE_TRACEME, 0, NULL, NULL)) || raise(SIGSTOP));
	CHECK(WIFSTOPPED(wait_for(child)) && !usleep(20000) && !kill(child, SIGKILL));
	/* It is a zombie until it has been waited for. */
	CHECK(!usleep(100000) && WIFSIGNALED(wait_for(child)));
}

static void states(char **args)
{
	pthread_t thread;
	pid_t rival;

	stop_and_end(false);
	stop_and_end(true);
	CHECK(!pthread_create(&thread, NULL, end_at_once, NULL) && !pthread_join(thread, NULL));
	rival = fork_flushed();
	if (!rival) {
		for (;;)
			;
	}
	CHECK(!usleep(100000) && !kill(rival, SIGKILL) && wait_for(rival));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = { { "requests", requests, 1 },
						     { "zones", zones, 1 },
						     { "states", states, 0 } };

	/* Where a tracepoint can be preempted, two tracers might otherwise see it on two CPUs. */
	pin(0, 0);
	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
