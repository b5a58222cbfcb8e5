// SPDX-License-Identifier: MIT
/*
 * Part of each helper. libweft reads a thread's name at its first event, and a helper's events come
 * before most threads have been given theirs. prctl() also tells of a coming seccomp filter.
 */
#include <dlfcn.h>
#include <linux/prctl.h>
#include <pthread.h>
#include <stdarg.h>

#include "helper.h"

static struct {
	int (*pthread_setname_np)(pthread_t thread, const char *name);
	int (*prctl)(int option, ...);
} next;

#define FIND(name) WRITE_ONCE(next.name, (__typeof__(next.name))dlsym(RTLD_NEXT, #name))

static __attribute__((constructor)) void next_find(void)
{
	FIND(pthread_setname_np);
	FIND(prctl);
}

WEFT_API int pthread_setname_np(pthread_t thread, const char *name)
{
	int saved_errno, result;
	clockid_t clock;
	bool has_clock = !pthread_getcpuclockid(thread, &clock);

	if (!READ_ONCE(next.pthread_setname_np))
		next_find();
	result = READ_ONCE(next.pthread_setname_np)(thread, name);
	if (result || !READ_ONCE(helper_started))
		return result;
	saved_errno = errno;
	/* A detached thread may have ended during the call. Its clock then goes with its memory. */
	if (pthread_equal(thread, pthread_self()))
		helper_identity_expire();
	else if (weft_renew_identity && has_clock && !clock_gettime(clock, &(struct timespec){ 0 }))
		weft_renew_identity((uintptr_t)thread);
	errno = saved_errno;
	return 0;
}

/* Makes the system calls of the thread's first events while they are still allowed. */
static void confinement_prepare(void)
{
	if (READ_ONCE(helper_started))
		weft_prepare_thread();
	WRITE_ONCE(helper_is_confined, true);
}

/* <sys/prctl.h> is left out, since it would rename this by the width of time_t. */
WEFT_API int prctl(int option, ...);

/* A probe may be the caller, so this never calls the loader. */
int prctl(int option, ...)
{
	int (*call)(int, ...) = READ_ONCE(next.prctl), result;
	unsigned long words[4];
	va_list arguments;

	va_start(arguments, option);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = va_arg(arguments, unsigned long);
	va_end(arguments);
	if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
		confinement_prepare();
	result = call ? call(option, words[0], words[1], words[2], words[3]) :
			(int)syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
	if (option == PR_SET_NAME && !result && READ_ONCE(helper_started))
		helper_identity_expire();
	return result;
}

/* What a 32-bit program with a 64-bit time_t calls. */
#if __SIZEOF_LONG__ == 4 && defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
WEFT_API int __prctl_time64(int option, ...) __attribute__((alias("prctl")));
#endif
