// SPDX-License-Identifier: MIT
#include "daemon/session/snapshot.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/ctf/compressed.h"
#include "daemon/session/extract.h"
#include "daemon/session/lives.h"
#include "daemon/session/snapshot-draft.h"

/* A snapshot may hold as much again as its first copy in memory, and at least this much more. */
#define MIN_HELD_BYTES (16 * MIB)

struct snapshot {
	struct extract *extract;
	struct rights rights;
	char *folder;
	char *name;
	char *path; /* NULL until it is first written */
	json_t *key; /* among the session's unfinished snapshots */
	uint64_t most_bytes;
	uint64_t most_held_bytes;
	bool compresses;
};

/*
 * Tells the next daemon which draft to remove, or none if @path is NULL. Snapshots of one session
 * never try the same name at once.
 */
static void unfinished_enter(struct snapshot *snapshot, const char *path)
{
	json_t *unfinished = snapshot->extract->session->snapshots.unfinished;

	if (snapshot->key)
		json_object_del(unfinished, json_string_value(snapshot->key));
	json_decref(snapshot->key);
	/* A key that is not UTF-8 would make all of the saved state unreadable. */
	snapshot->key = path ? wire_text(path) : NULL;
	if (path)
		json_object_set(unfinished, json_string_value(snapshot->key), snapshot->key);
	sessions_save();
}

/* Names the snapshot as LTTng does, and opens its draft. */
static int draft_open(struct snapshot *snapshot, struct error *error)
{
	struct snapshots *snapshots = &snapshot->extract->session->snapshots;
	const char *date = DATE_STAMP();
	AUTO_FREE char *draft = NULL;
	uint64_t number;

	drafts_sweep(snapshot->folder, &snapshot->rights);
	do {
		free(snapshot->path);
		number = snapshots->count++;
		snapshot->path = format_text("%s/%s-%s-%" PRIu64, snapshot->folder, snapshot->name,
					     date, number);
		unfinished_enter(snapshot, snapshot->path);
	} while (!draft_reserve(snapshot->path, &snapshot->rights));

	draft = draft_path(snapshot->path);
	if (!extract_open(snapshot->extract, draft, &snapshot->rights, error))
		return 0;
	draft_discard(snapshot->path, &snapshot->rights);
	if (snapshots->count == number + 1)
		snapshots->count = number;
	return -1;
}

static int snapshot_check(const struct session *session, const struct snapshot_output *wanted,
			  struct error *error)
{
	if (session->phase >= SESSION_ENDING)
		return fail_as(error, "no-session", "session \"%s\" has been destroyed.",
			       session->name);
	if (session_refuse_unless_local(session, "the source of a snapshot", error))
		return -1;
	if (session_streams(session))
		return fail_as(
			error, "not-snapshot",
			"session \"%s\" writes its events as they come, so it has no snapshots.\nUse \"weft rotate\", or make a session with \"weft create --snapshot\".",
			session->name);
	if (!session->began_ns)
		return fail_as(error, "stopped",
			       "session \"%s\" has never recorded.\nUse \"weft start\" first.",
			       session->name);
	if (!wanted->path && !session->snapshots.output.path)
		return fail_as(
			error, "no-output",
			"session \"%s\" has no folder for snapshots.\nName one, or use \"weft snapshot add-output\".",
			session->name);
	return 0;
}

static void snapshot_free(struct snapshot *snapshot)
{
	struct session *session = snapshot->extract->session;

	extract_destroy(snapshot->extract);
	session->snapshots.nr_running--;
	control_notify();
	json_decref(snapshot->key);
	free(snapshot->folder);
	free(snapshot->name);
	free(snapshot->path);
	free(snapshot);
}

struct snapshot *snapshot_create(struct session *session, const struct snapshot_output *wanted,
				 const struct rights *client, struct error *error)
{
	const struct snapshot_output *base = wanted->path ? wanted : &session->snapshots.output;
	struct snapshot *snapshot;

	CONTROL_AWAIT(session->phase != SESSION_RESUMING);
	if (snapshot_check(session, wanted, error))
		return NULL;

	session->snapshots.nr_running++;
	snapshot = NEW(struct snapshot);
	/* A command may remove the session's output while we wait. */
	snapshot->folder = must(strdup(base->path));
	snapshot->name = must(strdup(wanted->name ? wanted->name :
				     base->name	  ? base->name :
						    "snapshot"));
	snapshot->rights = wanted->path ? *client : session->output.rights;
	snapshot->most_bytes = wanted->most_bytes ? wanted->most_bytes : base->most_bytes;
	snapshot->compresses = wanted->compresses || session->compresses;
	snapshot->extract = extract_create(session, EXTRACT_SNAPSHOT);
	snapshot->extract->epoch_offset_ns += session_date_shift_ns(session);
	return snapshot;
}

