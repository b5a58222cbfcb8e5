// SPDX-License-Identifier: MIT
/*
 * Records mutexes, read-write locks and condition variables. <pthread.h> is left out: the objects
 * and times are only passed on, and it would rename some functions by the width of time_t.
 */
#include <dlfcn.h>
#include <string.h>
#include <time.h>

#include "cond-versions.h"
#include "helper.h"
#include "lock-layout.h"
#include "shared-locks.h"

HELPER_EVENT(lttng_ust_pthread, pthread_mutex_lock_req, (ptr, mutex));
HELPER_EVENT(lttng_ust_pthread, pthread_mutex_lock_acq, (ptr, mutex), (i32, status));
HELPER_EVENT(lttng_ust_pthread, pthread_mutex_trylock, (ptr, mutex), (i32, status));
HELPER_EVENT(lttng_ust_pthread, pthread_mutex_unlock, (ptr, mutex), (i32, status));
HELPER_EVENT(lttng_ust_pthread, pthread_rwlock_rdlock_req, (ptr, rwlock));
HELPER_EVENT(lttng_ust_pthread, pthread_rwlock_rdlock_acq, (ptr, rwlock), (i32, status));
HELPER_EVENT(lttng_ust_pthread, pthread_rwlock_wrlock_req, (ptr, rwlock));
HELPER_EVENT(lttng_ust_pthread, pthread_rwlock_wrlock_acq, (ptr, rwlock), (i32, status));
HELPER_EVENT(lttng_ust_pthread, pthread_rwlock_tryrdlock, (ptr, rwlock), (i32, status));
HELPER_EVENT(lttng_ust_pthread, pthread_rwlock_trywrlock, (ptr, rwlock), (i32, status));
HELPER_EVENT(lttng_ust_pthread, pthread_rwlock_unlock, (ptr, rwlock), (i32, status));
HELPER_EVENT(lttng_ust_pthread, pthread_cond_wait_req, (ptr, cond), (ptr, mutex));
HELPER_EVENT(lttng_ust_pthread, pthread_cond_wait_acq, (ptr, cond), (ptr, mutex), (i32, status));
HELPER_EVENT(lttng_ust_pthread, pthread_cond_signal, (ptr, cond));
HELPER_EVENT(lttng_ust_pthread, pthread_cond_broadcast, (ptr, cond));
HELPER_EVENT(lttng_ust_pthread, weft_timed, (ptr, lock));
HELPER_EVENT(lttng_ust_pthread, weft_waiting, (ptr, mutex), (i32, owner), (u64, waited_ns));

#define REMINDER_NS 100000000

#define TEXT_OF(macro) TEXT_OF_(macro)
#define TEXT_OF_(word) #word

enum version {
	VERSION_ONLY,
	VERSION_OLD,
	VERSION_NEW
};

pthread_t pthread_self(void);
int pthread_getcpuclockid(pthread_t thread, clockid_t *clock);

/* The kernel numbers a thread's clock by the complement of its id, above these bits. */
#define CLOCK_KIND_BITS 3

/* The id that libc compares with a holder's. A seccomp filter may forbid asking the kernel. */
static int own_tid(void)
{
	clockid_t clock = 0;

	pthread_getcpuclockid(pthread_self(), &clock);
	return ~clock >> CLOCK_KIND_BITS;
}

/* The event of an unlock that will succeed comes before the call, and so before the next holder's.
 */
ALWAYS_INLINE bool mutex_will_unlock(const void *mutex)
{
	int holder;

	return likely(!mutex_checks_holder(mutex, &holder)) || holder == own_tid();
}

/* No libc checks who unlocks one. */
ALWAYS_INLINE bool rwlock_will_unlock(const void *rwlock)
{
	return true;
}

