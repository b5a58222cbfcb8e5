// SPDX-License-Identifier: MIT
/*
 * Usage: unshare --mount --pid --fork --mount-proc campaign FIRST-SEED ROUNDS [SABOTAGE]
 *
 * In each round a new root daemon records the writers of three users through a random row of
 * faults, and then what it has left is judged. A seed fixes the row, though not how its steps fall
 * against the daemon's threads. All is in a tmpfs on ./round, which a failure copies to ./failed.
 *
 * SABOTAGE is a shell command that stands in for the faults, to show that the verdict can fail.
 */
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "round.h"

struct round round_now;

static struct {
	const char *what;
	uint64_t count;
} tallies[32];

void tally(const char *what, uint64_t count)
{
	size_t i = 0;

	while (tallies[i].what && strcmp(tallies[i].what, what) != 0)
		CHECK(++i < ARRAY_SIZE(tallies));
	tallies[i].what = what;
	tallies[i].count += count;
}

void note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(R->log, format, args);
	va_end(args);
	fputc('\n', R->log);
	fflush(R->log);
}

pid_t command_start(const char *output, const char *words)
{
	char *argv[32], **arg = argv, *rest;
	pid_t pid;

	note("$ %s", words);
	pid = fork_flushed();
	if (pid)
		return pid;
	for (rest = strdup(words); (*arg = strsep(&rest, " ")); arg++)
		CHECK(arg + 1 < argv + ARRAY_SIZE(argv));
	CHECK(argv[0]);
	dup2(fileno(R->log), STDERR_FILENO);
	dup2(output ? open(output, O_WRONLY | O_CREAT | O_TRUNC, 0600) : STDERR_FILENO,
	     STDOUT_FILENO);
	execvp(argv[0], argv);
	err(127, "%s", argv[0]);
}

bool command_run(const char *format, ...)
{
	char words[512];
	va_list args;

	va_start(args, format);
	vsnprintf(words, sizeof(words), format, args);
	va_end(args);
	return wait_for(command_start(NULL, words)) == 0;
}

void round_fail(const char *format, ...)
{
	FILE *log = fopen("log", "re");
	va_list args;

	for (int c; log && (c = fgetc(log)) != EOF;)
		fputc(c, stderr);
	command_run("rm -rf ../failed");
	command_run("cp -a . ../failed");
	command_run("cp -a " RUNDIR " ../failed/run");
	fprintf(stderr, "The round of seed %" PRIu64 " failed: ", R->seed);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	exit(1);
}

static void on_alarm(int signal_number)
{
	command_run("ps -eLo pid,tid,uid,stat,wchan:20,args");
	round_fail("it hangs");
}

static void *file_map(const char *path, int *fd)
{
	void *memory;

	*fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	CHECK(!ftruncate(*fd, 4096));
	memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	CHECK(memory != MAP_FAILED);
	return memory;
}

static void session_start(bool calm)
{
	static const struct {
		const char *flags;
		bool lossless;
	} channels[] = {
		{ "--subbuf-size=256k", true },
		{ "--subbuf-size=4k", false },
		{ "--subbuf-size=4k --overwrite", false },
		{ "--subbuf-size=4k --blocking-timeout=inf", true },
		{ "--subbuf-size=16k --blocking-timeout=inf --tracefile-size=8k", true },
		{ "--subbuf-size=256k --switch-timer=2ms", true },
		{ "--subbuf-size=8k --blocking-timeout=1ms", false },
	};
	uint32_t choice = below(ARRAY_SIZE(channels)), schedule = below(4);

	R->kind = calm ? KIND_PLAIN : below(NR_KINDS);
	choice = calm ? 0 : R->kind == KIND_SNAPSHOTS ? choice % 2 : choice;
	R->lossless = channels[choice].lossless;
	if (!command_run("weft create s -o disk/trace%s",
			 R->kind == KIND_SNAPSHOTS ? " --snapshot" : "") ||
	    !command_run("weft enable-channel -u --buffers-pid %s c", channels[choice].flags) ||
	    !command_run("weft enable-event -u -c c sequence:*") ||
	    (R->kind == KIND_ROTATING && schedule < 2 &&
	     !command_run("weft enable-rotation %s", schedule ? "--size=128k" : "--timer=50ms")) ||
	    !command_run("weft start"))
		round_fail("the session does not start");
}

