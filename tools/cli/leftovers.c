// SPDX-License-Identifier: MIT
#include "tools/cli/leftovers.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "daemon/base/beacon.h"
#include "daemon/base/recording-files.h"
#include "tools/cli/control.h"
#include "tools/cli/summary.h"

/* A command does not wait longer than this for a trace that is not its own. */
#define RECOVERY_TIMEOUT_S 20

/* A recorded command may itself run "weft record", whose folder is then within the first. */
#define MAX_DEPTH 4

/* Whether another user could put something else in the place of one of our folders in here. */
static bool others_may_rename(const struct stat *st)
{
	return (st->st_uid != geteuid() && st->st_uid != 0) ||
	       (st->st_mode & (S_IWGRP | S_IWOTH) && !(st->st_mode & S_ISVTX));
}

/*
 * The daemon and "weft record" each have a lock on the folder, and a beacon. The beacons hold while
 * a folder is being made again, and the locks hold across network namespaces. The recorded
 * command may also have started a lasting daemon there.
 */
static bool is_leftover(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO_FREE char *prefix = NULL;
	struct stat st;

	if (fd < 0 || fstat(fd, &st))
		return false;
	prefix = format_text("/" RECORDING_FOLDER_FORMAT, st.st_uid);
	return !strncmp(strrchr(path, '/'), prefix, strlen(prefix)) &&
	       !flock(fd, LOCK_EX | LOCK_NB) && !flock(fd, LOCK_UN) &&
	       beacon_find(path, WEFT_BEACON_RECORDER, st.st_uid, 0) == BEACON_ABSENT &&
	       beacon_find(path, WEFT_BEACON_PRIVATE, st.st_uid, 0) == BEACON_ABSENT &&
	       beacon_find(path, st.st_uid, st.st_uid, 0) == BEACON_ABSENT;
}

/* Adds the leftovers whose names start with @prefix to @paths, the innermost first. */
static void folder_search(const char *folder, const char *prefix, int depth, json_t *paths)
{
	DIR *entries = opendir(folder);
	struct dirent *entry;

	if (!entries)
		return;
	while ((entry = readdir(entries))) {
		AUTO_FREE char *path = NULL;

		if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
			continue;
		path = format_text("%s/%s", folder, entry->d_name);
		if (!is_leftover(path))
			continue;
		if (depth < MAX_DEPTH)
			folder_search(path, prefix, depth + 1, paths);
		json_array_append_new(paths, wire_text(path));
	}
	closedir(entries);
}

static json_t *leftovers_find(const char *prefix)
{
	AUTO_FREE char *rundir = realpath(client_rundir(), NULL);
	json_t *paths = json_array();

	if (rundir)
		folder_search(rundir, prefix, 0, paths);
	return paths;
}

json_t *leftovers_list(void)
{
	return leftovers_find(WEFT_PRIVATE_PREFIX);
}

static void outcome_say(const json_t *reply, const char *path)
{
	const json_t *status = json_object_get(reply, "status");
	const json_t *snapshot = json_object_get(reply, "snapshot");
	const char *write_error = json_string_value(json_object_get(status, "write_error"));

	/* Another command has come first. */
	if (json_object_get(reply, "error") && !json_object_get(reply, "trace") &&
	    !is_leftover(path))
		return;
	if (json_object_get(reply, "error"))
		say("cannot finish the killed recording of %s: %s", path, text_of(reply, "error"));
	else if (snapshot)
		say("wrote the last snapshot of a recording that was killed: %s, %llu events.",
		    text_of(reply, "trace"), (unsigned long long)json_count(snapshot, "events"));
	else if (status)
		say("finished the trace of a recording that was killed: %s, %llu events, %llu lost until then%s%s.",
		    text_of(reply, "trace"), (unsigned long long)status_total(status, "recorded"),
		    (unsigned long long)status_lost(status), write_error ? ": " : "",
		    write_error ? write_error : "");
	else if (json_object_get(reply, "trace"))
		say("freed the buffers of a recording that was killed. Its trace, %s, is gone or was replaced.",
		    text_of(reply, "trace"));
}

static void recover(const char *path)
{
	AUTO_FREE char *flag = format_text("--recover=%s", path);
	struct timeval timeout = { .tv_sec = RECOVERY_TIMEOUT_S };
	struct client client = { 0 };
	AUTO_JSON *reply = NULL;
	struct error error;
	pid_t pid = client_start_private(&client, flag, &error);

	if (pid < 0) {
		say("cannot finish the killed recording of %s: %s", path, error.text);
		return;
	}
	setsockopt(fileno(client.connection), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	reply = wire_receive(client.connection);
	if (reply) {
		outcome_say(reply, path);
		client_close(&client);
		waitpid(pid, NULL, 0);
		return;
	}
	say("the killed recording of %s is not finished yet.", path);
	fclose(client.connection);
}

static bool parent_is_safe(const char *path)
{
	AUTO_FREE char *parent = must(strndup(path, (size_t)(strrchr(path, '/') - path) + 1));
	struct stat st;

	/* Only root has rights that the owner of the run folder could want to borrow. */
	return geteuid() != 0 || (!stat(parent, &st) && !others_may_rename(&st));
}

void leftovers_recover(void)
{
	AUTO_FREE char *prefix = format_text(RECORDING_FOLDER_FORMAT, geteuid());
	AUTO_JSON *paths = leftovers_find(prefix);
	json_t *item;
	size_t i;

	json_array_foreach(paths, i, item) {
		if (parent_is_safe(item_text(item)))
			recover(item_text(item));
	}
}
