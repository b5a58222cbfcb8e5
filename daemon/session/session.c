// SPDX-License-Identifier: MIT
#include "daemon/session/session.h"

#include <string.h>

#include "daemon/base/ticket.h"
#include "daemon/ctf/compressed.h"
#include "daemon/ctf/pipe.h"
#include "daemon/ctf/repair.h"
#include "daemon/drain/drain.h"
#include "daemon/session/persistence.h"

/* The offset is two readings of clocks, between which the daemon may be preempted. */
#define DATE_NOISE_NS 250000000

/*
 * The compressor finds the gaps of removed files, so a flush waits for it. If more than this is
 * waiting, the chunk would grow too much meanwhile, and gap_store_finish_chunk() stores those gaps.
 */
#define BRIEF_WAIT_BYTES (16 * MIB)

CDS_LIST_HEAD(sessions);
void (*sessions_save_hook)(void);

void sessions_save(void)
{
	struct session *session;

	ASSERT_CONTROL_HELD();
	cds_list_for_each_entry(session, &sessions, link)
		persistence_save(session);
	if (sessions_save_hook)
		sessions_save_hook();
}

void sessions_save_gaps(void)
{
	struct session *session;
	bool changed = false;

	cds_list_for_each_entry(session, &sessions, link) {
		uint64_t serial = gaps_serial(&session->notes);

		changed |= serial != session->gap_store.saved_serial;
		session->gap_store.saved_serial = serial;
	}
	if (changed)
		sessions_save();
}

struct session *session_create(const char *name, const struct rights *owner)
{
	struct session *session = NEW(struct session);

	ASSERT_CONTROL_HELD();
	/* The list is one user, and the caller's turn another. */
	session->nr_users = 2;
	session->next_turn = 1;
	session->phase = SESSION_LIVE;
	session->hidden = true;
	session->name = must(strdup(name));
	session->created = time(NULL);
	output_init(&session->output, NULL, owner);
	file_sink_init(&session->files, &session->output);
	session->sink = &sink_none;
	session->clock_source = clock_best_source();
	session->epoch_offset_ns = clock_epoch_offset_ns();
	session->snapshots.unfinished = json_object();
	session->lives.pause_times = json_array();
	notes_init(&session->notes);
	session->files.notes = &session->notes;
	CDS_INIT_LIST_HEAD(&session->followers);
	CDS_INIT_LIST_HEAD(&session->channels);
	CDS_INIT_LIST_HEAD(&session->traces);
	cds_list_add_tail(&session->link, &sessions);
	return session;
}

void session_set_folder(struct session *session, const char *path)
{
	free(session->output.path);
	session->output.path = must(strdup(path));
	session->sink = &session->files.sink;
	session->files.keep_bytes = &session->rotation.keep_bytes;
	if (session->pipe_path)
		file_sink_divert(&session->files, -1, session->pipe_path);
	else if (session->compresses)
		file_sink_compress(&session->files);
}

struct session *session_get(struct session *session)
{
	ASSERT_CONTROL_HELD();
	session->nr_users++;
	return session;
}

void session_put(struct session *session)
{
	ASSERT_CONTROL_HELD();
	if (--session->nr_users)
		return;
	for (int i = 0; i < NR_USER_TRACKERS; i++)
		tracker_reset(&session->trackers[i], true);
	tracker_reset(&session->kernel_pids, true);
	snapshot_output_free(&session->snapshots.output);
	json_decref(session->snapshots.unfinished);
	json_decref(session->inheritance);
	json_decref(session->lives.pause_times);
	free(session->persistence.stored);
	free(session->lives.threads);
	notes_free(&session->notes);
	free(session->output.path);
	free(session->output_parent);
	free(session->pipe_path);
	free(session->url);
	free(session->name);
	free(session);
}

bool session_take_turn(struct session *session)
{
	uint32_t turn = session_get(session)->next_turn++;

	if (session->present_turn != turn) {
		MAY_WAIT;

		ticket_await(&session->present_turn, turn);
	}
	if (session->phase != SESSION_GONE)
		return true;
	session_end_turn(session);
	return false;
}

