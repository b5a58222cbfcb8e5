// SPDX-License-Identifier: MIT
#include "daemon/session/lifecycle.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/base/bad-news.h"
#include "daemon/base/wake.h"
#include "daemon/base/worker.h"
#include "daemon/ctf/repair.h"
#include "daemon/ctf/pipe.h"
#include "daemon/drain/region.h"
#include "daemon/session/coverage.h"
#include "daemon/session/current.h"
#include "daemon/session/dump.h"
#include "daemon/session/follow.h"
#include "daemon/session/gap-store.h"
#include "daemon/session/lives.h"
#include "daemon/session/publish.h"
#include "daemon/session/rotation.h"
#include "daemon/session/thread-notes.h"

int session_check_start(struct session *session, struct error *error)
{
	if (session->recording)
		return fail_as(error, "started", "session \"%s\" is already recording.",
			       session->name);
	if (cds_list_empty(&session->channels))
		return fail_as(
			error, "no-channel",
			"session \"%s\" has no channel, so it would record nothing.\nAdd a rule first, as with \"weft enable-event -u -a\".",
			session->name);
	return 0;
}

static void recording_end(struct session *session)
{
	struct error error;

	lives_set_paused(session, true);
	lives_survey(session);
	session->recording = false;
	/* The next daemon must not go on with a recording whose rules have been withdrawn. */
	sessions_save();
	if (session_apply(session, &error))
		note(&session->notes, "%s", error.text);
	gaps_stop(&session->notes, clock_now_ns());
	/* A search that is still due may find a gap, and the summary must have it. */
	session_await_strays(session);
	sink_flush_begin(session->sink);
	session_flush(session);
	gap_store_update(session);
	sink_flush_end(session->sink, false);
	lives_store(session);
	thread_notes_store(session);
	session->shown_recording = false;
	/* The trace has been delivered, and is now its user's to move or remove. */
	WRITE_ONCE(session->files.is_watched, false);
	/* From here on, the next daemon knows that nothing is missing if the buffers are gone. */
	sessions_save();
}

/* A failure that a stop has reported must not fail later stops too. If it lasts, it comes again. */
static void failure_retire(struct session *session)
{
	int cause = session->has_told_failure ? exchange(&session->sink->write_errno, 0) : 0;

	session->has_told_failure = false;
	if (cause)
		note(&session->notes, "writing the trace failed before an earlier stop: %s.",
		     path_strerror(cause));
}

int session_start(struct session *session, struct error *error)
{
	repair_output(&session->files);
	if (relay_start(session->relay, error) || output_claim(&session->output, error) ||
	    gap_store_prepare(session, error))
		return -1;
	if (session_await_strays(session))
		note(&session->notes,
		     "it was started while programs ran that this daemon cannot reach. \"weft doctor\" names those that still run.");
	failure_retire(session);
	session->recording = true;
	WRITE_ONCE(session->files.is_watched, true);
	session->began_ns = session->began_ns ? session->began_ns : clock_now_ns();
	gaps_start(&session->notes, clock_now_ns());
	session->rotation.began = session->rotation.began ? session->rotation.began : time(NULL);
	session->rotation.due_ns = clock_now_ns() + session->rotation.period_ns;
	/* The main thread keeps the time for a rotation's schedule. */
	wake_main_thread();
	if (session_apply(session, error)) {
		recording_end(session);
		return -1;
	}
	if (!session->lives.since_ns)
		session->lives.since_ns = clock_now_ns();
	session->lives.boot_offset_ns = clock_boot_offset_ns();
	lives_set_paused(session, false);
	lives_store(session);
	thread_notes_store(session);
	session->shown_recording = true;
	return 0;
}

int session_start_and_dump(struct session *session, struct error *error)
{
	if (session_check_start(session, error) || session_start(session, error))
		return -1;
	session_dump_state(session);
	return 0;
}

int session_stop(struct session *session, struct error *error)
{
	if (!session->recording)
		return fail_as(error, "stopped", "session \"%s\" is not recording.", session->name);
	recording_end(session);
	file_sink_sync(&session->files);
	return 0;
}

int session_clear(struct session *session, struct error *error)
{
	uint64_t cleared_ns = clock_now_ns();
	struct channel *channel;

	if (session_refuse_unless_local(session, "cleared", error))
		return -1;
	cds_list_for_each_entry(channel, &session->channels, link)
		channel_clear(channel);
	WRITE_ONCE(session->files.sink.write_errno, 0);
	WRITE_ONCE(session->files.sink.chunk_bytes, 0);
	session->applied_ns = cleared_ns;
	session->began_ns = session->began_ns ? cleared_ns : 0;
	session->lives.since_ns = session->began_ns ? clock_now_ns() : 0;
	gaps_clear(&session->notes, cleared_ns);
	gap_store_update(session);
	lives_forget(session);
	lives_store(session);
	thread_notes_store(session);
	if (session->recording)
		session_dump_state(session);
	return 0;
}