/* Comes before each event about @lock, since a session may start while a thread waits. */
#define ANNOUNCE(kind, lock) \
	(unlikely(kind##_may_be_shared(lock)) ? shared_lock_announce(lock, CALL_SITE) : (void)0)

/* Where a function has two versions, an older dlsym() gives the one from before glibc 2.3.2. */
static NOINLINE void *next_find(const char *name, enum version version)
{
	int saved_errno = errno;
	void *function;

#ifdef OLD_VERSION
	if (version == VERSION_OLD)
		function = dlvsym(RTLD_NEXT, name + strlen("old_"), TEXT_OF(OLD_VERSION));
	else
		function = dlsym(RTLD_NEXT, name);
	if (version == VERSION_NEW && function == dlvsym(RTLD_NEXT, name, TEXT_OF(OLD_VERSION)))
		function = dlvsym(RTLD_NEXT, name, TEXT_OF(NEW_VERSION));
#else
	function = dlsym(RTLD_NEXT, name);
#endif
	errno = saved_errno;
	return function;
}

/*
 * Declares @name and the function that it hides. That is found by a constructor, or by a call
 * before it, because dlsym() takes the loader's lock, and the caller may hold one that a library
 * wants.
 */
/* clang-format off */
#define WRAP(name, version, parameters) \
	WEFT_API int name parameters; \
	static int (*name##_next) parameters; \
	static __attribute__((constructor)) void name##_find(void) \
	{ \
		WRITE_ONCE(name##_next, (int (*) parameters)next_find(#name, version)); \
	} \
	ALWAYS_INLINE int (*name##_get(void)) parameters \
	{ \
		if (unlikely(!READ_ONCE(name##_next))) \
			name##_find(); \
		helper_start(); \
		return READ_ONCE(name##_next); \
	} \
	int name parameters

#define LOCK(name, kind, event, is_timed, parameters, arguments) \
	WRAP(name, VERSION_ONLY, parameters) \
	{ \
		int (*call) parameters = name##_get(), status; \
		\
		ANNOUNCE(kind, lock); \
		if (is_timed) \
			weft_timed_fire(lock, CALL_SITE); \
		event##_req_fire(lock, CALL_SITE); \
		status = call arguments; \
		ANNOUNCE(kind, lock); \
		event##_acq_fire(lock, status, CALL_SITE); \
		return status; \
	}

#define TRY(name, kind) \
	WRAP(name, VERSION_ONLY, (void *lock)) \
	{ \
		int status = name##_get()(lock); \
		\
		ANNOUNCE(kind, lock); \
		name##_fire(lock, status, CALL_SITE); \
		return status; \
	}

#define UNLOCK(name, kind) \
	WRAP(name, VERSION_ONLY, (void *lock)) \
	{ \
		int (*call)(void *) = name##_get(), status; \
		bool ours = kind##_will_unlock(lock); \
		\
		ANNOUNCE(kind, lock); \
		if (ours) \
			name##_fire(lock, 0, CALL_SITE); \
		status = call(lock); \
		if (status || !ours) \
			name##_fire(lock, status, CALL_SITE); \
		return status; \
	}

#define WAIT(name, version, parameters, arguments) \
	WRAP(name, version, parameters) \
	{ \
		int (*call) parameters = name##_get(), status; \
		\
		ANNOUNCE(mutex, mutex); \
		pthread_cond_wait_req_fire(cond, mutex, CALL_SITE); \
		status = call arguments; \
		ANNOUNCE(mutex, mutex); \
		pthread_cond_wait_acq_fire(cond, mutex, status, CALL_SITE); \
		return status; \
	}

#define WAKE(name, event, version) \
	WRAP(name, version, (void *cond)) \
	{ \
		int (*call)(void *) = name##_get(); \
		\
		event##_fire(cond, CALL_SITE); \
		return call(cond); \
	}

/* The locks with a time-out. @kind is "timed" or "clock". */
#define LOCKS(before, kind, after, parameters, arguments) \
	LOCK(before##_mutex_##kind##lock##after, mutex, pthread_mutex_lock, true, parameters, \
	     arguments) \
	LOCK(before##_rwlock_##kind##rdlock##after, rwlock, pthread_rwlock_rdlock, true, \
	     parameters, arguments) \
	LOCK(before##_rwlock_##kind##wrlock##after, rwlock, pthread_rwlock_wrlock, true, \
	     parameters, arguments)

#define TIMED_LOCKS(before, after) \
	LOCKS(before, timed, after, (void *lock, const void *time), (lock, time))

#define TIMED_WAIT(name, version) \
	WAIT(name, version, (void *cond, void *mutex, const void *time), (cond, mutex, time))

#define CLOCKED(before, after) \
	LOCKS(before, clock, after, (void *lock, int clock, const void *time), (lock, clock, time)) \
	WAIT(before##_cond_clockwait##after, VERSION_ONLY, \
	     (void *cond, void *mutex, int clock, const void *time), (cond, mutex, clock, time))

#define CONDS(before, version) \
	WAIT(before##_cond_wait, version, (void *cond, void *mutex), (cond, mutex)) \
	TIMED_WAIT(before##_cond_timedwait, version) \
	WAKE(before##_cond_signal, pthread_cond_signal, version) \
	WAKE(before##_cond_broadcast, pthread_cond_broadcast, version)

#define VERSIONS(name) \
	__asm__(".symver old_" #name ", " #name "@" TEXT_OF(OLD_VERSION) "\n" \
		".symver " #name ", " #name "@@@" TEXT_OF(NEW_VERSION));

LOCK(pthread_rwlock_rdlock, rwlock, pthread_rwlock_rdlock, false, (void *lock), (lock))
LOCK(pthread_rwlock_wrlock, rwlock, pthread_rwlock_wrlock, false, (void *lock), (lock))
TRY(pthread_mutex_trylock, mutex)
TRY(pthread_rwlock_tryrdlock, rwlock)
TRY(pthread_rwlock_trywrlock, rwlock)
UNLOCK(pthread_mutex_unlock, mutex)
UNLOCK(pthread_rwlock_unlock, rwlock)
TIMED_LOCKS(pthread, )
CONDS(pthread, VERSION_NEW)

#ifdef OLD_VERSION
CONDS(old_pthread, VERSION_OLD)
VERSIONS(pthread_cond_wait)
VERSIONS(pthread_cond_timedwait)
VERSIONS(pthread_cond_signal)
VERSIONS(pthread_cond_broadcast)
#endif

/* A program may test whether a function exists, so the helper has only those that its libc has. */
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 30
CLOCKED(pthread, )
#endif

/* What a 32-bit program with a 64-bit time_t calls. */
#if __SIZEOF_LONG__ == 4 && defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
TIMED_LOCKS(__pthread, 64)
TIMED_WAIT(__pthread_cond_timedwait64, VERSION_ONLY)
CLOCKED(__pthread, 64)
#elif defined(_REDIR_TIME64) && _REDIR_TIME64
TIMED_LOCKS(__pthread, _time64)
TIMED_WAIT(__pthread_cond_timedwait_time64, VERSION_ONLY)
#endif
/* clang-format on */

static bool waits_are_repeated(void)
{
	const struct weft_event *event = &weft_event_lttng_ust_pthread__weft_waiting;

	return weft_is_set(load_acquire(&event->enabled)) && weft_event_persists &&
	       weft_event_persists(event) && !READ_ONCE(helper_is_confined);
}

static uint64_t monotonic_ns(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/*
 * A watchdog may take a minute to end a hang, and other threads overwrite the request meanwhile.
 * So for a persistent channel, a thread waits in steps, and says after each whom it waits for.
 * Returns ETIMEDOUT if the caller is to go on with a plain wait.
 */
static NOINLINE int mutex_wait_aloud(void *mutex, const void *ip)
{
	int saved_errno = errno, status = ETIMEDOUT;
	uint64_t begin_ns = monotonic_ns();
	struct timespec now;

	while (waits_are_repeated() && !clock_gettime(CLOCK_REALTIME, &now)) {
		long ns = now.tv_nsec + REMINDER_NS;
		/* The function of this name takes two longs, whatever the width of time_t. */
		const long until[2] = { (long)(now.tv_sec + ns / 1000000000), ns % 1000000000 };

		if (until[0] < now.tv_sec)
			break;
		status = pthread_mutex_timedlock_get()(mutex, until);
		if (status != ETIMEDOUT)
			break;
		weft_waiting_fire(mutex, mutex_owner(mutex), monotonic_ns() - begin_ns, ip);
	}
	errno = saved_errno;
	return status;
}

WRAP(pthread_mutex_lock, VERSION_ONLY, (void *lock))
{
	int (*call)(void *) = pthread_mutex_lock_get(), status = ETIMEDOUT;

	ANNOUNCE(mutex, lock);
	pthread_mutex_lock_req_fire(lock, CALL_SITE);
	if (unlikely(mutex_needs_steps(lock)) && waits_are_repeated())
		status = mutex_wait_aloud(lock, CALL_SITE);
	if (likely(status == ETIMEDOUT))
		status = call(lock);
	ANNOUNCE(mutex, lock);
	pthread_mutex_lock_acq_fire(lock, status, CALL_SITE);
	return status;
}
