// SPDX-License-Identifier: MIT
/*
 * Usage: handed COUNT
 *
 * One thread hands that many jobs to another through a pipe. It prints the two threads' ids.
 */
#include <pthread.h>
#include <sys/prctl.h>

#include <weft/weft.h>

#include "testing.h"

WEFT_EVENT(handed, sent, (u32, job));
WEFT_EVENT(handed, taken, (u32, job));
WEFT_SPAN(handed, work, (u32, job), (i64, debt), (f64, half), (string, parity));

static int ends[2];

static void *jobs_take(void *unused)
{
	uint32_t job;

	prctl(PR_SET_NAME, "taker");
	while (read(ends[0], &job, sizeof(job)) == sizeof(job)) {
		weft_scope(handed, work, job, -(int64_t)job, job / 2.0, job % 2 ? "odd" : "even");

		weft_trace(handed, taken, job);
	}
	printf("%d %d\n", getpid(), gettid());
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t taker;

	CHECK(argc == 2 && !pipe(ends) && !pthread_create(&taker, NULL, jobs_take, NULL));
	for (uint32_t job = 0; job < strtoul(argv[1], NULL, 10); job++) {
		weft_trace(handed, sent, job);
		CHECK(write(ends[1], &job, sizeof(job)) == sizeof(job));
	}
	CHECK(!close(ends[1]) && !pthread_join(taker, NULL));
	return 0;
}
