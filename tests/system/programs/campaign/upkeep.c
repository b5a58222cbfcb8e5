// SPDX-License-Identifier: MIT
/* The faults of ordinary administration, of new users, and of the relay. */
#include <fcntl.h>
#include <glob.h>
#include <netinet/in.h>
#include <signal.h>

#include "round.h"

#define RELAY_LIVE_PORT 5344

static void paths_remove(const char *pattern)
{
	glob_t paths;

	glob(pattern, 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		command_run("rm -rf %s", paths.gl_pathv[i]);
	globfree(&paths);
}

/*
 * As logind does. The daemon is alive, since nothing is left of a session whose daemon and state
 * are both gone. A later kill loses the arenas that no program maps.
 */
bool files_remove(void)
{
	pid_t pid;

	daemon_revive();
	pid = daemon_pid();
	R->may_have_gaps = true;
	paths_remove(RUNDIR "/*");
	if (!command_run("weft status s") || daemon_pid() != pid)
		round_fail("a command does not reach the daemon whose files were removed");
	return true;
}

bool arena_remove(void)
{
	char pattern[64];

	if (R->has_module)
		return false;
	R->may_have_gaps = true;
	snprintf(pattern, sizeof(pattern), RUNDIR "/weft-1-%u-*.arena",
		 user_uid((int)below(NR_USERS)));
	paths_remove(pattern);
	return true;
}

/* It also checks that nothing is left that keeps the module in use. */
void module_load(void)
{
	if ((!access("/sys/module/weft", F_OK) && !command_run("rmmod weft")) ||
	    (R->has_module && !command_run("insmod /weft.ko")))
		round_fail("the module cannot be loaded again");
}

/* A writer that is starting has the device open, and would keep the module in use. */
static void writers_await_start(void)
{
	for (int i = 0; i < NR_SESSION_WRITERS; i++) {
		while (R->pids[i] && !R->doomed[i] && !user_is_ruined(writer_user(i)) &&
		       !load_acquire(&R->writers[i].pid))
			usleep(500);
	}
}

static void daemon_end(int signal_number)
{
	pid_t pid = daemon_pid();

	note("daemon %d gets signal %d", pid, signal_number);
	kill(pid, signal_number);
	process_await(pid, WEXITED | (signal_number == SIGSTOP ? WSTOPPED : 0));
}

/* The events that one user's writers emit last are in an arena that nothing is left to show. */
bool arena_lose(void)
{
	int user = (int)below(NR_FIRST_USERS);
	char pattern[64];

	daemon_revive();
	writers_await_start();
	daemon_end(SIGKILL);
	R->may_have_gaps = true;
	note("the writers of user %d end, and its arena goes", user);
	writers_grant();
	usleep(1000 + below(2000));
	for (int i = user; i < NR_SESSION_WRITERS; i += NR_USERS) {
		if (!R->pids[i])
			continue;
		R->doomed[i] = true;
		kill(R->pids[i], SIGKILL);
		process_await(R->pids[i], WEXITED);
	}
	snprintf(pattern, sizeof(pattern), RUNDIR "/weft-1-%u-*.arena", user_uid(user));
	paths_remove(pattern);
	if (R->has_module)
		module_load();
	return true;
}

bool module_reload(void)
{
	if (!R->has_module)
		return false;
	daemon_revive();
	writers_await_start();
	daemon_end(SIGKILL);
	R->may_have_gaps = true;
	module_load();
	return true;
}

/* The daemon is healthy, or stopped, or as the earlier faults have left it. */
bool accounts_arrive(void)
{
	bool is_healthy = !below(3), stops = !is_healthy && below(2);

	/* A program that the daemon does not find in time has its events counted, if that. */
	R->lossless &= is_healthy;
	R->may_have_gaps |= !is_healthy;
	if (is_healthy)
		daemon_revive();
	if (stops)
		daemon_end(SIGSTOP);
	for (int count = 1 + (int)below(8); count; count--) {
		int index = (int)below(NR_SESSION_WRITERS);

		if (R->pids[index])
			continue;
		note("writer %d starts", index);
		writer_grant(index, 1 + below(200));
		writer_start(index);
	}
	if (stops && below(4))
		usleep(below(5000));
	else if (stops || is_healthy)
		writers_await_start();
	kill(daemon_pid(), SIGCONT);
	return true;
}

bool registry_fill(void)
{
	int user = (int)below(NR_FIRST_USERS);

	if (below(3))
		return false;
	note("programs of user %d flood the registry", user);
	R->may_have_gaps = true;
	for (uint32_t count = 3 + below(3); count; count--) {
		if (wait_for(writer_spawn(user, "flood")) && !user_is_ruined(user))
			round_fail("a program that floods the registry fails");
	}
	return true;
}

/* The wire may kill the daemon in either command. */
bool tracker_change(void)
{
	if (R->tracks) {
		command_run("weft track -u --vuid=7");
		command_run("weft untrack -u --vuid=7");
	}
	if (R->bystander) {
		command_run("weft untrack -k --pid=%d", R->bystander);
		writers_grant();
		command_run("weft track -k --pid=%d", R->bystander);
	}
	return R->tracks || R->bystander;
}

/* "weft record" starts its daemon, and then a copy of itself that runs the command. */
static void recorder_children_find(pid_t recorder, pid_t *daemon, pid_t *copy)
{
	char path[64], text[64] = "", *at;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/children", recorder, recorder);
	fd = open(path, O_RDONLY);
	CHECK(read(fd, text, sizeof(text) - 1) > 0 && !close(fd));
	*daemon = (pid_t)strtol(text, &at, 10);
	*copy = (pid_t)strtol(at, NULL, 10);
	CHECK(*daemon > 1 && *copy > 1);
}

/* A cgroup's kill takes every process. A third of the time only the daemon is killed. */
bool recording_kill(void)
{
	int index = NR_SESSION_WRITERS + (int)R->nr_recordings;
	struct writer *writer = &R->writers[index];
	char folder[32], words[PATH_MAX + 64];
	pid_t recorder, daemon, copy;
	bool kills_all = below(3);

	if (index == NR_WRITERS)
		return false;
	daemon_revive();
	snprintf(folder, sizeof(folder), "recording-%u", R->nr_recordings++);
	snprintf(words, sizeof(words), "weft record -o %s%s%s -- %s %d", folder,
		 below(2) ? "" : " --buffer-size=16k", R->compresses ? " --compress" : "",
		 writer_path, index);
	writer_grant(index, below(1000));
	recorder = command_start(NULL, words);
	while (!load_acquire(&writer->pid))
		usleep(500);
	recorder_children_find(recorder, &daemon, &copy);
	writer_grant(index, 1 + below(3000));
	usleep(below(600));

	note("%s is killed", kills_all ? "all of the recording" : "the recording's daemon");
	if (kills_all) {
		kill(recorder, SIGKILL);
		kill(copy, SIGKILL);
	}
	kill(daemon, SIGKILL);
	while (!kills_all && load_acquire(&writer->nr_finished) != writer->quota)
		usleep(500);
	kill(writer->pid, SIGKILL);
	wait_for(recorder);
	if (kills_all) {
		process_await(copy, WEXITED);
		process_await(daemon, WEXITED);
		process_await(writer->pid, WEXITED);
		command_run("weft list");
	}
	recording_check(folder, index);
	return true;
}

static bool relay_listens(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(RELAY_LIVE_PORT),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool listens = !connect(fd, (struct sockaddr *)&address, sizeof(address));

	close(fd);
	return listens;
}

void relay_start(void)
{
	char *here = get_current_dir_name(), words[2 * PATH_MAX];

	snprintf(words, sizeof(words),
		 "env LTTNG_RELAYD_HEALTH=%s/health lttng-relayd -o %s/relayed", here, here);
	free(here);
	R->relay = command_start(NULL, words);
	while (!relay_listens())
		usleep(1000);
}

/* While the relay is stopped, the daemon's queue fills, and the daemon may be killed with it. */
bool relay_disturb(void)
{
	if (!R->relay)
		return false;
	R->lossless = false;
	note("the relay is stopped");
	kill(R->relay, SIGSTOP);
	writers_grant();
	usleep(below(10000));
	if (below(2))
		daemon_end(SIGKILL);
	if (below(2)) {
		kill(R->relay, SIGCONT);
		return true;
	}
	note("the relay is killed");
	kill(R->relay, SIGKILL);
	while (!WIFSIGNALED(wait_for(R->relay)))
		;
	relay_start();
	return true;
}
