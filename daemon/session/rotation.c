// SPDX-License-Identifier: MIT
#include "daemon/session/rotation.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/session/chores.h"
#include "daemon/base/clock.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/ledger.h"
#include "daemon/control/verbs-relay.h"
#include "daemon/drain/retained.h"
#include "daemon/session/session.h"
#include "daemon/control/state.h"
#include "daemon/kernel/buffer.h"
#include "daemon/user/statedump.h"

#define ARCHIVES "archives"
#define DIGITS2 "[0-9][0-9]"
#define DATE_GLOB DIGITS2 DIGITS2 DIGITS2 DIGITS2 "T" DIGITS2 DIGITS2 DIGITS2 "[-+]" DIGITS2 DIGITS2

static const char *const trace_folders[] = { "kernel", "ust" };

int rotation_check(const struct session *session, struct error *error)
{
	if (session->output.path)
		return relay_refuse(session, "rotated", error);
	return fail_as(error, "no-rotation", "session \"%s\" writes no trace to rotate.%s",
		       session->name,
		       session->snapshots.mode ? "\nUse \"weft snapshot record\"." : "");
}

/* As LTTng names it. The date may have been set meanwhile, so only the number gives the order. */
static char *archive_name(const struct rotation *rotation)
{
	time_t times[] = { rotation->began, time(NULL) };
	char dates[2][32];
	struct tm tm;

	for (int i = 0; i < 2; i++)
		strftime(dates[i], sizeof(dates[i]), "%Y%m%dT%H%M%S%z",
			 localtime_r(&times[i], &tm));
	return format_text("%s-%s-%" PRIu64, dates[0], dates[1], rotation->nr_chunks);
}

/* Whoever waits for an archive finds it only when it is whole. This may be done twice. */
static int files_archive(struct output *output, const char *name)
{
	AUTO_FREE char *draft = format_text(ARCHIVES "/.%s", name);
	AUTO_FREE char *path = format_text(ARCHIVES "/%s", name);

	for (size_t i = 0; i < ARRAY_SIZE(trace_folders); i++) {
		AUTO_FREE char *moved = format_text("%s/%s", draft, trace_folders[i]);
		int err = output_rename(output, trace_folders[i], moved);

		if (err && err != -ENOENT)
			return err;
	}
	return output_rename(output, draft, path);
}

static void files_restore(struct output *output, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(trace_folders); i++) {
		AUTO_FREE char *moved = format_text(ARCHIVES "/.%s/%s", name, trace_folders[i]);

		output_rename(output, moved, trace_folders[i]);
	}
}

static void buffer_hold(struct buffer *buffer, void *arg)
{
	drain_hold(buffer);
	drain_flush_held(buffer);
}

static void buffer_release(struct buffer *buffer, void *arg)
{
	drain_release(buffer);
}

static void buffer_restart(struct buffer *buffer, void *arg)
{
	for (unsigned int i = 0; i <= buffer->nr_rings; i++) {
		struct ring *ring = i < buffer->nr_rings ? &buffer->rings[i] : &buffer->own;

		ring_restart_stream(ring);
		ledger_commit(buffer, ring);
	}
}

static void buffer_sweep(struct buffer *buffer, void *arg)
{
	if (buffer->retained)
		retained_sweep(buffer);
}

/* Each event is counted once, however often it is repeated. */
static void buffer_replay(struct buffer *buffer, void *began_ns)
{
	uint64_t recorded = buffer->own.counts.recorded;

	if (buffer->retained)
		retained_replay(buffer, &buffer->own, *(uint64_t *)began_ns);
	WRITE_ONCE(buffer->own.counts.recorded, recorded);
	ledger_commit(buffer, &buffer->own);
}

static void buffer_dump(struct buffer *buffer, void *began_ns)
{
	if (!buffer->arena)
		kernel_buffer_dump(buffer, *(uint64_t *)began_ns);
	trace_commit(buffer->classes.trace);
}

/* All rings are held. If it fails, the session goes on in the same chunk. */
static int chunk_switch(struct session *session, char *name)
{
	int64_t shift_ns = session_date_shift_ns(session);
	struct rotation *rotation = &session->rotation;
	struct trace *trace;
	int err;

	cds_list_for_each_entry(trace, &session->traces, link)
		trace_seal(trace, shift_ns);
	rotation->archiving = name;
	rotation->nr_chunks++;
	state_save();
	err = files_archive(&session->output, name);
	if (err) {
		files_restore(&session->output, name);
		rotation->nr_chunks--;
		rotation->archiving = NULL;
		state_save();
		return err;
	}
	session_for_each_buffer(session, buffer_restart, NULL);
	cds_list_for_each_entry(trace, &session->traces, link)
		trace_renew(trace);
	WRITE_ONCE(session->output.chunk_bytes, 0);
	rotation->began = session->recording ? time(NULL) : 0;
	return 0;
}

static char *chunk_archive(struct session *session, bool last, struct error *error)
{
	AUTO_FREE char *name = archive_name(&session->rotation);
	AUTO_FREE char *draft = format_text(ARCHIVES "/.%s", name);
	int err = output_make_folder(&session->output, draft);
	uint64_t began_ns;

	if (!err) {
		session_for_each_buffer(session, buffer_sweep, NULL);
		/* So that little is left to do while all rings are held. */
		session_flush(session);
		began_ns = clock_now_ns();
		session_for_each_buffer(session, buffer_hold, NULL);
		err = chunk_switch(session, name);
		/* While it is held, or it would repeat events that the new chunk has anyway. */
		if (!err && !last)
			session_for_each_buffer(session, buffer_replay, &began_ns);
		session_for_each_buffer(session, buffer_release, NULL);
	}
	if (err) {
		fail(error, "cannot make an archive in \"%s/" ARCHIVES "\": %s.",
		     session->output.path, strerror(-err));
		return NULL;
	}
	if (!last)
		session_for_each_buffer(session, buffer_dump, &began_ns);
	session->rotation.archiving = NULL;
	state_save();
	rotation_prune(session);
	return format_text("%s/" ARCHIVES "/%s", session->output.path, name);
}

