// SPDX-License-Identifier: MIT
/*
 * Usage: dated SECONDS COMMAND...
 * Runs the command at that date, which a 32-bit busybox can neither set nor see on a file. Then it
 * brings back the present, also for the files under the current folder.
 */
#include <ftw.h>
#include <sys/time.h>
#include <time.h>

#include "../system/programs/testing.h"

static int touch(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return utimes(path, NULL);
}

int main(int argc, char **argv)
{
	struct timespec present;
	pid_t child;
	int status;

	if (argc < 3 || !getenv("WEFT_GUEST"))
		errx(2, "this changes the date, and so runs only in a guest");
	CHECK(!clock_gettime(CLOCK_REALTIME, &present));
	CHECK(!clock_settime(CLOCK_REALTIME,
			     &(struct timespec){ .tv_sec = (time_t)number(argv[1]) }));
	child = fork_flushed();
	if (!child)
		CHECK(!execvp(argv[2], argv + 2));
	status = wait_for(child);
	CHECK(!clock_settime(CLOCK_REALTIME, &present));
	CHECK(!nftw(".", touch, 8, FTW_PHYS));
	return status != 0;
}