static void session_end(void)
{
	const char *last = R->kind == KIND_SNAPSHOTS ? "weft snapshot record --name=last --json" :
						       "weft status --json";

	/* Their status tells of a write that failed at any time. */
	if ((!command_run("weft stop s") && !R->disk_was_full) ||
	    wait_for(command_start("reply", last)) ||
	    (!command_run("weft destroy s") && !R->disk_was_full))
		round_fail("the session does not end well");
}

/* A daemon ends by our kill or in good order, and so does a writer unless its arena is ruined. */
static void processes_end(void)
{
	int status;
	pid_t pid;

	for (int i = 0; i < NR_WRITERS; i++) {
		kill(R->pids[i], SIGKILL);
		CHECK(waitpid(R->pids[i], &status, 0) > 0);
		if (status != SIGKILL && !user_is_ruined(i % NR_USERS))
			round_fail("writer %d ended with status %#x", i, status);
	}
	kill(daemon_pid(), SIGTERM);
	while ((pid = wait(&status)) > 0) {
		/* One that was started while its predecessor was dying gives up. */
		if (status && status != SIGKILL && (status != W_EXITCODE(1, 0) || has_served(pid)))
			round_fail("the daemon %d ended with status %#x", pid, status);
	}
}

static void round_run(uint64_t seed, int writer_fd, const char *sabotage)
{
	int board_fd, wire_fd;

	alarm(TIMEOUT_S);
	CHECK(!mount("tmpfs", "round", "tmpfs", 0, NULL) && !chdir("round") &&
	      !mkdir("disk", 0700) && !mount("tmpfs", "disk", "tmpfs", 0, "size=24m") &&
	      !mount("tmpfs", SHM, "tmpfs", 0, "size=256m") && !mkdir(RUNDIR, 0) &&
	      !chmod(RUNDIR, 01777));
	round_now = (struct round){ .seed = seed, .random = mix(seed), .log = fopen("log", "ae") };
	R->writers = file_map("board", &board_fd);
	R->wire = file_map("wire", &wire_fd);
	R->victim = below(3) ? -1 : (int)below(NR_USERS);

	writers_start(writer_fd, board_fd);
	session_start(sabotage);
	for (uint32_t count = 4 + below(10); count; count--) {
		if (sabotage)
			writers_grant();
		else
			fault_inject();
	}
	faults_end();
	session_end();
	processes_end();
	/* NOLINTNEXTLINE(cert-env33-c) */
	CHECK(!sabotage || !system(sabotage));
	session_check();
	tally("rounds", 1);
	tally("daemons killed at a call", R->wire->nr_trips);

	munmap(R->writers, 4096);
	munmap(R->wire, 4096);
	close(board_fd);
	close(wire_fd);
	fclose(R->log);
	CHECK(!chdir("..") && !umount2("round", MNT_DETACH) && !umount2(SHM, MNT_DETACH));
}

int main(int argc, char **argv)
{
	const char *folder = dirname(realpath(argv[0], NULL));
	char *here = get_current_dir_name(), path[PATH_MAX];
	int writer_fd;

	/* As the first process it inherits every daemon, and takes all with it when it ends. */
	if (argc < 3 || argc > 4 || getpid() != 1)
		errx(2,
		     "usage: unshare --mount --pid --fork --mount-proc campaign FIRST-SEED ROUNDS");
	CHECK(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	mkdir("round", 0700);
	signal(SIGALRM, on_alarm);
	snprintf(path, sizeof(path), "%s/writer", folder);
	writer_fd = open(path, O_RDONLY | O_CLOEXEC);
	snprintf(path, sizeof(path), "%s/tripwire.so", folder);
	setenv("LD_PRELOAD", path, 1);
	snprintf(path, sizeof(path), "%s/round/wire", here);
	setenv("WEFT_TRIPWIRE", path, 1);
	setenv("LTTNG_HOME", here, 1);
	setenv("WEFT_RUNDIR", RUNDIR, 1);

	for (uint64_t i = 0; i < number(argv[2]); i++)
		round_run(number(argv[1]) + i, writer_fd, argv[3]);
	for (size_t i = 0; i < ARRAY_SIZE(tallies) && tallies[i].what; i++)
		printf("%9" PRIu64 " %s\n", tallies[i].count, tallies[i].what);
	return 0;
}