char *rotation_run(struct session *session, struct error *error)
{
	struct rotation *rotation = &session->rotation;

	if (rotation_check(session, error))
		return NULL;
	if (!rotation->began) {
		(void)fail_as(error, "stopped", "session \"%s\" has not recorded%s.", session->name,
			      rotation->nr_chunks ? " since its last rotation" : "");
		return NULL;
	}
	/* A first chunk gets the map of the programs that still run. */
	if (!rotation->asked && session->recording) {
		rotation->asked = true;
		if (session_apply(session, error))
			return NULL;
		statedump_new_channels(session);
	}
	rotation->asked = true;
	return chunk_archive(session, false, error);
}

void rotation_finish(struct session *session)
{
	struct rotation *rotation = &session->rotation;
	struct error error;
	char *path;

	if (!rotation->nr_chunks)
		return;
	if (rotation->began || session->output.chunk_bytes) {
		rotation->began = rotation->began ? rotation->began : time(NULL);
		path = chunk_archive(session, true, &error);
		if (!path)
			session_note(session, "%s", error.text);
		free(path);
		return;
	}
	/* It has only what every chunk repeats. */
	for (size_t i = 0; i < ARRAY_SIZE(trace_folders); i++) {
		AUTO_FREE char *folder = output_path_to(&session->output, trace_folders[i]);
		WITH_RIGHTS(&session->output.rights);

		tree_remove(folder);
	}
}

/* One that the user has packed or renamed has more after its number, and is not ours to remove. */
static int is_archive(const struct dirent *entry)
{
	return !fnmatch(DATE_GLOB "-" DATE_GLOB "-[0-9]*", entry->d_name, 0) &&
	       fnmatch(DATE_GLOB "-" DATE_GLOB "-*[!0-9]*", entry->d_name, 0);
}

static int newest_first(const struct dirent **a, const struct dirent **b)
{
	uint64_t left = strtoull(strrchr((*a)->d_name, '-') + 1, NULL, 10);
	uint64_t right = strtoull(strrchr((*b)->d_name, '-') + 1, NULL, 10);

	return (left < right) - (left > right);
}

void rotation_prune(struct session *session)
{
	AUTO_FREE char *folder = output_path_to(&session->output, ARCHIVES);
	AUTO_FREE struct dirent **entries = NULL;
	WITH_RIGHTS(&session->output.rights);
	int count = session->rotation.keep_bytes ?
			    scandir(folder, &entries, is_archive, newest_first) :
			    0;
	uint64_t keep_bytes = session->rotation.keep_bytes, total_bytes = 0;

	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = format_text("%s/%s", folder, entries[i]->d_name);
		AUTO_FREE char *hidden = format_text("%s/.removed", folder);

		uint64_t size_bytes = tree_bytes(path);
		/* One that is past the cap by itself does not give way to next to nothing. */
		bool stays = !i || (size_bytes > keep_bytes && total_bytes < keep_bytes / 2);

		total_bytes += size_bytes;
		/* Out of sight first, so that no part of an archive is ever taken for the whole. */
		if (!stays && total_bytes > keep_bytes && !rename(path, hidden))
			tree_remove(hidden);
		free(entries[i]);
	}
}

void rotation_resume_files(struct session *session)
{
	AUTO_FREE char *hidden = output_path_to(&session->output, ARCHIVES "/.removed");
	const char *name = session->rotation.archiving;

	/* The ledgers then find their streams where they were, and go on with them. */
	if (name && files_archive(&session->output, name))
		files_restore(&session->output, name);
	{
		WITH_RIGHTS(&session->output.rights);

		tree_remove(hidden);
	}
}

static void buffer_replay_if_new(struct buffer *buffer, void *began_ns)
{
	if (!buffer->own.stream.done.nr_packets) {
		buffer_replay(buffer, began_ns);
		buffer_dump(buffer, began_ns);
	}
}

void rotation_resume_chunk(struct session *session)
{
	if (session->rotation.archiving)
		session_for_each_buffer(session, buffer_replay_if_new, &session->applied_ns);
	free(session->rotation.archiving);
	session->rotation.archiving = NULL;
}

static uint64_t schedule_run(struct session *session)
{
	struct rotation *rotation = &session->rotation;
	uint64_t now_ns = clock_now_ns();
	bool timed = rotation->period_ns && now_ns >= rotation->due_ns;
	AUTO_FREE char *path = NULL;
	struct error error;

	if (timed)
		rotation->due_ns = now_ns + rotation->period_ns -
				   (now_ns - rotation->due_ns) % rotation->period_ns;
	if (timed || (rotation->size_bytes && now_ns >= rotation->retry_ns &&
		      READ_ONCE(session->output.chunk_bytes) >= rotation->size_bytes)) {
		path = rotation_run(session, &error);
		if (!path) {
			session_note(session, "%s", error.text);
			rotation->retry_ns = now_ns + NS_PER_S;
		}
	}
	return rotation->period_ns ? rotation->due_ns : NEVER;
}

uint64_t rotations_run(void)
{
	uint64_t due_ns = NEVER;
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		uint64_t next_ns = session->recording ? schedule_run(session) : NEVER;

		due_ns = MIN(due_ns, next_ns);
	}
	return due_ns;
}