void snapshot_copy(struct snapshot *snapshot)
{
	uint64_t copied_bytes;

	extract_copy(snapshot->extract, snapshot->most_bytes);

	copied_bytes = snapshot->extract->copied_bytes;
	snapshot->most_held_bytes = snapshot->most_bytes ?
					    snapshot->most_bytes :
					    copied_bytes + MAX(copied_bytes, MIN_HELD_BYTES);
}

bool snapshot_hold(struct snapshot *snapshot)
{
	if (snapshot->extract->copied_bytes >= snapshot->most_held_bytes)
		return false;
	extract_copy(snapshot->extract, 0);
	return true;
}

void snapshot_update(struct snapshot *snapshot)
{
	struct extract *old = snapshot->extract;

	if (snapshot_hold(snapshot) && old->copied_bytes <= snapshot->most_held_bytes &&
	    old->window_ns[1] == old->copied_ns)
		return;
	snapshot->extract = extract_create(old->session, EXTRACT_SNAPSHOT);
	snapshot->extract->epoch_offset_ns = old->epoch_offset_ns;
	snapshot_copy(snapshot);
	extract_destroy(old);
}

bool snapshot_is_limited(const struct snapshot *snapshot)
{
	return snapshot->most_bytes;
}

const char *snapshot_path(const struct snapshot *snapshot)
{
	return snapshot->key ? snapshot->path : NULL;
}

int snapshot_write(struct snapshot *snapshot, struct error *error)
{
	lives_survey(snapshot->extract->session);
	if (draft_open(snapshot, error)) {
		unfinished_enter(snapshot, NULL);
		snapshot_free(snapshot);
		return -1;
	}
	if (snapshot->compresses)
		file_sink_compress(&snapshot->extract->files);
	extract_write(snapshot->extract);
	return 0;
}

bool snapshot_extend(struct snapshot *snapshot)
{
	if (snapshot->extract->files.sink.write_errno)
		return false;
	if (snapshot->most_bytes &&
	    extract_totals(snapshot->extract).written_bytes >= snapshot->most_bytes)
		return false;
	if (extract_copy(snapshot->extract, 0))
		extract_write(snapshot->extract);
	return true;
}

json_t *snapshot_end(struct snapshot *snapshot, struct error *error)
{
	struct extract *extract = snapshot->extract;
	const struct extract_totals *totals = &extract->totals;
	json_int_t offset_ns = extract->epoch_offset_ns;
	json_t *result = NULL;
	int cause;

	extract_close(extract);
	cause = extract->files.sink.write_errno;
	if (!cause) {
		lives_write(extract->session, &extract->output, offset_ns, extract->window_ns[1]);
		cause = -draft_publish(snapshot->path, &snapshot->rights);
	}
	output_free(&extract->output);
	if (cause)
		draft_discard(snapshot->path, &snapshot->rights);
	extract->session->snapshots.nr_taken += !cause;
	unfinished_enter(snapshot, NULL);

	if (cause)
		fail(error,
		     "cannot write a snapshot to \"%s\": %s.\nNo part of it was kept. Make room, or name another folder.",
		     snapshot->folder, path_strerror(cause));
	else
		result =
			json_pack("{so sb sI sI sI sI sI sI so}", "path", wire_text(snapshot->path),
				  "compressed", snapshot->compresses, "events",
				  (json_int_t)totals->recorded, "earlier",
				  (json_int_t)extract->nr_earlier, "lost", (json_int_t)totals->lost,
				  "written_bytes", (json_int_t)totals->written_bytes,
				  "window_begin_ns", (json_int_t)extract->window_ns[0] + offset_ns,
				  "window_end_ns", (json_int_t)extract->window_ns[1] + offset_ns,
				  "gaps", gap_list_json(&extract->gaps, offset_ns));
	snapshot_free(snapshot);
	return result;
}

void snapshot_abandon(struct session *session, const char *path)
{
	if (draft_discard(path, &session->output.rights))
		note(&session->notes,
		     "a daemon was killed while it wrote the snapshot \"%s\", so there is no such snapshot.",
		     path);
}