void session_date_change(struct session *session)
{
	relay_hold_readers(session->relay, session->recording);
	session->applied_ns = clock_now_ns();
}

void session_end_turn(struct session *session)
{
	relay_hold_readers(session->relay, false);
	ticket_serve(&session->present_turn);
	session_put(session);
}

struct session *session_find(const char *name)
{
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		if (!session->condition && !strcmp(session->name, name))
			return session;
	}
	return NULL;
}

struct session *session_find_for(const char *name, const struct rights *client)
{
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		if (session_is_visible(session, client) && !strcmp(session->name, name))
			return session;
	}
	return NULL;
}

bool session_is_public(const struct session *session)
{
	return !session->condition && !session->hidden;
}

bool session_is_visible(const struct session *session, const struct rights *client)
{
	return session_is_public(session) &&
	       (client->uid == 0 || client->uid == session->output.rights.uid);
}

const char *session_destination(const struct session *session)
{
	if (session->url)
		return session->url;
	return session->output.path ? session->output.path : session->snapshots.output.path;
}

int session_refuse_unless_local(const struct session *session, const char *done,
				struct error *error)
{
	if (session->sink == &sink_none ||
	    (session->sink == &session->files.sink && !session->files.pipe))
		return 0;
	return fail(
		error,
		"session \"%s\" streams to %s, so it cannot be %s.\nUse another session for that.",
		session->name, session->sink->ops->name, done);
}

void snapshot_output_free(struct snapshot_output *output)
{
	free(output->name);
	free(output->path);
	*output = (struct snapshot_output){ 0 };
}

int64_t session_date_shift_ns(const struct session *session)
{
	int64_t shift_ns = clock_epoch_offset_ns() - session->epoch_offset_ns;

	return llabs(shift_ns) < DATE_NOISE_NS ? 0 : shift_ns;
}

struct trace_identity session_identity(const struct session *session)
{
	return (struct trace_identity){
		.name = session->name,
		.created = session->created,
		.epoch_offset_ns = session->epoch_offset_ns,
	};
}

struct trace *session_trace(struct session *session, enum domain domain, uid_t uid)
{
	struct trace_identity identity = session_identity(session);
	struct trace *trace;

	identity.domain = domain;
	identity.uid = uid;
	cds_list_for_each_entry(trace, &session->traces, link) {
		if (trace->identity.domain == domain && trace->identity.uid == uid)
			return trace;
	}
	trace = trace_create(session->sink, &identity);
	trace->nr_stream_classes = session->first_stream_id;
	cds_list_add_tail(&trace->link, &session->traces);
	return trace;
}

void session_for_each_buffer(struct session *session,
			     void (*visit)(struct buffer *buffer, void *arg), void *arg)
{
	struct channel *channel;
	struct buffer *buffer;

	ASSERT_CONTROL_HELD();
	cds_list_for_each_entry(channel, &session->channels, link) {
		cds_list_for_each_entry(buffer, &channel->buffers, link) {
			if (buffer->open)
				visit(buffer, arg);
		}
	}
}

static void flush_visit(struct buffer *buffer, void *arg)
{
	drain_complete(buffer);
}

void session_flush(struct session *session)
{
	struct trace *trace;

	cds_list_for_each_entry(trace, &session->traces, link) {
		if (session->files.is_watched && trace->sink == &session->files.sink)
			repair_trace(trace);
	}
	sink_flush_begin(session->sink);
	session_for_each_buffer(session, flush_visit, NULL);
	sink_flush_end(session->sink, false);
	file_sink_catch_up(&session->files, session->recording ? BRIEF_WAIT_BYTES : UINT64_MAX);
}

const char *const tracker_names[] = {
	[TRACK_VPID] = "vpid",
	[TRACK_VUID] = "vuid",
	[TRACK_VGID] = "vgid",
	[NR_USER_TRACKERS] = "pid",
	NULL,
};

struct tracker *session_tracker(struct session *session, const char *name)
{
	for (int i = 0; tracker_names[i]; i++) {
		if (!strcmp(tracker_names[i], name))
			return i < NR_USER_TRACKERS ? &session->trackers[i] : &session->kernel_pids;
	}
	return NULL;
}