int session_redate(struct session *session, struct error *error)
{
	struct trace *trace;
	int err = 0;

	if (session->sink->live_us)
		return session_refuse_unless_local(
			session, "dated again while readers may follow it", error);
	session->epoch_offset_ns = clock_epoch_offset_ns();
	cds_list_for_each_entry(trace, &session->traces, link) {
		int trace_err = trace_redate(trace, session->epoch_offset_ns);

		err = err ? err : trace_err;
	}
	gap_store_update(session);
	lives_store(session);
	file_sink_settle(&session->files);
	return err ? fail(error, "cannot write the metadata: %s.", strerror(-err)) : 0;
}

static void finish_visit(struct buffer *buffer, void *arg)
{
	buffer_finish(buffer);
}

void session_finish(struct session *session)
{
	if (session->phase >= SESSION_FINISHED)
		return;
	sink_flush_begin(session->sink);
	if (session->recording)
		recording_end(session);
	/* A trigger's snapshot that is still growing sees this, adds what is left, and ends. */
	session->phase = SESSION_ENDING;
	control_notify();
	CONTROL_AWAIT(!session->snapshots.nr_running);
	followers_finish(session);
	session_for_each_buffer(session, finish_visit, NULL);
	file_sink_catch_up(&session->files, UINT64_MAX);
	gap_store_update(session);
	rotation_finish(session);
	sink_flush_end(session->sink, true);
	/* A gap may come to light while we wait. The last status shows it, so the trace must. */
	do {
		gap_store_close(session);
		file_sink_sync(&session->files);
	} while (gap_store_catch_up(session));
	session->phase = SESSION_FINISHED;
}

void session_destroy(struct session *session)
{
	const struct persistence *persistence = &session->persistence;
	struct trace *trace, *next;

	session_finish(session);
	/* The folder is released while the name is still taken, so a new session can have both. */
	output_release(&session->output);
	session->phase = SESSION_GONE;
	current_replace(session, NULL);
	cds_list_del(&session->link);

	/* Or else each channel would take its part of the recording with it. */
	if (persistence->leaves)
		region_leave();
	while (!cds_list_empty(&session->channels))
		channel_destroy(cds_list_first_entry(&session->channels, struct channel, link));
	if (persistence->recording)
		region_release(persistence->leaves ? 0 : persistence->recording);
	pipe_end(&session->files);
	file_sink_end(&session->files);
	cds_list_for_each_entry_safe(trace, next, &session->traces, link)
		trace_destroy(trace);
	relay_destroy(session->relay);
	session->relay = NULL;
	session->sink = &sink_none;
	session_put(session);
}

/* No command is there to get the counts, and the relay's trace may never have them. */
static void unconfirmed_report(const struct session *session)
{
	struct counts total = { 0 }, counts;
	const struct channel *channel;

	cds_list_for_each_entry(channel, &session->channels, link) {
		channel_count(channel, &counts);
		counts_add(&total, &counts);
	}
	if (total.lost[LOSS_UNCONFIRMED])
		bad_news_add(session->output.rights.uid,
			     "session \"%s\" ended with its daemon: %" PRIu64 " recorded, %" PRIu64
			     " lost. The relay had not confirmed %" PRIu64
			     " of the lost events, and its trace may not show the loss.",
			     session->name, total.recorded, counts_lost(&total),
			     total.lost[LOSS_UNCONFIRMED]);
}

static void destroy_run(void *arg)
{
	struct session *session = arg;

	if (session_take_turn(session)) {
		session->persistence.leaves = session->persistence.recording && session->began_ns;
		session_finish(session);
		unconfirmed_report(session);
		session_destroy(session);
		sessions_save();
		session_end_turn(session);
	}
	session_put(session);
}

/* Returns a session that has @tie. If that is NULL, any session but a trigger's will do. */
static struct session *ordinary_session_find(const void *tie)
{
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		if (!session->condition && (!tie || session->tie == tie))
			return session;
	}
	return NULL;
}

void sessions_destroy_tied(const void *tie)
{
	struct session *session;

	while ((session = ordinary_session_find(tie)))
		destroy_run(session_get(session));
}

void sessions_destroy_all(void)
{
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		if (!session->condition && !worker_start(destroy_run, session))
			session_get(session);
	}
	workers_await();
	/* A command may have added a session meanwhile, or no thread was to be had. */
	sessions_destroy_tied(NULL);
}
