// SPDX-License-Identifier: MIT
/*
 * An ARM kernel takes the clock out of its vDSO if the counter has an erratum, is not set up alike
 * on all CPUs, or is closed to programs. The kernel gives user space no other sign of those faults.
 */
#include "daemon/base/vdso.h"

#include <asm/unistd.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "lib/shared/sys.h"

/* This number is the same on every 32-bit machine, and is unused on 64-bit machines. */
#define NR_CLOCK_GETTIME64 403

static bool reads_clock;

/* The seccomp filter applies only to this thread, and ends with the thread. */
static void *try_without_calls(void *unused)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_CLOCK_GETTIME64, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_clock_gettime, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog filter = { ARRAY_SIZE(steps), steps };
	struct timespec now;

	reads_clock = !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
		      !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) &&
		      !clock_gettime(CLOCK_MONOTONIC, &now);
	return NULL;
}

bool vdso_reads_clock(void)
{
	pthread_t thread;

	return !pthread_create(&thread, NULL, try_without_calls, NULL) &&
	       !pthread_join(thread, NULL) && reads_clock;
}
