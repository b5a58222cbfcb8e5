// SPDX-License-Identifier: MIT
#include "daemon/session/snapshot.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/base/clock.h"
#include "daemon/session/extract.h"
#include "daemon/control/state.h"
#include "daemon/control/verbs-relay.h"
#include "daemon/ctf/trim.h"

struct snapshot {
	struct extract *extract;
	struct rights rights;
	char *path;
	json_t *key; /* among the unfinished */
	uint64_t most_bytes;
};

void snapshot_output_free(struct snapshot_output *output)
{
	free(output->name);
	free(output->path);
	*output = (struct snapshot_output){ 0 };
}

/* Whoever waits for a snapshot finds it only when it is whole. */
static char *draft_path(const char *path)
{
	const char *name = strrchr(path, '/') + 1;

	return format_text("%.*s.%s", (int)(name - path), path, name);
}

/* As LTTng names it. Another session may use the same folder. */
static char *path_choose(struct snapshots *snapshots, const char *folder, const char *name,
			 const struct rights *rights)
{
	WITH_RIGHTS(rights);
	const char *date = DATE_STAMP();

	for (;; snapshots->count++) {
		char *path = format_text("%s/%s-%s-%" PRIu64, folder, name, date, snapshots->count);
		AUTO_FREE char *draft = draft_path(path);

		if (faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) &&
		    faccessat(AT_FDCWD, draft, F_OK, AT_EACCESS))
			return path;
		free(path);
	}
}

static int snapshot_check(const struct session *session, const struct snapshot_output *wanted,
			  struct error *error)
{
	if (relay_refuse(session, "the source of a snapshot", error))
		return -1;
	if (session->output.path)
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
	extract_destroy(snapshot->extract);
	json_decref(snapshot->key);
	free(snapshot->path);
	free(snapshot);
}

struct snapshot *snapshot_begin(struct session *session, const struct snapshot_output *wanted,
				const struct rights *client, struct error *error)
{
	struct snapshots *snapshots = &session->snapshots;
	const struct snapshot_output *base = wanted->path ? wanted : &snapshots->output;
	const char *name = wanted->name ? wanted->name : base->name ? base->name : "snapshot";
	AUTO_FREE char *draft = NULL;
	struct snapshot *snapshot;

	if (snapshot_check(session, wanted, error))
		return NULL;
	snapshot = NEW(struct snapshot);
	snapshot->rights = wanted->path ? *client : session->output.rights;
	snapshot->most_bytes = wanted->most_bytes ? wanted->most_bytes : base->most_bytes;
	snapshot->extract = extract_create(session, EXTRACT_SNAPSHOT);
	/* First of all, since writers do not wait. */
	extract_copy(snapshot->extract, snapshot->most_bytes);
	snapshot->extract->epoch_offset_ns += session_date_shift_ns(session);

	snapshot->path = path_choose(snapshots, base->path, name, &snapshot->rights);
	draft = draft_path(snapshot->path);
	if (extract_open(snapshot->extract, draft, &snapshot->rights, error)) {
		snapshot_free(snapshot);
		return NULL;
	}
	snapshots->count++;
	/* A key that is not UTF-8 would make all of the state unreadable. */
	snapshot->key = wire_text(snapshot->path);
	json_object_set(snapshots->unfinished, json_string_value(snapshot->key), snapshot->key);
	state_save();
	extract_write(snapshot->extract);
	return snapshot;
}

bool snapshot_extend(struct snapshot *snapshot)
{
	struct counts counts;

	extract_count(snapshot->extract, &counts);
	if (snapshot->most_bytes && counts.written_bytes >= snapshot->most_bytes)
		return false;
	if (extract_copy(snapshot->extract, 0))
		extract_write(snapshot->extract);
	return true;
}

static int draft_publish(const char *path, const struct rights *rights)
{
	AUTO_FREE char *draft = draft_path(path);
	WITH_RIGHTS(rights);

	return rename(draft, path) ? errno : 0;
}

json_t *snapshot_end(struct snapshot *snapshot, struct error *error)
{
	struct extract *extract = snapshot->extract;
	json_int_t offset_ns = extract->epoch_offset_ns;
	json_t *result = NULL;
	struct counts counts;
	int cause;

	extract_close(extract);
	extract_count(extract, &counts);
	cause = draft_publish(snapshot->path, &snapshot->rights);
	json_object_del(extract->session->snapshots.unfinished, json_string_value(snapshot->key));
	state_save();
	if (cause || extract->output.write_errno)
		fail(error,
		     "the snapshot in \"%s\" lacks %" PRIu64
		     " of its events: %s.\nThe buffers still have them. Make room, or name another folder.",
		     snapshot->path, counts.lost[LOSS_UNWRITTEN],
		     strerror(cause ? cause : extract->output.write_errno));
	else
		result = json_pack("{so sI sI sI sI sI sI}", "path", wire_text(snapshot->path),
				   "events", (json_int_t)counts.recorded, "earlier",
				   (json_int_t)extract->nr_earlier, "lost",
				   (json_int_t)counts_lost(&counts), "written_bytes",
				   (json_int_t)counts.written_bytes, "window_begin_ns",
				   (json_int_t)extract->window_ns[0] + offset_ns, "window_end_ns",
				   (json_int_t)extract->window_ns[1] + offset_ns);
	snapshot_free(snapshot);
	return result;
}

void snapshot_salvage(const struct session *session, const char *path)
{
	AUTO_FREE char *draft = draft_path(path);

	{
		WITH_RIGHTS(&session->output.rights);

		trim_folder(AT_FDCWD, draft, &(struct trim){ 0 });
	}
	draft_publish(path, &session->output.rights);
}
