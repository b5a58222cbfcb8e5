// SPDX-License-Identifier: MIT
/*
 * Usage: unshare --mount --pid --fork --mount-proc campaign FIRST-SEED ROUNDS [SABOTAGE]
 *
 * In each round a new root daemon records the writers of up to six users through a random row of
 * faults, and then what it has left is judged. A seed fixes the row, though not how its steps fall
 * against the daemon's threads. All is in a tmpfs on ./round, which a failure copies to ./failed.
 *
 * In a guest, three rounds in four load /weft.ko, which then has the arenas. Half of the rounds
 * there also record a system call that the writers make with each event.
 *
 * SABOTAGE is a shell command that stands in for the faults, to show that the verdict can fail.
 * If it names the gaps, the round is given one.
 */
#include <fcntl.h>
#include <libgen.h>
#include <net/if.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "round.h"

struct round round_now;
char writer_path[PATH_MAX];
int writer_fd;
bool in_guest;

static struct {
	const char *what;
	uint64_t count;
} tallies[48];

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
	dup2(R->board_fd, STDIN_FILENO);
	dup2(fileno(R->log), STDERR_FILENO);
	dup2(output ? open(output, O_WRONLY | O_CREAT | O_TRUNC, 0600) : STDERR_FILENO,
	     STDOUT_FILENO);
	execvp(argv[0], argv);
	err(127, "%s", argv[0]);
}

bool command_run(const char *format, ...)
{
	char words[PATH_MAX];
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
	command_run(in_guest ? "ps -T" : "ps -eLo pid,tid,uid,stat,wchan:20,args");
	round_fail("it hangs");
}

static void *file_map(const char *path, size_t size_bytes, int *fd)
{
	void *memory;

	*fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	CHECK(!ftruncate(*fd, (off_t)size_bytes));
	memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	CHECK(memory != MAP_FAILED);
	return memory;
}

static void kernel_channel_add(void)
{
	R->bystander = command_start(NULL, "sleep 1000");
	R->may_have_gaps |= !R->has_module;
	if (!command_run("weft enable-channel -k --subbuf-size=%s k", below(2) ? "16k" : "1M") ||
	    !command_run("weft enable-event -k -c k --syscall getpriority") ||
	    !command_run("weft track -k --pid=%d,%d", getpid(), R->bystander))
		round_fail("the kernel cannot be recorded");
	for (int i = 0; i < NR_SESSION_WRITERS; i++) {
		if (R->pids[i] && !command_run("weft track -k --pid=%d", R->pids[i]))
			round_fail("a writer cannot be tracked");
		WRITE_ONCE(R->writers[i].makes_calls, 1);
	}
	tally("rounds with kernel events", 1);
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
	const char *output = "-o disk/trace";

	/* A guest has no relay. */
	R->kind = calm ? KIND_PLAIN : below(in_guest ? KIND_RELAYED : NR_KINDS);
	if (R->kind == KIND_RELAYED) {
		output = "--set-url net://127.0.0.1";
		relay_start();
	}
	choice = calm ? 0 : R->kind == KIND_SNAPSHOTS ? choice % 2 : choice;
	R->tracks = !calm && !below(4);
	R->lossless = channels[choice].lossless;
	/* A guest has no zstd for the judge. */
	R->compresses = !calm && !in_guest && R->kind != KIND_RELAYED && !below(3);
	tally("rounds with compression", R->compresses);
	if (!command_run("weft create s %s%s%s", output,
			 R->kind == KIND_SNAPSHOTS ? " --snapshot" : "",
			 R->compresses ? " --compress" : "") ||
	    !command_run("weft enable-channel -u --buffers-pid %s c", channels[choice].flags) ||
	    !command_run("weft enable-event -u -c c sequence:*") ||
	    (R->kind == KIND_ROTATING && schedule < 2 &&
	     !command_run("weft enable-rotation %s", schedule ? "--size=128k" : "--timer=50ms")) ||
	    (R->tracks && !command_run("weft track -u --vuid=0,60001,60002,60003,60004,60005")))
		round_fail("the session cannot be made");
	if (in_guest && R->kind != KIND_SNAPSHOTS && below(2))
		kernel_channel_add();
	if (!command_run("weft start"))
		round_fail("the session does not start");
	if (R->kind != KIND_SNAPSHOTS || schedule)
		return;
	R->triggered_ns = weft_now_ns();
	if (!command_run(
		    "weft add-trigger --name t --condition event-rule-matches --name sequence:text --action snapshot-session s --name storm"))
		round_fail("the trigger is refused");
	tally("storms of a trigger", 1);
}

static void session_end(void)
{
	const char *last = R->kind == KIND_SNAPSHOTS ? "weft snapshot record --name=last --json" :
						       "weft status --json";

	/* Their status tells of a write that failed at any time. */
	if ((!command_run("weft stop s") && !R->disk_was_full) ||
	    wait_for(command_start("reply", last)) ||
	    (R->triggered_ns && !command_run("weft remove-trigger t")) ||
	    wait_for(command_start("status", "weft status --json")) ||
	    (!command_run("weft destroy s") && !R->disk_was_full))
		round_fail("the session does not end well");
}

