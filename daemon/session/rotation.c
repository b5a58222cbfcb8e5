// SPDX-License-Identifier: MIT
#include "daemon/session/rotation.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/ctf/compressor.h"
#include "daemon/ctf/repair.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/ledger.h"
#include "daemon/drain/retained.h"
#include "daemon/drain/threads.h"
#include "daemon/session/archives.h"
#include "daemon/session/dump.h"
#include "daemon/session/gap-store.h"
#include "daemon/session/lives.h"
#include "daemon/session/publish.h"

/* The buffers that were open when a switch began. Others may be added while it waits. */
struct buffer_set {
	struct buffer **buffers;
	size_t count;
};

int rotation_check(const struct session *session, struct error *error)
{
	if (session_streams(session))
		return session_refuse_unless_local(session, "rotated", error);
	return fail_as(error, "no-rotation", "session \"%s\" writes no trace to rotate.%s",
		       session->name,
		       session->snapshots.mode ? "\nUse \"weft snapshot record\"." : "");
}

static void set_add(struct buffer *buffer, void *arg)
{
	struct buffer_set *set = arg;

	set->buffers = must(reallocarray(set->buffers, set->count + 1, sizeof(void *)));
	set->buffers[set->count++] = buffer;
}

static void buffer_sweep(struct buffer *buffer, void *arg)
{
	if (buffer->consumer == &retaining_consumer)
		retained_sweep(buffer);
}

static void buffer_restart(struct buffer *buffer, uint64_t chunk)
{
	MAY_WAIT;

	buffer->chunk = chunk;
	for (unsigned int i = 0; i <= buffer->nr_rings; i++) {
		ring_restart_stream(buffer_ring(buffer, i));
		ledger_commit(buffer, buffer_ring(buffer, i));
	}
}

static void buffer_repeat(struct buffer *buffer, uint64_t began_ns)
{
	MAY_WAIT;

	buffer->own.repeating = true;
	if (buffer->consumer->repeat)
		buffer->consumer->repeat(buffer, &buffer->own, began_ns);
	buffer->own.repeating = false;
	ledger_commit(buffer, &buffer->own);
}

static void buffer_dump(struct buffer *buffer, void *began_ns)
{
	if (buffer->ops->dump_state)
		buffer->ops->dump_state(buffer, &buffer->own, *(uint64_t *)began_ns);
	trace_commit(buffer->classes.trace);
}

/* Starts the threads of a buffer that was added during the switch. */
static void buffer_catch_up(struct buffer *buffer, void *arg)
{
	struct session *session = arg;
	struct error error;

	if (buffer->threads || buffer->finished)
		return;
	buffer->chunk = session->rotation.nr_chunks;
	if (drain_threads_start(buffer, &error))
		note(&session->notes, "%s", error.text);
}

/* The rings of @set are held. If this fails, the session goes on in the same chunk. */
static int files_switch(struct session *session, const struct buffer_set *set, char *name)
{
	uint64_t archived_serial = session->gap_store.archived_serial;
	int64_t shift_ns = session_date_shift_ns(session);
	struct rotation *rotation = &session->rotation;
	struct trace *trace;
	int err;

	cds_list_for_each_entry(trace, &session->traces, link)
		trace_seal(trace, shift_ns);
	rotation->archiving = name;
	rotation->nr_chunks++;
	session->gap_store.archived_serial = session->gap_store.stored_serial;
	sessions_save();

	err = archive_fill(&session->output, name);
	if (err) {
		rotation->nr_chunks--;
		session->gap_store.archived_serial = archived_serial;
		rotation->archiving = NULL;
		sessions_save();
		return err;
	}

	metadata_files_promise(&session->files.metadata);
	for (size_t i = 0; i < set->count; i++)
		buffer_restart(set->buffers[i], rotation->nr_chunks);
	if (session->files.compressor) {
		MAY_WAIT;

		compressor_archive(session->files.compressor);
	}
	cds_list_for_each_entry(trace, &session->traces, link)
		trace_renew(trace);
	WRITE_ONCE(session->sink->chunk_bytes, 0);
	rotation->began = session->recording ? time(NULL) : 0;
	return 0;
}

static int chunk_switch(struct session *session, char *name, bool last, uint64_t began_ns)
{
	struct buffer_set set = { 0 };
	int err;

	session->rotation.switching = true;
	session_for_each_buffer(session, set_add, &set);
	for (size_t i = 0; i < set.count; i++) {
		drain_hold(set.buffers[i]);
		drain_flush_held(set.buffers[i]);
	}
	err = files_switch(session, &set, name);
	for (size_t i = 0; i < set.count; i++) {
		/* The rings are still held, or we would repeat events that the new chunk has. */
		if (!err && !last)
			buffer_repeat(set.buffers[i], began_ns);
		drain_release(set.buffers[i]);
	}
	free(set.buffers);
	session->rotation.switching = false;
	session_for_each_buffer(session, buffer_catch_up, session);
	return err;
}

