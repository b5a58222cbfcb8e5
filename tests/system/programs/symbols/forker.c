// SPDX-License-Identifier: MIT
/*
 * forker HOLDER FORK STEP...: forks while another thread has the loader's lock, and has the child
 * take the steps. Link it with -rdynamic, so that libc's own calls reach the functions here.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_SECONDS 20

void __libc_free(void *block);

static sem_t is_held, is_forked;
static __thread bool stops_in_strcmp, stops_in_pread;
static __thread void *stops_in_free;
static void *plugin;

static void check(bool holds)
{
	if (!holds)
		_exit(2);
}

static void hold(void)
{
	sem_post(&is_held);
	sem_wait(&is_forked);
}

static void plugin_call(const char *name)
{
	check(((int (*)(void))dlsym(plugin, name))() == 7);
}

static int binary_hold(struct dl_phdr_info *info, size_t info_bytes, void *unused)
{
	hold();
	return 1;
}

static int binary_allocate(struct dl_phdr_info *info, size_t info_bytes, void *unused)
{
	plugin_call("allocate");
	return 1;
}

/* From now on, this system call kills the process. */
static void call_forbid(unsigned int number)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	check(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	      !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, steps }));
}

/* A helper compares this name while it has the lock. The loader has a strcmp() of its own. */
int strcmp(const char *left, const char *right)
{
	if (stops_in_strcmp && !strncmp(right, "_Znw", 4)) {
		stops_in_strcmp = false;
		hold();
	}
	for (; *left && *left == *right; left++)
		right++;
	return (unsigned char)*left - (unsigned char)*right;
}

/* libweft reads a new library's file with this. */
ssize_t pread64(int fd, void *buffer, size_t size_bytes, off64_t offset)
{
	if (stops_in_pread) {
		stops_in_pread = false;
		hold();
	}
	return ((__typeof__(&pread64))dlsym(RTLD_NEXT, "pread64"))(fd, buffer, size_bytes, offset);
}

#ifdef WITH_FREE
/* The loader frees a library's name while it has the lock, and after it has unlisted it. */
void free(void *block)
{
	if (block && block == stops_in_free) {
		stops_in_free = NULL;
		hold();
	}
	__libc_free(block);
}
#endif

/* Leaves the library as dlclose() has it for a moment: unmapped, and still listed. */
static void library_unmap(const struct link_map *map, bool is_reused)
{
	size_t size_bytes = (uintptr_t)map->l_ld + 1 - map->l_addr;

	check(!munmap((void *)map->l_addr, size_bytes));
	if (is_reused)
		memset(mmap((void *)map->l_addr, size_bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
		       0x55, size_bytes);
}

static void *holder_run(void *how)
{
	struct link_map *other = dlopen("./other.so", RTLD_NOW);

	if (!strcmp(how, "helper")) {
		stops_in_strcmp = true;
		plugin_call("allocate");
		/* With no helper, nothing has taken the lock. */
		if (stops_in_strcmp)
			hold();
	} else if (!strcmp(how, "dlclose")) {
		stops_in_free = other->l_name;
		dlclose(other);
	} else if (!strcmp(how, "libweft")) {
		stops_in_pread = true;
		check(dlopen("./twin.so", RTLD_NOW));
		if (stops_in_pread)
			hold();
	} else if (!strcmp(how, "nobody")) {
		hold();
	} else {
		dl_iterate_phdr(binary_hold, NULL);
	}
	return NULL;
}

static void *step_take(void *step)
{
	if (!strcmp(step, "reopen"))
		check(!dlclose(dlopen("./plugin.so", RTLD_NOW)) &&
		      !dlclose(dlopen(NULL, RTLD_NOW)));
	else if (!strcmp(step, "load"))
		check(!dlclose(dlopen("./late.so", RTLD_NOW)));
	else if (!strcmp(step, "load-events"))
		check(dlopen("./triplet.so", RTLD_NOW));
	else if (!strcmp(step, "no-getpid"))
		call_forbid(SYS_getpid);
	else if (!strcmp(step, "nested"))
		dl_iterate_phdr(binary_allocate, NULL);
	else
		plugin_call(step);
	return NULL;
}

/* Only the child returns. */
static void child_become(const char *how)
{
	pid_t pid = strcmp(how, "raw") ? fork() : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	int status;

	if (pid) {
		sem_post(&is_forked);
		_exit(wait(&status) < 0 || status);
	}
	alarm(PATIENCE_SECONDS);
}

int main(int argc, char **argv)
{
	struct link_map *doomed = dlopen("./doomed.so", RTLD_NOW);
	pthread_t thread;

	plugin = dlopen("./plugin.so", RTLD_NOW);
	check(plugin && doomed && !pthread_create(&thread, NULL, holder_run, argv[1]));
	sem_wait(&is_held);
	if (getenv("NO_TGKILL"))
		call_forbid(SYS_tgkill);
	child_become(argv[2]);
	for (char **step = argv + 3; *step; step++) {
		if (!strcmp(*step, "unmap") || !strcmp(*step, "reuse"))
			library_unmap(doomed, !strcmp(*step, "reuse"));
		else if (!strcmp(*step, "fork"))
			child_become("fork");
		else if (!strcmp(*step, "thread"))
			check(!pthread_create(&thread, NULL, step_take, *++step) &&
			      !pthread_join(thread, NULL));
		else
			step_take(*step);
	}
	_exit(0);
}
