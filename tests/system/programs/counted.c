// SPDX-License-Identifier: MIT
/* Work of a known size between two events, for counter contexts to measure. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <weft/weft.h>

#include "testing.h"

#define NR_THREADS 8

/* @amount is how much of @what the thread has done since its last event. */
WEFT_EVENT(counted, step, (string, what), (u64, amount));

#define step(what, amount) weft_trace(counted, step, what, amount)

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	CHECK(!clock_gettime(clock, &now));
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void pages_touch(size_t count)
{
	size_t page_bytes = (size_t)getpagesize();
	char *pages = mmap(NULL, count * page_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	madvise(pages, count * page_bytes, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < count; i++)
		((volatile char *)pages)[i * page_bytes] = 1;
	munmap(pages, count * page_bytes);
	step("pages", count);
}

static long preemptions(void)
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_nivcsw;
}

/* A busy machine adds switches of its own, which the second event bounds. */
static void sleeps_take(unsigned int count)
{
	long before = preemptions();

	step("start", 0);
	for (unsigned int i = 0; i < count; i++)
		usleep(2000);
	step("sleeps", count);
	step("preempted", (uint64_t)(preemptions() - before));
}

static void time_spin(uint64_t ns)
{
	uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		;
	step("spun", ns);
}

/* Two instructions a turn. */
static void instructions_run(unsigned long count)
{
	unsigned long turns = count / 2;

#if defined(__aarch64__) || defined(__arm__)
	__asm__ __volatile__("1: subs %0, %0, #1\n bne 1b" : "+r"(turns) : : "cc");
#elif defined(__x86_64__) || defined(__i386__)
	__asm__ __volatile__("1: dec %0\n jnz 1b" : "+r"(turns) : : "cc");
#else
	errx(2, "no loop is written for this machine");
#endif
	step("instructions", count);
}

static void threads_run(void *(*work)(void *number))
{
	pthread_t threads[NR_THREADS];

	for (uintptr_t i = 0; i < NR_THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, work, (void *)(i + 1)));
	for (int i = 0; i < NR_THREADS; i++)
		CHECK(!pthread_join(threads[i], NULL));
}

static void *software_work(void *number)
{
	uintptr_t share = (uintptr_t)number;

	step("start", 0);
	step("start", 0);
	pages_touch(200 * share);
	time_spin(10000000 * share);
	sleeps_take(10 * (unsigned int)share);
	return NULL;
}

static void software(char **args)
{
	threads_run(software_work);
}

static void *loop_work(void *number)
{
	step("start", 0);
	step("start", 0);
	instructions_run(0x1000);
	instructions_run(4000000 * (uintptr_t)number);
	return NULL;
}

static void loops(char **args)
{
	threads_run(loop_work);
}

static void moves_make(unsigned int count)
{
	int cpus[CPU_SETSIZE];

	CHECK(cpus_allowed(cpus) >= 2);
	pin(0, cpus[1]);
	step("start", 0);
	for (unsigned int i = 0; i < count; i++)
		pin(0, cpus[i % 2]);
	step("moves", count);
}

static void *move_work(void *number)
{
	moves_make(3 * (unsigned int)(uintptr_t)number);
	return NULL;
}

static void moves(char **args)
{
	threads_run(move_work);
}

/* After the first event, any system call but those of a futex or an exit ends the program. */
static void sealed(char **args)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	step("start", 0);
	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_SIZE(rules), rules }));
	step("start", 0);
	for (int i = 0; i < 100; i++)
		instructions_run(100000);
	_exit(0);
}

static unsigned int lines_count(const char *path, const char *text)
{
	FILE *file = fopen(path, "r");
	unsigned int count = 0;
	char line[512];

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		count += !!strstr(line, text);
	fclose(file);
	return count;
}

