// SPDX-License-Identifier: MIT
/* Gives the kernel known things to do. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <weft/weft.h>

#include "testing.h"

WEFT_EVENT(workload, inside, (u32, calls));

/* Nothing else calls getpgid() of so high a number, and the kernel records it as it is. */
static void mark(int n)
{
	syscall(SYS_getpgid, 5000000 + n);
}

static void use_files(void)
{
	char path[] = "/tmp/workload-XXXXXX", page[4096] = "";
	int fd = mkstemp(path);

	CHECK(fd >= 0 && write(fd, page, sizeof(page)) == sizeof(page));
	CHECK(pread(fd, page, 100, 10) == 100 && !fsync(fd) && !close(fd) && !unlink(path));
}

static void use_network(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0),
	    peer;
	socklen_t size = sizeof(address);
	char bytes[300] = "";

	CHECK(!bind(server, (void *)&address, size) && !listen(server, 1));
	CHECK(!getsockname(server, (void *)&address, &size) &&
	      !connect(client, (void *)&address, size));
	peer = accept(server, NULL, NULL);
	CHECK(write(client, bytes, sizeof(bytes)) > 0 && read(peer, bytes, sizeof(bytes)) > 0);
	CHECK(!close(client) && !close(peer) && !close(server));
}

static void ignore(int signal_number)
{
}

/* Prints the id of each process that takes part. */
static void mixed(char **args)
{
	int cpus[CPU_SETSIZE];
	unsigned int nr_cpus = cpus_allowed(cpus);

	printf("%d\n", getpid());
	CHECK(signal(SIGUSR1, ignore) != SIG_ERR);
	for (uint64_t round = 0; round < number(args[0]); round++) {
		pid_t child = fork_flushed();

		if (!child) {
			CHECK(!prctl(PR_SET_NAME, "worker") && nice((int)round % 5) >= 0);
			pin(0, cpus[round % nr_cpus]);
			use_files();
			use_network();
			CHECK(!usleep(1000) && !raise(SIGUSR1));
			execl("/bin/true", "true", NULL);
			err(1, "exec");
		}
		printf("%d\n", child);
		CHECK(wait_for(child) == 0);
	}
}

static void packets(char **args)
{
	struct sockaddr_in6 six = { .sin6_family = AF_INET6,
				    .sin6_port = htons(9),
				    .sin6_addr = in6addr_loopback };
	struct sockaddr_in four = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) }, { 0 } };

	use_network();
	CHECK(sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (void *)&four, sizeof(four)) == 1);
	if (sendto(socket(AF_INET6, SOCK_DGRAM, 0), "x", 1, 0, (void *)&six, sizeof(six)) == 1)
		puts("IPv6 works");
}

static void marks(char **args)
{
	for (uint64_t n = number(args[0]); n <= number(args[1]); n++)
		mark((int)n);
}

