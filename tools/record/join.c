// SPDX-License-Identifier: MIT
/* Connects to a daemon that serves the targets' instance, and starts one if none does. */
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/wait.h>

#include "daemon/base/beacon.h"
#include "daemon/base/shared-folder.h"
#include "tools/cli/control.h"
#include "tools/record/observing.h"
#include "tools/record/place.h"
#include "tools/record/record.h"

/* Another command may be starting a daemon too, or one may be about to end. */
#define START_TRIES 200
#define START_PAUSE_US 10000

/* How long to wait for a daemon that has nothing left to do to remove its files. */
#define LEAVE_TRIES 1000
#define LEAVE_PAUSE_US 2000

/* A service manager would fail to restart its daemon if we had started another first. */
#define RESTART_TRIES 200

#define GREETING_TIMEOUT_S 20

/* The run folder of a daemon that serves a folder in which it may keep no files. */
#define SIDE_FOLDER_FORMAT "%s/weft-attach-%u-%llx"

static struct {
	struct place place;
	char *start_flag; /* of a daemon for the instance, or NULL if we cannot start one */
	bool has_started_daemon;
} instance;

static void connection_drop(struct recording *recording)
{
	if (recording->client.connection)
		fclose(recording->client.connection);
	recording->client.connection = NULL;
}

static int greet(struct recording *recording)
{
	json_decref(recording->hello);
	recording->hello = client_call(&recording->client, json_pack("{ss}", "verb", "hello"),
				       &recording->error);
	if (recording->hello)
		return 0;
	connection_drop(recording);
	return -1;
}

/* Joins the daemon of WEFT_RUNDIR. */
static int lasting_join(struct recording *recording)
{
	for (int i = 0; i < START_TRIES; i++) {
		pid_t pid;

		if (!client_connect(&recording->client, &recording->error))
			return greet(recording);
		if (!error_is(&recording->error, "no-daemon"))
			return -1;
		if (control.no_daemon)
			return fail(
				&recording->error,
				"no daemon is running, and --no-sessiond forbids starting one.");
		pid = client_start_private(&recording->client, instance.start_flag,
					   &recording->error);
		if (pid < 0)
			return -1;
		waitpid(pid, NULL, 0);
		instance.has_started_daemon = !greet(recording);
		if (instance.has_started_daemon)
			return 0;
		if (!error_is(&recording->error, "running") && !access(client_rundir(), F_OK))
			return -1;
		usleep(START_PAUSE_US);
	}
	return -1;
}

static int run_folder_join(struct recording *recording, const char *path, const char *foreign)
{
	if (path)
		setenv("WEFT_RUNDIR", path, true);
	else
		unsetenv("WEFT_RUNDIR");
	instance.start_flag = format_text("--while-needed=%s", foreign);
	return lasting_join(recording);
}

/* Connects to a daemon of our own user, at an address that any user may have taken. */
static int address_join(struct recording *recording, const struct sockaddr_un *address,
			socklen_t address_bytes)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), result;
	struct timeval timeout = { .tv_sec = GREETING_TIMEOUT_S };
	struct ucred peer;

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	if (connect(fd, (const struct sockaddr *)address, address_bytes) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    peer.uid != geteuid()) {
		close_at(&fd);
		return -1;
	}
	recording->client.connection = must(fdopen(fd, "r"));
	result = greet(recording);
	timeout.tv_sec = 0;
	if (!result) {
		setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
		setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	}
	return result;
}

static int private_join(struct recording *recording, const char *path)
{
	struct sockaddr_un address;
	socklen_t address_bytes = weft_beacon_address(&address, path, RECORDING_BEACON_GUESTS);

	setenv("WEFT_RUNDIR", path, true);
	if (!address_join(recording, &address, address_bytes))
		return 0;
	return fail(
		&recording->error,
		"they go to the recording in %s, whose daemon does not answer.\nIf that weftd is stopped, send it SIGCONT.",
		path);
}