static unsigned int descriptors_count(void)
{
	DIR *folder = opendir("/proc/self/fd");
	unsigned int count = 0;

	CHECK(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

/* Prints the counters that the process holds, by page or descriptor, and its size. */
static void holdings_print(const char *when, unsigned int own_descriptors)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char pages[32];

	CHECK(file && fscanf(file, "%31s", pages) == 1);
	fclose(file);
	printf("%s %u %s\n", when,
	       lines_count("/proc/self/maps", "perf_event") + descriptors_count() - own_descriptors,
	       pages);
}

static void *short_work(void *unused)
{
	step("start", 0);
	return NULL;
}

/* A thread that has been joined may linger in the kernel for a moment. */
static void solitude_await(void)
{
	while (!lines_count("/proc/self/status", "Threads:\t1\n"))
		usleep(1000);
}

static void threads_come_and_go(uint64_t count)
{
	pthread_t last;

	for (uint64_t i = 0; i < count; i += NR_THREADS)
		threads_run(short_work);
	solitude_await();
	CHECK(!pthread_create(&last, NULL, short_work, NULL) && !pthread_join(last, NULL));
}

static void churn(char **args)
{
	unsigned int own_descriptors = descriptors_count();
	pid_t child;

	step("start", 0);
	pages_touch(2000);
	threads_come_and_go(NR_THREADS);
	holdings_print("few", own_descriptors);
	threads_come_and_go(number(args[0]));
	holdings_print("many", own_descriptors);

	child = fork_flushed();
	if (!child) {
		step("child", 0);
		pages_touch(500);
		instructions_run(3000000);
		holdings_print("child", own_descriptors);
		exit(0);
	}
	CHECK(!wait_for(child));
	step("parent", 0);
}

/* Gives every number that a counter may have had to a file, which must stay as it is. */
static void closes(char **args)
{
	int fd;

	step("start", 0);
	fd = open("/proc/self/status", O_RDONLY);
	for (int other = fd + 1; other < 700; other++)
		CHECK(dup2(fd, other) == other);
	errno = EDOM;
	step("after", 0);
	CHECK(errno == EDOM && lseek(fd, 0, SEEK_CUR) == 0);
	for (int other = fd + 1; other < 700; other++)
		CHECK(fcntl(other, F_GETFD) == 0);
}

/* A child on our memory loses sight of our counters, as one does that prepares for exec(). */
static int borrower_run(void *unused)
{
	for (int fd = 3; fd < 700; fd++)
		close(fd);
	step("borrowed", 0);
	return 0;
}

static void lends(char **args)
{
	static char stack[1 << 18] __attribute__((aligned(16)));
	pid_t child;

	step("start", 0);
	child = clone(borrower_run, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
	CHECK(child > 0 && !wait_for(child));
	step("after", 0);
}

/* Turns off the setting in the file that is named, between two events. */
static void revokes(char **args)
{
	int fd = open(args[0], O_WRONLY);

	step("start", 0);
	CHECK(write(fd, "0", 1) == 1);
	step("after", 0);
}

/* Opens more counters than a CPU has, so that the kernel takes turns with them. */
static void crowds(char **args)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.exclude_kernel = true,
	};

	step("start", 0);
	instructions_run(1000000);
	for (int i = 0; i < 40; i++)
		CHECK(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0);
	for (int i = 0; i < 100; i++)
		instructions_run(number(args[0]));
}

static volatile sig_atomic_t nr_signals;

static void on_alarm(int unused)
{
	step("signal", 0);
	nr_signals++;
}

static sigset_t alarms;

static void *signalled_work(void *unused)
{
	pthread_sigmask(SIG_UNBLOCK, &alarms, NULL);
	for (int i = 0; i < 20; i++)
		step("start", 0);
	return NULL;
}

/* Handlers fire probes while their threads attach and read. */
static void signals(char **args)
{
	sigaddset(&alarms, SIGALRM);
	CHECK(!sigprocmask(SIG_BLOCK, &alarms, NULL));
	signal(SIGALRM, on_alarm);
	CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL));
	while (nr_signals < 600)
		threads_run(signalled_work);
}

static pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER;

static void *exiting_work(void *turns)
{
	for (uintptr_t i = 0; i < (uintptr_t)turns; i++) {
		pthread_mutex_lock(&shared);
		step("start", i);
		pthread_mutex_unlock(&shared);
		if (i > 20)
			usleep(100);
	}
	return NULL;
}

/* Half of the threads end by themselves, and the process exits under the others. */
static void exits(char **args)
{
	pthread_t threads[NR_THREADS];

	for (uintptr_t i = 0; i < NR_THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, exiting_work,
				      (void *)(i % 2 ? ~0UL : 5 * i)));
	for (int i = 0; i < NR_THREADS; i += 2)
		CHECK(!pthread_join(threads[i], NULL));
}

/* Fires an event for each line of its input, and says how many counters it holds. */
static void lingers(char **args)
{
	unsigned int own_descriptors = descriptors_count();
	char line[16];

	while (fgets(line, sizeof(line), stdin)) {
		step("start", 0);
		holdings_print("holds", own_descriptors);
		fflush(stdout);
	}
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "software", software, 0 }, { "loops", loops, 0 },	{ "moves", moves, 0 },
		{ "sealed", sealed, 0 },     { "churn", churn, 1 },	{ "closes", closes, 0 },
		{ "crowds", crowds, 1 },     { "signals", signals, 0 }, { "exits", exits, 0 },
		{ "lingers", lingers, 0 },   { "lends", lends, 0 },	{ "revokes", revokes, 1 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
