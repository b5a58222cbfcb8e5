// SPDX-License-Identifier: MIT
/* The faults. Each falls in a burst of events. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <uapi/arena.h>

#include "round.h"

bool has_served(pid_t pid)
{
	for (unsigned int i = 0; i < R->nr_daemons; i++) {
		if (R->daemons[i] == pid)
			return true;
	}
	return false;
}

/* No daemon is reaped before the round ends, so its pid is not another's. */
pid_t daemon_pid(void)
{
	char text[16] = "";
	int fd = open(RUNDIR "/weft-1-0.pid", O_RDONLY);

	if (read(fd, text, sizeof(text) - 1) < 0)
		round_fail("the daemon has no pid file");
	close(fd);
	/* One was killed as it replaced its predecessor's number. */
	if (strtol(text, NULL, 10) <= 1)
		return R->daemons[R->nr_daemons - 1];
	CHECK(R->nr_daemons < ARRAY_SIZE(R->daemons));
	return R->daemons[R->nr_daemons++] = (pid_t)strtol(text, NULL, 10);
}

void process_await(pid_t pid, int states)
{
	siginfo_t info;

	waitid(P_PID, (id_t)pid, &info, states | WNOWAIT);
}

bool process_is(pid_t pid, int states)
{
	siginfo_t info = { 0 };

	return !waitid(P_PID, (id_t)pid, &info, states | WNOHANG | WNOWAIT) && info.si_pid;
}

/* Returns whether the wire has tripped since the last call. */
static bool trips_settle(void)
{
	uint32_t nr_trips = load_acquire(&R->wire->nr_trips);

	if (nr_trips == R->nr_trips_seen)
		return false;
	R->nr_trips_seen = nr_trips;
	note("the wire has killed daemon %d", R->wire->victim);
	process_await(R->wire->victim, WEXITED);
	return true;
}

static const char *chore(void)
{
	static const char *const chores[] = {
		[KIND_PLAIN] = "weft regenerate metadata",
		[KIND_ROTATING] = "weft rotate",
		[KIND_SNAPSHOTS] = "weft snapshot record",
		[KIND_RELAYED] = "weft status",
	};

	return chores[R->kind];
}

/* It also starts the next daemon, if one is needed. */
static void chore_run(void)
{
	trips_settle();
	if (!command_run("%s", chore()) && !trips_settle() && !R->disk_is_full)
		round_fail("a command failed for no cause");
}

static void wire_set(uint32_t most_calls)
{
	uint32_t trip = below(TRIP_BEFORE_RENAME + 1), count = 1 + below(most_calls);

	note("the wire is set: trip %u at call %u", trip, count);
	WRITE_ONCE(R->wire->trip, trip);
	store_release(&R->wire->countdown, (int32_t)count);
}

static void daemon_trip(void)
{
	wire_set(12);
}

static void daemon_trip_in_chore(void)
{
	wire_set(60);
	chore_run();
}

/* Half of the time while a command is under way. Returns that command's pid, or 0. */
static pid_t daemon_signal(pid_t pid, int signal_number)
{
	pid_t command = below(2) ? command_start(NULL, chore()) : 0;

	usleep(below(command ? 6000 : 500));
	note("daemon %d gets signal %d", pid, signal_number);
	kill(pid, signal_number);
	process_await(pid, WEXITED | (signal_number == SIGSTOP ? WSTOPPED : 0));
	return command;
}

static void copy_recover(bool copied)
{
	char name[32];

	snprintf(name, sizeof(name), "copy-%u", R->nr_copies++);
	if (!copied)
		return;
	CHECK(!rename("copy", name));
	if (!command_run("weft recover %s", name) && R->kind == KIND_PLAIN)
		round_fail("%s cannot be recovered", name);
	folder_check(name);
	tally("copies recovered", 1);
}

static void daemon_stop(void)
{
	pid_t pid = daemon_pid(), command = daemon_signal(pid, SIGSTOP);
	/* If that daemon was dead, the command has started another, which writes during a copy. */
	bool copied =
		below(2) && R->kind != KIND_RELAYED && (!command || process_is(pid, WSTOPPED));

	writers_grant();
	copied = copied && command_run("cp -r disk/trace copy");
	usleep(below(2000));
	kill(pid, SIGCONT);
	if (command)
		wait_for(command);
	copy_recover(copied);
	command_run("rm -rf copy");
}

/* Earlier faults may have removed every arena file, or loaded the module again. */
static bool arenas_are_gone(void)
{
	glob_t paths;
	bool has_file = !glob(RUNDIR "/*.arena", 0, NULL, &paths);

	globfree(&paths);
	return R->may_have_gaps && !has_file && command_run("grep -q is\\sno\\sarena log");
}

static void daemon_kill(void)
{
	pid_t command = daemon_signal(daemon_pid(), SIGKILL);
	char name[32];

	if (command)
		wait_for(command);
	if (below(3) || R->ruined)
		return;
	snprintf(name, sizeof(name), "copy-%u", R->nr_copies++);
	if (!command_run("weft recover -o %s", name)) {
		if (!arenas_are_gone())
			round_fail("the arenas cannot be recovered");
		return;
	}
	folder_check(name);
	tally("instances recovered", 1);
}