/* Returns the name of the socket of a daemon that has our side of the folder's arenas, or NULL. */
static char *rival_find(int folder_fd)
{
	DIR *folder = must(fdopendir(openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
	const struct dirent *entry;
	char *name = NULL;
	struct stat st;

	while (!name && (entry = readdir(folder))) {
		if ((!strcmp(entry->d_name, WEFT_RECORDING_STATE) ||
		     (!strncmp(entry->d_name, WEFT_ARENA_PREFIX, strlen(WEFT_ARENA_PREFIX)) &&
		      strstr(entry->d_name, ".socket"))) &&
		    !fstatat(folder_fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) &&
		    st.st_uid == geteuid())
			name = must(strdup(entry->d_name));
	}
	closedir(folder);
	return name;
}

/* A container may have a mount of a folder whose daemon is outside, with us. */
static int rival_join(struct recording *recording, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_FREE char *path = NULL;

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s",
		 instance.place.fd, name);
	if (!address_join(recording, &address, sizeof(address))) {
		path = wire_bytes(json_object_get(recording->hello, "rundir"));
		connection_drop(recording);
		if (is_at(&instance.place.st, path))
			return run_folder_join(recording, path, "");
	}
	return fail(&recording->error,
		    "a daemon in the container has the folder %s.\nRun weft in the container.",
		    instance.place.own_path);
}

/* Returns NULL if something of another user's has the name. */
static char *side_folder_name(const char *parent)
{
	AUTO_FREE char *side =
		format_text(SIDE_FOLDER_FORMAT, parent, geteuid(),
			    (unsigned long long)weft_instance_id(&instance.place.st));
	struct stat st;

	if (!lstat(side, &st) && (!S_ISDIR(st.st_mode) || st.st_uid != geteuid()))
		return NULL;
	return must(strdup(side));
}

/* Two commands must find one daemon, so WEFT_RUNDIR counts only if the default will not do. */
static char *side_folder_choose(void)
{
	char *side =
		access(WEFT_DEFAULT_RUNDIR, W_OK) ? NULL : side_folder_name(WEFT_DEFAULT_RUNDIR);

	return side ? side : side_folder_name(client_rundir());
}

/* The daemon keeps its socket and its state outside the folder, as for a shared one. */
static int foreign_join(struct recording *recording)
{
	const struct place *place = &instance.place;
	AUTO_FREE char *rival = rival_find(place->fd);
	AUTO_FREE char *foreign = format_text("/proc/%d/fd/%d/.", getpid(), place->fd);
	AUTO_FREE char *side = side_folder_choose();

	if (rival)
		return rival_join(recording, rival);
	if (!faccessat(place->fd, SHARED_FOLDER_MARK, F_OK, AT_SYMLINK_NOFOLLOW))
		return fail(
			&recording->error,
			"they go to a shared folder that is not in %s.\nSet WEFT_RUNDIR as it was for \"weft share\".",
			client_rundir());
	if (!side)
		return fail(
			&recording->error,
			"another user's weft-attach-* is in the way in %s.\nSet WEFT_RUNDIR to a folder of your own.",
			client_rundir());
	return run_folder_join(recording, side, foreign);
}

static bool has_prefix(const char *path, const char *prefix)
{
	return !strncmp(strrchr(path, '/') + 1, prefix, strlen(prefix));
}

/* Returns the run folder that has the place. A shared folder lies within it. */
static char *run_folder_of(const struct place *place)
{
	char *path = must(strdup(place->path));

	if (has_prefix(path, SHARED_FOLDER_PREFIX))
		dirname(path);
	return path;
}

static int place_join(struct recording *recording)
{
	const struct place *place = &instance.place;
	AUTO_FREE char *path = place->path ? run_folder_of(place) : NULL;
	bool is_default;

	if (place->fd < 0)
		return fail(
			&recording->error,
			"the run folder was not found.\nSet WEFT_RUNDIR as it was when the program started.");
	if (!path || (has_prefix(path, WEFT_PRIVATE_PREFIX) && place->st.st_uid != geteuid()))
		return foreign_join(recording);
	if (has_prefix(path, WEFT_PRIVATE_PREFIX))
		return private_join(recording, path);
	is_default = place->is_default ||
		     (strcmp(path, place->path) != 0 && !strcmp(path, WEFT_DEFAULT_RUNDIR));
	return run_folder_join(recording, is_default ? NULL : path, "");
}

static bool places_share_daemon(const struct place *a, const struct place *b)
{
	AUTO_FREE char *path_a = a->path ? run_folder_of(a) : NULL;
	AUTO_FREE char *path_b = b->path ? run_folder_of(b) : NULL;

	if (path_a && path_b)
		return !strcmp(path_a, path_b);
	return a->fd >= 0 && b->fd >= 0 && is_same_file(&a->st, &b->st);
}

/* Takes the instance of the first target that has an arena, or else that of the first target. */
static int instance_choose(struct recording *recording, const struct target **chosen)
{
	*chosen = targets.items;
	place_find(&instance.place, *chosen);
	for (const struct target *target = targets.items + 1;
	     target < targets.items + targets.count; target++) {
		struct place place;

		if (!target_uses_weft(target))
			continue;
		place_find(&place, target);
		if (!instance.place.has_arena) {
			place_free(&instance.place);
			instance.place = place;
			*chosen = target;
			continue;
		}
		if (!places_share_daemon(&place, &instance.place)) {
			fail(&recording->error,
			     "%s and %s are in different instances, %s and %s, and a trace can have the own events of only one.\nRecord each with a \"weft record -p\" of its own.",
			     TARGET_TEXT(*chosen), TARGET_TEXT(target), instance.place.own_path,
			     place.own_path);
			if (target->is_named) {
				place_free(&place);
				return -1;
			}
			say("warning: %s", recording->error.text);
		}
		place_free(&place);
	}
	return 0;
}

/* Returns 0 if the daemon's pid is in another namespace. */
static pid_t peer_pid(const struct recording *recording)
{
	pid_t pid = (pid_t)json_count(recording->hello, "pid");
	struct process_identity identity;
	struct ucred peer = { 0 };

	getsockopt(fileno(recording->client.connection), SOL_SOCKET, SO_PEERCRED, &peer,
		   &(socklen_t){ sizeof(peer) });
	/* We made the socket of a daemon that we have started. */
	if (peer.pid == getpid())
		return pid;
	return peer.pid == pid && process_identify(pid, &identity) ? pid : 0;
}

static int daemon_check(struct recording *recording)
{
	if (!json_object_get(recording->hello, "last"))
		return fail(&recording->error,
			    "the daemon of %s is of an earlier release.\nEnd it, or restart it.",
			    client_rundir());
	recording->daemon_pid = peer_pid(recording);
	if (!recording->daemon_pid)
		return fail(&recording->error,
			    "the daemon of %s is in another pid namespace.\nRun weft in that one.",
			    client_rundir());
	return 0;
}

int daemon_join(struct recording *recording)
{
	const char *setting = getenv("WEFT_RUNDIR");
	AUTO_FREE char *rundir = setting ? must(strdup(setting)) : NULL;
	const struct target *chosen;

	recording->session = format_text(RECORDING_SESSION "-%d", getpid());
	weft_rundir_make(rundir);
	if (instance_choose(recording, &chosen))
		return -1;
	if (!place_join(recording) && !daemon_check(recording)) {
		recording->is_guest = true;
		return 0;
	}
	if (instance.place.has_arena) {
		struct error cause = recording->error;

		fail(&recording->error, "the own events of %s are out of reach: %s",
		     TARGET_TEXT(chosen), cause.text);
		if (!options_record_kernel() && !observing_is_wanted())
			return -1;
		say("warning: %s", recording->error.text);
		recording->lacks_own_events = true;
	}
	connection_drop(recording);
	if (rundir)
		setenv("WEFT_RUNDIR", rundir, true);
	else
		unsetenv("WEFT_RUNDIR");
	if (daemon_start(recording))
		return -1;
	recording->daemon_pid = peer_pid(recording);
	return 0;
}

/* A killed daemon's socket may close before its other files, which last as long as any thread. */
static void daemon_await_end(pid_t pid)
{
	size_t count = 1;

	for (int i = 0; pid && i < LEAVE_TRIES; i++) {
		free(threads_read(pid, &count));
		if (!count)
			return;
		usleep(LEAVE_PAUSE_US);
	}
}

/* A new daemon takes away the rules and the probes that a killed one has left. */
static void remains_remove(struct recording *recording)
{
	AUTO_FREE char *left = format_text(WEFT_STATE_FOLDER_FORMAT "/" WEFT_STATE_SESSIONS,
					   client_rundir(), geteuid());
	struct error cause = recording->error;

	connection_drop(recording);
	if (!instance.start_flag || access(left, F_OK))
		return;
	daemon_await_end(recording->daemon_pid);
	for (int i = 0; !instance.has_started_daemon && i < RESTART_TRIES; i++) {
		if (!client_connect(&recording->client, &(struct error){ 0 }))
			return;
		usleep(START_PAUSE_US);
	}
	if (!lasting_join(recording))
		recording->daemon_pid = peer_pid(recording);
	recording->error = cause;
}

void daemon_leave(struct recording *recording)
{
	AUTO_JSON *hello = NULL;
	bool ends;

	if (!recording->client.connection)
		return;
	if (!recording->is_guest) {
		client_close(&recording->client);
		return;
	}
	if (client_is_cut_off(&recording->client))
		remains_remove(recording);
	if (!recording->client.connection)
		return;
	hello = client_call(&recording->client, json_pack("{ss}", "verb", "hello"),
			    &(struct error){ 0 });
	ends = json_flag(hello, "last");
	client_close(&recording->client);
	if (ends)
		daemon_await_end(recording->daemon_pid);
}