static char *chunk_archive(struct session *session, bool last, struct error *error)
{
	struct rotation *rotation = &session->rotation;
	AUTO_FREE char *name = archive_name(rotation->began, rotation->nr_chunks);
	uint64_t began_ns, switched_ns;
	int err;

	if (session->recording)
		repair_output(&session->files);
	err = archive_prepare(&session->output, name);
	if (!err) {
		uint64_t until_ns = clock_now_ns();

		lives_survey(session);
		session_for_each_buffer(session, buffer_sweep, NULL);
		/* This leaves little to write while all rings are held. */
		session_flush(session);
		(last ? gap_store_update : gap_store_update_chunk)(session);
		lives_write(session, &session->output, session->epoch_offset_ns, until_ns);
		began_ns = clock_now_ns();
		err = chunk_switch(session, name, last, began_ns);
	}
	if (err) {
		archives_tidy(&session->output);
		gap_store_update(session);
		fail(error, "cannot make an archive in \"%s/" ARCHIVES "\": %s.",
		     session->output.path, path_strerror(-err));
		return NULL;
	}

	switched_ns = clock_now_ns();
	lives_forget(session);
	if (!last)
		session_for_each_buffer(session, buffer_dump, &began_ns);
	if (session->files.compressor)
		gap_store_finish_chunk(session, name, switched_ns);
	err = archive_publish(&session->files, name);
	file_sink_settle(&session->files);
	rotation->archiving = NULL;
	sessions_save();
	archives_prune(&session->output, rotation->keep_bytes);
	if (!last)
		gap_store_update(session);
	rotation->nr_complete = rotation->nr_chunks;
	if (!err)
		return format_text("%s/" ARCHIVES "/%s", session->output.path, name);
	fail(error, "the chunk in \"%s/" ARCHIVE_UNSYNCED "\" may not be whole on the disk: %s.",
	     session->output.path, name, path_strerror(-err));
	return NULL;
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
		session_dump_new_channels(session);
	}
	rotation->asked = true;
	return chunk_archive(session, false, error);
}

void rotation_finish(struct session *session)
{
	struct rotation *rotation = &session->rotation;
	AUTO_FREE char *path = NULL;
	struct error error;

	if (!rotation->nr_chunks)
		return;
	/* A chunk in which nothing was recorded has only the events that every chunk repeats. */
	if (!rotation->began && !READ_ONCE(session->sink->chunk_bytes) &&
	    !gap_store_has_news(session)) {
		archives_discard_rest(&session->output);
		return;
	}
	rotation->began = rotation->began ? rotation->began : time(NULL);
	path = chunk_archive(session, true, &error);
	if (!path)
		note(&session->notes, "%s", error.text);
}

void rotation_resume_files(struct session *session)
{
	/* If this fails, the ledgers find their streams where they were, and go on with them. */
	if (session->rotation.archiving) {
		archive_fill(&session->output, session->rotation.archiving);
		if (session->compresses)
			archive_compress(&session->output, session->rotation.archiving);
		archive_publish(&session->files, session->rotation.archiving);
	}
	archives_tidy(&session->output);
}

static void buffer_begin_chunk(struct buffer *buffer, void *began_ns)
{
	if (buffer->own.stream.done.nr_packets)
		return;
	buffer_repeat(buffer, *(uint64_t *)began_ns);
	buffer_dump(buffer, began_ns);
}

void rotation_resume_chunk(struct session *session)
{
	if (session->rotation.archiving)
		session_for_each_buffer(session, buffer_begin_chunk, &session->applied_ns);
	free(session->rotation.archiving);
	session->rotation.archiving = NULL;
}

uint64_t rotation_due_ns(const struct session *session)
{
	const struct rotation *rotation = &session->rotation;
	uint64_t due_ns = rotation->period_ns ? rotation->due_ns : NEVER;
	uint64_t size_bytes = rotation_size_bytes(session);

	if (!session->recording)
		return NEVER;
	if (size_bytes && READ_ONCE(session->sink->chunk_bytes) >= size_bytes)
		return MIN(due_ns, rotation->retry_ns);
	return due_ns;
}

void rotation_run_if_due(struct session *session)
{
	struct rotation *rotation = &session->rotation;
	uint64_t now_ns = clock_now_ns();
	AUTO_FREE char *path = NULL;
	struct error error;

	if (now_ns < rotation_due_ns(session))
		return;
	if (rotation->period_ns && now_ns >= rotation->due_ns)
		rotation->due_ns = now_ns + rotation->period_ns -
				   (now_ns - rotation->due_ns) % rotation->period_ns;
	path = rotation_run(session, &error);
	if (path)
		return;
	note(&session->notes, "%s", error.text);
	rotation->retry_ns = now_ns + NS_PER_S;
}