static void disk_toggle(void)
{
	int fd = open("disk/filler", O_WRONLY | O_CREAT | O_TRUNC, 0600);
	uint32_t nr_left = below(8);
	struct statvfs disk;

	R->disk_is_full = !R->disk_is_full;
	R->disk_was_full = true;
	R->lossless &= R->kind == KIND_SNAPSHOTS || R->kind == KIND_RELAYED;
	note("the disk is %s", R->disk_is_full ? "full" : "free");
	/* By halves, since the daemon takes some of the room meanwhile. */
	while (R->disk_is_full && !fstatvfs(fd, &disk) && disk.f_bavail > nr_left) {
		off_t size_bytes = (off_t)((disk.f_bavail - nr_left + 1) / 2 * disk.f_frsize);

		CHECK(!fallocate(fd, 0, lseek(fd, 0, SEEK_END), size_bytes) || errno == ENOSPC);
	}
	close(fd);
}

static int victim_open(void)
{
	char path[64];

	if (R->victim < 0 || R->has_module)
		return -1;
	R->ruined = true;
	snprintf(path, sizeof(path), RUNDIR "/weft-1-%u-0.arena", user_uid(R->victim));
	return open(path, O_RDWR);
}

/* Mostly at the start of a stretch that holds data, where the words that steer the rest lie. */
static void arena_scribble(void)
{
	static const uint32_t reaches[] = { 512, 4096, 8192, 1 << 20 };
	int fd = victim_open();
	uint64_t random = below(UINT32_MAX);
	off_t start = 0, end;

	for (; fd >= 0 && (start = lseek(fd, start, SEEK_DATA)) >= 0; start = end) {
		end = lseek(fd, start, SEEK_HOLE);
		for (int i = (random = mix(random + 1)) % 2 ? 32 : 0; i && end > start; i--) {
			uint64_t reach = MIN((uint64_t)(end - start), reaches[i % 4]);
			uint32_t value;

			random = mix(random + 1);
			value = (uint32_t)(random >> 32) >> random % 31;
			CHECK(pwrite(fd, &value, 4, start + (off_t)(mix(random) % reach & ~3U)) ==
			      4);
		}
	}
	if (fd >= 0)
		note("the arena of user %d is scribbled on", R->victim);
	tally("arenas scribbled on", fd >= 0);
	close(fd);
}

static void arena_truncate(void)
{
	off_t zone = (off_t)WEFT_ZONE_OFFSET(R->victim ? WEFT_SIDE_SYSTEM : WEFT_SIDE_OWNER);
	const off_t sizes[] = { 0, WEFT_STATE_OFFSET, WEFT_BASE_BYTES, zone + (1 << 20) };
	off_t size_bytes = sizes[below(ARRAY_SIZE(sizes))];
	int fd = victim_open();

	size_bytes += below(2) ? below(40000) : 0;
	if (fd >= 0)
		note("the arena of user %d is cut to %lld bytes", R->victim, (long long)size_bytes);
	CHECK(fd < 0 || !ftruncate(fd, size_bytes));
	tally("arenas truncated", fd >= 0);
	close(fd);
}

void daemon_revive(void)
{
	store_release(&R->wire->countdown, 0);
	/* A daemon may be past the wire already, and not yet dead. */
	do
		trips_settle();
	while (!command_run("weft status s") && trips_settle());
}

void fault_inject(void)
{
	static const struct {
		void (*inject)(void);
		bool (*try)(void);
		const char *name;
	} faults[] = {
		{ writer_kill, NULL, "kills of a writer" },
		{ writer_stop, NULL, "stops of a writer" },
		{ writers_resume, NULL, NULL },
		{ chore_run, NULL, NULL },
		{ chore_run, NULL, NULL },
		{ daemon_trip, NULL, NULL },
		{ daemon_trip_in_chore, NULL, NULL },
		{ daemon_trip_in_chore, NULL, NULL },
		{ daemon_kill, NULL, "kills of a daemon at a random time" },
		{ daemon_stop, NULL, "stops of a daemon" },
		{ disk_toggle, NULL, "disks filled or freed" },
		{ arena_scribble, NULL, NULL },
		{ arena_truncate, NULL, NULL },
		{ NULL, files_remove, "removals of all files in the run folder" },
		{ NULL, arena_remove, "removals of an arena" },
		{ NULL, arena_lose, "losses of an arena with its daemon and programs" },
		{ NULL, module_reload, "reloads of the module" },
		{ NULL, accounts_arrive, "arrivals of new programs and accounts" },
		{ NULL, accounts_arrive, "arrivals of new programs and accounts" },
		{ NULL, registry_fill, "floods of a registry" },
		{ NULL, tracker_change, "changes of a tracker" },
		{ NULL, tracker_change, "changes of a tracker" },
		{ NULL, recording_kill, "kills of a \"weft record\" or its daemon" },
		{ NULL, relay_disturb, "stops and kills of a relay" },
		{ NULL, relay_disturb, "stops and kills of a relay" },
	};
	uint32_t choice;

	daemon_pid();
	writers_grant();
	do
		choice = below(ARRAY_SIZE(faults));
	while (faults[choice].try && !faults[choice].try());
	if (faults[choice].inject)
		faults[choice].inject();
	if (faults[choice].name)
		tally(faults[choice].name, 1);
	usleep(below(1500));
}

void faults_end(void)
{
	if (R->disk_is_full && (R->kind == KIND_SNAPSHOTS || below(2)))
		disk_toggle();
	tally("sessions ended on a full disk", R->disk_is_full);
	if (R->relay)
		kill(R->relay, SIGCONT);
	daemon_revive();
	writers_end();
}