/* A daemon ends by our kill or in good order, and so does a writer unless its arena is ruined. */
static void processes_end(void)
{
	int status;
	pid_t pid;

	for (int i = 0; i < NR_SESSION_WRITERS; i++) {
		if (!R->pids[i])
			continue;
		CHECK(waitpid(R->pids[i], &status, 0) > 0);
		if (status != SIGKILL && !user_is_ruined(writer_user(i)))
			round_fail("writer %d ended with status %#x", i, status);
	}
	daemon_leaks_check(daemon_pid());
	kill(daemon_pid(), SIGTERM);
	if (R->relay)
		kill(R->relay, SIGKILL);
	if (R->bystander)
		kill(R->bystander, SIGKILL);
	while ((pid = wait(&status)) > 0) {
		/* One that was started while its predecessor was dying gives up. */
		if (status && status != SIGKILL && (!WIFEXITED(status) || has_served(pid)))
			round_fail("the daemon %d ended with status %#x", pid, status);
	}
}

static void round_run(uint64_t seed, const char *sabotage)
{
	int wire_fd;

	alarm(TIMEOUT_S);
	CHECK(!mount("tmpfs", "round", "tmpfs", 0, NULL) && !chdir("round") &&
	      !mkdir("disk", 0700) && !mount("tmpfs", "disk", "tmpfs", 0, "size=24m") &&
	      !mount("tmpfs", SHM, "tmpfs", 0, "size=1g") && !mkdir(RUNDIR, 0) &&
	      !chmod(RUNDIR, 01777));
	round_now = (struct round){ .seed = seed, .random = mix(seed), .log = fopen("log", "ae") };
	R->writers = file_map("board", NR_WRITERS * sizeof(*R->writers), &R->board_fd);
	R->wire = file_map("wire", sizeof(*R->wire), &wire_fd);
	R->victim = below(3) ? -1 : (int)below(NR_FIRST_USERS);

	R->has_module = in_guest && below(4);
	if (in_guest) {
		tally("rounds on the module", R->has_module);
		module_load();
	}
	writers_start();
	session_start(sabotage);
	for (uint32_t count = 4 + below(14); count; count--) {
		if (sabotage)
			writers_grant();
		else
			fault_inject();
	}
	if (sabotage && strstr(sabotage, "gaps"))
		arena_lose();
	faults_end();
	session_end();
	processes_end();
	/* NOLINTNEXTLINE(cert-env33-c) */
	CHECK(!sabotage || !system(sabotage));
	session_check();
	file_leaks_check();
	tally("rounds", 1);
	tally("daemons killed at a call", R->wire->nr_trips);

	munmap(R->writers, NR_WRITERS * sizeof(*R->writers));
	munmap(R->wire, sizeof(*R->wire));
	close(R->board_fd);
	close(wire_fd);
	fclose(R->log);
	CHECK(!chdir("..") && !umount2("round", MNT_DETACH) && !umount2(SHM, MNT_DETACH));
}

/* The relay then has its usual ports to itself. */
static void network_isolate(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd;

	CHECK(!unshare(CLONE_NEWNET));
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	CHECK(!ioctl(fd, SIOCSIFFLAGS, &request) && !close(fd));
}

int main(int argc, char **argv)
{
	const char *folder = dirname(realpath(argv[0], NULL));
	char *here = get_current_dir_name(), path[PATH_MAX];

	/*
	 * As the first process it inherits every daemon, and takes all with it when it ends. A
	 * guest does without a pid namespace, in which tracefs could not track a process.
	 */
	in_guest = getenv("WEFT_GUEST") && !prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (argc < 3 || argc > 4 || (getpid() != 1 && !in_guest))
		errx(2,
		     "usage: unshare --mount --pid --fork --mount-proc campaign FIRST-SEED ROUNDS");
	CHECK(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	mkdir("round", 0700);
	signal(SIGALRM, on_alarm);
	network_isolate();
	snprintf(writer_path, sizeof(writer_path), "%s/writer", folder);
	writer_fd = open(writer_path, O_RDONLY | O_CLOEXEC);
	snprintf(path, sizeof(path), "%s/tripwire.so", folder);
	setenv("LD_PRELOAD", path, 1);
	snprintf(path, sizeof(path), "%s/round/wire", here);
	setenv("WEFT_TRIPWIRE", path, 1);
	setenv("LTTNG_HOME", here, 1);
	setenv("WEFT_RUNDIR", RUNDIR, 1);

	for (uint64_t i = 0; i < number(argv[2]); i++)
		round_run(number(argv[1]) + i, argv[3]);
	for (size_t i = 0; i < ARRAY_SIZE(tallies) && tallies[i].what; i++)
		printf("%9" PRIu64 " %s\n", tallies[i].count, tallies[i].what);
	return 0;
}