static void strings(char **args)
{
	size_t page_bytes = (size_t)getpagesize();
	char *pages = mmap(NULL, 4 * page_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *end = pages + 3 * page_bytes, first[] = "/first", second[] = "/second";

	CHECK(pages != MAP_FAILED && !munmap(end, page_bytes));
	memset(pages, 'x', 3 * page_bytes);
	memcpy(end - sizeof("/edge"), "/edge", sizeof("/edge"));
	syscall(SYS_linkat, -5, first, -6, second, 7);
	syscall(SYS_linkat, -5, NULL, -6, end, 7);
	syscall(SYS_linkat, -5, end - sizeof("/edge"), -6, end - 1, 7);
	syscall(SYS_linkat, -5, pages, -6, second, 7);
}

/* Each child is process 1 of a namespace, and they live at the same time. */
static void namespaces(char **args)
{
	for (uint32_t calls = 3; calls <= 5; calls += 2) {
		if (fork_flushed())
			continue;
		CHECK(!unshare(CLONE_NEWPID));
		if (fork_flushed())
			_exit(wait(NULL) < 0);
		weft_trace(workload, inside, calls);
		for (uint32_t n = 0; n < calls; n++)
			mark((int)calls);
		_exit(sleep(1) != 0);
	}
	while (wait(NULL) > 0)
		;
}

#ifdef __arm__
#define PROBEABLE __attribute__((noinline, used, target("arm")))
#else
#define PROBEABLE __attribute__((noinline, used))
#endif

static volatile unsigned short semaphore __attribute__((section(".probes"), used));

/* A site of an SDT probe. The note's layout is SystemTap's. */
#define SDT_SITE(name, semaphore)                                       \
	__asm__ volatile("1: nop\n"                                     \
			 ".pushsection .note.stapsdt, \"\", \"note\"\n" \
			 ".balign 4\n"                                  \
			 ".4byte 8, 3f - 2f, 3\n"                       \
			 ".asciz \"stapsdt\"\n"                         \
			 "2: .dc.a 1b, 0, " #semaphore "\n"             \
			 ".asciz \"workload\", \"" #name "\", \"\"\n"   \
			 "3: .balign 4\n"                               \
			 ".popsection")

PROBEABLE static void guarded_site(void)
{
	SDT_SITE(guarded, semaphore);
}

PROBEABLE static void two_sites(void)
{
	SDT_SITE(twice, 0);
	SDT_SITE(twice, 0);
}

PROBEABLE static void plain_function(void)
{
	__asm__ volatile("nop");
}

static void probed(char **args)
{
	for (uint64_t n = 0; n < number(args[0]); n++) {
		plain_function();
		two_sites();
		if (semaphore)
			guarded_site();
	}
}

static void *file_map(const char *path, size_t *size_bytes)
{
	int fd = open(path, O_RDONLY);
	void *address;

	*size_bytes = (size_t)lseek(fd, 0, SEEK_END);
	address = mmap(NULL, *size_bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	CHECK(address != MAP_FAILED);
	return address;
}

/* Maps a binary as the loader does, says so, and never touches its pages. */
static void hold(char **args)
{
	file_map(args[0], &(size_t){ 0 });
	puts("mapped");
	fflush(stdout);
	pause();
}

/* Prints a file from a mapping, so that the kernel reads the disk from within write(). */
static void print(char **args)
{
	size_t size_bytes;
	const void *text = file_map(args[0], &size_bytes);

	CHECK(write(STDOUT_FILENO, text, size_bytes) > 0);
}

/* For each number on standard input: marks it, has a new child mark it plus 100, and echoes it. */
static void obey(char **args)
{
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		int n = (int)strtol(line, NULL, 10);
		pid_t child;

		mark(n);
		child = fork_flushed();
		if (!child) {
			mark(100 + n);
			_exit(0);
		}
		CHECK(wait_for(child) == 0 && fputs(line, stdout) >= 0 && !fflush(stdout));
	}
}

/*
 * Marks the numbers from args[0] on, about args[1] microseconds apart, until the file "end" exists.
 * Each args[2]th mark is made by a new child. Prints the last number.
 */
static void flow(char **args)
{
	uint64_t n = number(args[0]), pause_us = number(args[1]), period = number(args[2]);

	for (; access("end", F_OK); n++) {
		pid_t child = period && n % period == 0 ? fork_flushed() : -1;

		if (child <= 0)
			mark((int)n);
		if (!child)
			_exit(0);
		CHECK(child < 0 || wait_for(child) == 0);
		CHECK(!pause_us || !usleep((useconds_t)pause_us));
	}
	printf("%d\n", (int)n - 1);
}

/* Answers each number with that many hits of the probes, and prints what they change in memory. */
static void inspect(char **args)
{
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		probed((char *[]){ line });
		printf("%x %x %u\n", *(const volatile uint8_t *)(uintptr_t)plain_function,
		       *(const volatile uint8_t *)(uintptr_t)guarded_site, semaphore);
		CHECK(!fflush(stdout));
	}
}

/* Takes turns at an event, a mark and the hit of a probe. */
static void framed(char **args)
{
	for (uint64_t n = 1; n <= number(args[0]); n++) {
		weft_trace(workload, inside, (uint32_t)n);
		mark((int)n);
		plain_function();
	}
}

static void *rest(void *unused)
{
	pause();
	return NULL;
}

/* Says when it has that many more threads, and ends with its standard input. */
static void threads(char **args)
{
	pthread_attr_t small;
	pthread_t thread;

	CHECK(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 128 << 10));
	for (uint64_t n = 0; n < number(args[0]); n++)
		CHECK(!pthread_create(&thread, &small, rest, NULL));
	CHECK(puts("ready") >= 0 && !fflush(stdout) && getchar() == EOF);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "mixed", mixed, 1 },
		{ "packets", packets, 0 },
		{ "marks", marks, 2 },
		{ "strings", strings, 0 },
		{ "probed", probed, 1 },
		{ "obey", obey, 0 },
		{ "namespaces", namespaces, 0 },
		{ "threads", threads, 1 },
		{ "hold", hold, 1 },
		{ "print", print, 1 },
		{ "flow", flow, 3 },
		{ "inspect", inspect, 0 },
		{ "framed", framed, 1 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
