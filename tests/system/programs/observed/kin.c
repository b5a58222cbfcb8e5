// SPDX-License-Identifier: MIT
/*
 * Usage: kin all|headless|hang|slow|exec|zombie|enabled|master NUMBER
 * A process to attach to. It makes the file ready.NUMBER, and waits for the file "go". Each member
 * of its family then fires an event with its role, and calls getpgid() with MARK + NUMBER.
 */
#include <pthread.h>
#include <sys/stat.h>

#include <weft/weft.h>

#include "tests/system/programs/testing.h"

#define MARK 5000000

WEFT_EVENT(kin, member, (string, role), (u64, family));
WEFT_SPAN(kin, job, (u64, family));

static const char *program, *family;

/* Gives up after two minutes, so that a test that has failed leaves nothing behind. */
static void await(const char *name)
{
	for (int i = 0; access(name, F_OK); i++) {
		CHECK(i < 60000);
		usleep(2000);
	}
}

static void announce(const char *stem)
{
	char name[64];

	snprintf(name, sizeof(name), "%s.%s", stem, family);
	CHECK(!mknod(name, S_IFREG | 0666, 0));
}

static void show(const char *role)
{
	weft_trace(kin, member, role, number(family));
	getpgid((pid_t)(MARK + number(family)));
}

static void *thread_run(void *role)
{
	await("go");
	show(role);
	return NULL;
}

static pid_t child_start(char *role)
{
	pid_t pid = fork();

	CHECK(pid >= 0);
	if (!pid)
		_exit(thread_run(role) != NULL);
	return pid;
}

/* It fires its event only once the whole family is gone, and the test has made the file "last". */
static void orphan_start(void)
{
	pid_t pid = fork();

	if (!pid && !fork()) {
		setsid();
		await("last");
		show("orphan");
		announce("orphan");
	}
	if (!pid)
		_exit(0);
	CHECK(waitpid(pid, NULL, 0) == pid);
}

static void all(char **args)
{
	pid_t old_child = child_start((char[]){ "old-child" });
	pthread_t threads[2];
	char command[4200];

	CHECK(!pthread_create(&threads[0], NULL, thread_run, (char[]){ "old-thread" }));
	announce("ready");
	thread_run((char[]){ "main" });
	CHECK(!pthread_create(&threads[1], NULL, thread_run, (char[]){ "new-thread" }));
	CHECK(!pthread_join(threads[0], NULL) && !pthread_join(threads[1], NULL));
	CHECK(waitpid(old_child, NULL, 0) > 0);
	CHECK(waitpid(child_start((char[]){ "new-child" }), NULL, 0) > 0);
	/* The shell stays, so the program is a grandchild. */
	snprintf(command, sizeof(command), "'%s' exec %s; true", program, family);
	/* NOLINTNEXTLINE(cert-env33-c): the test names the program. */
	CHECK(!system(command));
	orphan_start();
	announce("done");
}

static void executed(char **args)
{
	show("program");
}

static void headless(char **args)
{
	static char role[] = "survivor";
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, thread_run, role));
	announce("ready");
	pthread_exit(NULL);
}

static void hang(char **args)
{
	announce("ready");
	await("go");
	weft_scope(kin, job, number(family));
	announce("done");
	await("last");
}

static void slow(char **args)
{
	announce("ready");
	await("go");
	{
		weft_scope(kin, job, number(family));
		usleep(50000);
	}
	await("last");
}

static void zombie(char **args)
{
	pid_t pid = fork();

	if (!pid)
		_exit(0);
	CHECK(!waitid(P_PID, (id_t)pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT));
	announce("ready");
	await("go");
}

/* A server that has gone into the background. Of its three generations, only the last has events.
 */
static void master(char **args)
{
	FILE *file;

	if (fork())
		return;
	file = fopen("pid", "w");
	CHECK(file && fprintf(file, "%d\n", getpid()) > 0 && !fclose(file));
	announce("ready");
	await("go");
	CHECK(waitpid(child_start((char[]){ "worker" }), NULL, 0) > 0);
	orphan_start();
}

static void enabled(char **args)
{
	exit(!weft_enabled(kin, member));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "all", all, 1 },	   { "exec", executed, 1 }, { "headless", headless, 1 },
		{ "hang", hang, 1 },	   { "slow", slow, 1 },	    { "zombie", zombie, 1 },
		{ "enabled", enabled, 1 }, { "master", master, 1 },
	};

	program = argv[0];
	family = argv[argc - 1];
	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
