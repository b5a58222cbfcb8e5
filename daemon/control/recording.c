// SPDX-License-Identifier: MIT
#include "daemon/control/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "daemon/base/beacon.h"
#include "daemon/base/recording-files.h"
#include "daemon/control/resume.h"
#include "daemon/control/run-folder.h"
#include "daemon/control/state.h"
#include "daemon/control/verbs.h"
#include "daemon/drain/state-folder.h"
#include "daemon/session/session.h"

/* This file in the state folder has the working folder and the backend of the first daemon. */
#define ORIGIN "origin"

#define NAME_TRIES 8

/* These are NULL if the recording has no folder. */
static char *trace_path, *mark_path;
static bool has_started;

static void state_begin(void)
{
	AUTO_FREE char *path = format_text(RECORDING_STATE_FORMAT, run_folder_path());

	resume_begin(path);
}

/* The beacon comes before the folder, or another command could take that for a leftover. */
static int folder_make(const char *parent, struct error *error)
{
	AUTO_FREE char *path = NULL;
	uint32_t random = (uint32_t)weft_now_ns();

	getrandom(&random, sizeof(random), GRND_NONBLOCK);
	path = format_text("%s/" RECORDING_FOLDER_FORMAT "%08" PRIx32, parent, geteuid(), random);
	if (run_folder_claim(path, WEFT_BEACON_PRIVATE, error))
		return -1;
	/* Root's command may become another user, whose programs make an arena of their own. */
	if (mkdir(path, 0700) || chmod(path, geteuid() == 0 ? 01733 : 0700))
		return fail(
			error,
			"cannot make a folder in %s: %s.\nSet WEFT_RUNDIR to a folder on a tmpfs.",
			parent, strerror(errno));
	return run_folder_open(LOCK_SH, error);
}

int recording_begin(const char *parent, struct error *error)
{
	for (int i = 1; folder_make(parent, error); i++) {
		if (i == NAME_TRIES)
			return -1;
	}
	state_begin();
	return 0;
}

int recording_inherit(const char *path, bool orphan, enum backend *backend, struct error *error)
{
	AUTO_FREE char *text = NULL, *working_folder = NULL;
	AUTO_JSON *origin = NULL;
	size_t size_bytes;
	struct stat st;

	if (lstat(path, &st) || !S_ISDIR(st.st_mode) || st.st_uid != geteuid() ||
	    !strstr(path, "/" WEFT_PRIVATE_PREFIX))
		return fail(error, "%s is not the folder of one of this user's recordings.", path);
	if (run_folder_claim(path, WEFT_BEACON_PRIVATE, error) ||
	    run_folder_open(orphan ? LOCK_EX : LOCK_SH, error))
		return -1;
	state_begin();
	text = state_folder ? output_read(state_folder, ORIGIN, &size_bytes) : NULL;
	origin = text ? json_loadb(text, size_bytes, 0, NULL) : NULL;
	*backend = json_flag(origin, "shm") ? BACKEND_SHM : BACKEND_AUTO;
	working_folder = wire_bytes(json_object_get(origin, "working_folder"));
	/* If that folder is gone, so is a trace within it, and recording_is_wanted() says so. */
	if (chdir(working_folder) && chdir("/"))
		return fail(error, "cannot leave the working folder: %s.", strerror(errno));
	return 0;
}

static void origin_save(void)
{
	AUTO_FREE char *working_folder = getcwd(NULL, 0);
	AUTO_JSON *origin = json_pack("{so sb}", "working_folder",
				      wire_text(working_folder ? working_folder : "/"), "shm",
				      arenas_fallback_cause() != NULL);
	AUTO_FREE char *text = wire_encode(origin);

	state_file_replace(state_file_create(ORIGIN), text, strlen(text));
}

static void mark_name(const char *folder)
{
	free(trace_path);
	trace_path = must(strdup(folder));
	free(mark_path);
	mark_path = format_text(RECORDING_MARK_FORMAT, folder, strrchr(run_folder_path(), '/') + 1);
}

void recording_save(void)
{
	const struct session *session = session_find(RECORDING_SESSION);

	if (!has_started && session && (session->recording || session->began_ns)) {
		has_started = true;
		origin_save();
		if (!session->relay && session_destination(session))
			mark_name(session_destination(session));
	}
	if (has_started)
		state_save();
}

bool recording_is_wanted(const json_t *saved)
{
	const json_t *create = json_array_get(json_object_get(saved, "requests"), 0);
	AUTO_FREE char *folder = wire_bytes(json_object_get(saved, "folder"));
	AUTO_FREE char *trace = format_text("%s/ust", folder);

	if (json_object_get(create, "url"))
		return true;
	mark_name(folder);
	MAY_WAIT;
	/* A shell's wildcard removes the trace, and leaves the mark. */
	return !access(mark_path, F_OK) && (json_flag(create, "snapshot") || !access(trace, F_OK));
}

static void ask(json_t *replies, const char *verb, const char *name)
{
	AUTO_JSON *message =
		json_pack("{ss ss ss*}", "verb", verb, "session", RECORDING_SESSION, "name", name);
	struct follower *follower = NULL;

	json_object_update_new(replies,
			       request_run(message,
					   &(struct rights){ .uid = geteuid(), .gid = getegid() },
					   &follower, &(struct event_list *){ NULL }));
}

static void session_cut_short(struct session *session, json_t *replies)
{
	bool takes_snapshot = session->snapshots.mode && session->began_ns;

	/* This waits until the session has resumed. */
	ask(replies, "status", NULL);
	if (session->recording) {
		gap_note(&session->notes,
			 &(struct gap){ .cause = GAP_RECORDER_KILLED,
					.domain = DOMAIN_USER,
					.uid = GAP_ANY_USER,
					.begin_ns = clock_now_ns(),
					.end_ns = GAP_OPEN },
			 "the recorded command");
		ask(replies, "stop", NULL);
	}
	if (takes_snapshot && mark_path && !access(mark_path, F_OK))
		ask(replies, "snapshot", "last");
	ask(replies, "destroy", NULL);
}

/* The command that reads this is in another working folder. */
static json_t *trace_name(const json_t *replies)
{
	const json_t *snapshot = json_object_get(json_object_get(replies, "snapshot"), "path");
	AUTO_FREE char *snapshot_path = snapshot ? wire_bytes(snapshot) : NULL;
	const char *path = snapshot ? snapshot_path : trace_path;
	AUTO_FREE char *real_path = path ? realpath(path, NULL) : NULL;

	if (path)
		return wire_text(real_path ? real_path : path);
	return json_incref(json_object_get(json_object_get(replies, "status"), "output"));
}

json_t *recording_end(void)
{
	struct session *session = session_find(RECORDING_SESSION);
	json_t *replies = json_object();

	if (session) {
		session_cut_short(session_get(session), replies);
		session_put(session);
	}
	MAY_WAIT;
	if (mark_path)
		unlink(mark_path);
	json_object_set_new(replies, "trace", trace_name(replies));
	return replies;
}
