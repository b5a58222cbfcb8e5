// SPDX-License-Identifier: MIT
#include "daemon/control/resume.h"

#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/arena/slot.h"
#include "daemon/base/wake.h"
#include "daemon/base/worker.h"
#include "daemon/base/bad-news.h"
#include "daemon/control/state.h"
#include "daemon/control/verbs.h"
#include "daemon/ctf/compressor.h"
#include "daemon/ctf/trim.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/state-folder.h"
#include "daemon/kernel/buffer.h"
#include "daemon/session/current.h"
#include "daemon/session/gap-store.h"
#include "daemon/session/inheritance.h"
#include "daemon/session/lives.h"
#include "daemon/session/publish.h"
#include "daemon/session/rotation.h"
#include "daemon/session/snapshot.h"
#include "daemon/trigger/trigger.h"

/* A new daemon serves clients after this time, even if it is still mending some session's files. */
#define MENDING_WAIT_NS (2 * NS_PER_S)

#define KERNEL_SUBJECT "the kernel"

/* What the last daemon saved, from resume_begin() until the sessions are rebuilt. */
static json_t *state;

static unsigned int nr_resuming; /* sessions and triggers */

/* Files that no saved session names would otherwise stay for as long as this daemon runs. */
static void state_discard(bool is_of_earlier_boot)
{
	AUTO_JSON *ledgers = state_folder ? path_glob(state_folder->fd, "*.ledger") : NULL;

	if (json_array_size(ledgers) || json_array_size(json_object_get(state, "sessions")))
		bad_news_add(
			geteuid(), "the sessions of the last daemon cannot go on, because %s.",
			is_of_earlier_boot ?
				"the machine has been reset since. \"weft recover\" reads their arenas" :
				"their file in its state folder is gone or damaged");
	state_folder_empty();
	json_decref(state);
	state = NULL;
}

void resume_begin(const char *state_path)
{
	AUTO_FREE char *text = NULL;
	struct machine machine;
	const char *boot_id;
	size_t size_bytes;

	state_folder_open(state_path);
	text = state_folder ? output_read(state_folder, WEFT_STATE_SESSIONS, &size_bytes) : NULL;
	state = text ? json_loadb(text, size_bytes, 0, NULL) : NULL;
	boot_id = json_string_value(json_object_get(state, "boot_id"));
	machine_read(&machine);
	bad_news_restore(json_object_get(state, "news"));
	/* The clock of another boot is not ours, so its traces cannot go on. */
	if (!boot_id || strcmp(boot_id, machine.boot_id) != 0)
		state_discard(boot_id);
	last_buffer_id = json_count(state, "last_buffer_id");
	state_clock_open(state);
	sessions_are_being_rebuilt = state;
}

void resume_reserve(struct arena *arena)
{
	json_t *session, *channel;
	size_t i, j;

	json_for_each(json_object_get(state, "sessions"), i, session) {
		json_for_each(json_object_get(session, "channels"), j, channel) {
			const json_t *buffer = inheritance_buffer(channel, arena);

			if (buffer && !json_flag(channel, "kernel"))
				slot_reserve(arena, buffer);
		}
	}
}

/* This comes before the session has channels, since those take its clock and its date. */
static void session_restore(struct session *session, json_t *saved)
{
	const json_t *archiving = json_object_get(saved, "archiving");
	struct rotation *rotation = &session->rotation;
	json_t *item;
	size_t i;

	session->phase = SESSION_RESUMING;
	session->inheritance = json_incref(saved);
	session->output.resumed = json_flag(saved, "claimed");
	session->files.sink.write_errno = (int)json_count(saved, "write_errno");
	session->files.metadata.is_promised = json_flag(saved, "promised");
	session->created = (time_t)json_count(saved, "created");
	session->clock_source = (enum weft_clock_source)json_count(saved, "clock");
	session->epoch_offset_ns = (int64_t)json_count(saved, "epoch_offset_ns");
	session->began_ns = session->lives.since_ns = json_count(saved, "began_ns");
	session->first_stream_id = (uint32_t)json_count(saved, "streams");
	session->snapshots.count = json_count(saved, "snapshots");
	session->snapshots.nr_taken = json_count(saved, "snapshots_taken");
	rotation->nr_chunks = rotation->nr_complete = json_count(saved, "chunks");
	rotation->began = (time_t)json_count(saved, "chunk_began");
	rotation->archiving = json_is_string(archiving) ? wire_bytes(archiving) : NULL;
	rotation->asked = json_flag(saved, "rotated");
	gaps_restore(&session->notes, json_object_get(saved, "gaps"));
	session->gap_store.archived_serial = json_count(saved, "archived_gaps");
	json_array_extend(session->lives.pause_times, json_object_get(saved, "pause_times"));
	session->lives.boot_offset_ns = clock_boot_offset_ns();
	current_restore(session, json_object_get(saved, "current"));
	json_for_each(json_object_get(saved, "notes"), i, item) {
		AUTO_FREE char *text = wire_bytes(item);

		note(&session->notes, "%s", text);
	}
}

/* Such a request reads tracefs or a user's binary, so the main thread leaves it to a worker. */
static bool may_hang(const json_t *request)
{
	return json_flag(request, "kernel");
}

/* A saved request has failed. What it would have recorded is missing from now on. */
static void unrestored_note(struct session *session, const json_t *message)
{
	AUTO_FREE char *verb = wire_bytes(json_object_get(message, "verb"));
	AUTO_FREE char *channel = wire_bytes(json_object_get(message, "channel"));
	AUTO_FREE char *name = wire_bytes(json_array_get(json_object_get(message, "names"), 0));
	bool is_rule = !strcmp(verb, "enable-event") && !json_flag(message, "disabled");
	struct gap gap = { .cause = GAP_NOT_RESTORED,
			   .domain = json_flag(message, "kernel") ? DOMAIN_KERNEL : DOMAIN_USER,
			   .uid = GAP_ANY_USER,
			   .end_ns = GAP_OPEN };

	/* A lost channel also takes with it what its rings still held. */
	gap.begin_ns = is_rule ? clock_now_ns() : 0;
	if (is_rule)
		gap_note(&session->notes, &gap, "rule %s", name);
	else if (!strcmp(verb, "enable-channel"))
		gap_note(&session->notes, &gap, "channel \"%s\"", channel);
}

/* Runs one of the saved requests. If it no longer works, that costs only what it asked for. */
static struct session *request_replay(json_t *saved, json_t *message, struct session *session)
{
	AUTO_JSON *reply = json_object();
	struct rights owner;
	struct request request = { .verb_tables = verb_tables,
				   .message = message,
				   .client = &owner,
				   .session = session,
				   .reply = reply,
				   .loading = true,
				   .inheritance = saved };

	rights_parse(&owner, json_object_get(saved, "owner"));
	if (!request_dispatch(&request)) {
		if (json_object_get(reply, "start"))
			request.session->recording = request.session->shown_recording = true;
		return request.session;
	}
	if (session) {
		note(&session->notes, "a new daemon could not restore all of it: %s",
		     request.error.text);
		unrestored_note(session, message);
	} else {
		AUTO_FREE char *name = wire_bytes(json_object_get(message, "session"));

		bad_news_add(owner.uid,
			     "session \"%s\" did not outlive the daemon that was killed: %s", name,
			     request.error.text);
	}
	return session;
}

/* Returns the session, and keeps its turn; or returns NULL. */
static struct session *session_rebuild(json_t *saved)
{
	json_t *requests = json_object_get(saved, "requests"), *message;
	struct session *session = request_replay(saved, json_array_get(requests, 0), NULL);
	size_t i;

	if (!session)
		return NULL;
	session_restore(session, saved);
	json_for_each(requests, i, message) {
		if (i && !may_hang(message))
			request_replay(saved, message, session);
	}
	if (session->recording)
		gaps_start(&session->notes, session->began_ns);
	else
		gaps_stop(&session->notes, clock_now_ns());
	lives_set_paused(session, !session->recording);
	session->hidden = false;
	return session;
}

static void channels_reorder(struct session *session)
{
	struct channel *channel;
	json_t *saved;
	size_t i;

	json_for_each(json_object_get(session->inheritance, "channels"), i, saved) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			if (inheritance_channel(session->inheritance, channel->config) != saved)
				continue;
			cds_list_del(&channel->link);
			cds_list_add_tail(&channel->link, &session->channels);
			break;
		}
	}
}

static void kernel_channels_rebuild(struct session *session)
{
	json_t *message;
	size_t i;

	json_for_each(json_object_get(session->inheritance, "requests"), i, message) {
		if (may_hang(message))
			request_replay(session->inheritance, message, session);
	}
	channels_reorder(session);
	if (cds_list_empty(&session->channels))
		session->recording = session->shown_recording = false;
}

static json_t *folder_glob(struct session *session, const char *pattern)
{
	ON_FILES_OF(&session->output.rights);

	return path_glob(session->output.fd, pattern);
}

/* The folder may have been moved or removed since it was claimed, and its name used again. */
static bool folder_is_anothers(struct session *session)
{
	static const char patterns[][32] = { "kernel/metadata", "ust/uid/*/*/metadata",
					     "archives/*/kernel/metadata",
					     "archives/*/ust/uid/*/*/metadata" };
	bool anothers = false;
	size_t count = 0;

	/* The first metadata file that is found decides. */
	for (size_t i = 0; !count && i < ARRAY_SIZE(patterns); i++) {
		AUTO_JSON *found = folder_glob(session, patterns[i]);
		const char *path = json_string_value(json_array_get(found, 0));
		AUTO_FREE char *whole =
			path ? output_read(&session->output, path, &(size_t){ 0 }) : NULL;

		count = json_array_size(found);
		anothers = whole && !metadata_is_of(whole, session->name, session->created);
	}
	return anothers;
}

/* If this fails, the folder is from then on like one that the session has yet to claim. */
static int folder_reclaim(struct session *session, struct error *error)
{
	struct output *output = &session->output;

	if (!output_claim(output, error)) {
		if (!folder_is_anothers(session))
			return 0;
		output_release(output);
		fail(error,
		     "\"%s\" now holds the trace of another session, so this one records no more.\nDestroy it, and create it again.",
		     output->path);
	}
	output->resumed = false;
	return -1;
}

/* The main thread may need any user's trace later, and could not read it then. */
static void traces_resume(struct session *session)
{
	const struct channel *channel;
	AUTO_JSON *found = folder_glob(session, "ust/uid/[0-9]*");

	for (size_t i = 0; i < json_array_size(found); i++) {
		const char *path = json_string_value(json_array_get(found, i));
		uid_t uid = (uid_t)strtoul(strrchr(path, '/') + 1, NULL, 10);
		struct trace *trace = session_trace(session, DOMAIN_USER, uid);

		if (!trace->resumed)
			file_sink_resume_trace(&session->files, trace);
	}
	cds_list_for_each_entry(channel, &session->channels, link) {
		struct trace *trace = channel->config->domain == DOMAIN_KERNEL ?
					      session_trace(session, DOMAIN_KERNEL, 0) :
					      NULL;

		if (trace && !trace->resumed)
			file_sink_resume_trace(&session->files, trace);
	}
}

/* No segment may be compressed until its stream has cut it back to the ledger. */
static void compression_hold(struct session *session, bool held)
{
	MAY_WAIT_IF(session->files.compressor);

	if (session->files.compressor)
		compressor_hold(session->files.compressor, held);
}

static void files_trim(struct file_sink *files)
{
	ON_FILES_OF(&files->output->rights);
	struct trim trim = { .compressor = files->compressor };

	trim_folder(files->output->fd, "kernel", &trim);
	trim_folder(files->output->fd, "ust", &trim);
}

static void files_mend(struct session *session)
{
	json_t *unfinished = json_object_get(session->inheritance, "unfinished"), *item;
	struct error error;
	const char *key;

	json_object_foreach(unfinished, key, item) {
		AUTO_FREE char *path = wire_bytes(item);

		snapshot_abandon(session, path);
	}
	if (!session->output.resumed)
		return;
	if (folder_reclaim(session, &error)) {
		note(&session->notes, "%s", error.text);
		return;
	}
	rotation_resume_files(session);
	files_trim(&session->files);
	traces_resume(session);
	WRITE_ONCE(session->files.is_watched, session->recording);
}

static bool channel_has_buffer(const struct channel *channel, uint64_t id)
{
	const struct buffer *buffer;

	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (buffer->open && buffer->id == id)
			return true;
	}
	return false;
}

static bool folder_is_lost(const struct session *session)
{
	return session->sink == &session->files.sink && session->output.fd < 0;
}

static void lost_buffer_note(struct channel *channel, uid_t uid, uint64_t whole_ns)
{
	struct gap gap = { .cause = GAP_DAEMON_KILLED,
			   .domain = channel->config->domain,
			   .uid = uid,
			   .begin_ns = whole_ns,
			   .end_ns = GAP_OPEN };

	if (json_flag(channel->session->inheritance, "flushed"))
		return;
	/* The kernel's gap lasts until the new buffer has its rules. */
	if (gap.domain == DOMAIN_KERNEL) {
		gap_note(channel->config->notes, &gap, KERNEL_SUBJECT);
		return;
	}
	if (!folder_is_lost(channel->session))
		gap.end_ns = clock_now_ns();
	gap_note(channel->config->notes, &gap, "user %u", (unsigned int)uid);
}

static void channel_resume(struct channel *channel, struct cds_list_head *settled)
{
	const json_t *object = inheritance_channel(channel->session->inheritance, channel->config);
	json_t *buffers = json_object_get(object, "buffers"), *buffer;
	struct error error;
	size_t i;

	counts_parse(&channel->past_counts, json_object_get(object, "past"));
	channel->past_untold = json_count(object, "untold");
	counts_parse(&channel->cleared_counts, json_object_get(object, "cleared"));
	if (!json_flag(object, "opened"))
		return;
	channel->config->contexts.unshown_mask = (uint32_t)json_count(object, "unshown");
	channel->has_past = channel->dumped = true;
	/* No metadata is written first, since a full disk must not cost the channel its rings. */
	if (!folder_is_lost(channel->session) && channel_open(channel, &error))
		note(channel->config->notes, "%s", error.text);
	channel_replace_unopened(channel);
	json_for_each(buffers, i, buffer) {
		if (!channel_has_buffer(channel, json_count(buffer, "id")))
			lost_buffer_note(channel, (uid_t)json_count(buffer, "uid"),
					 channel_settle_remains(channel, buffer, settled));
	}
	if (channel->config->domain != DOMAIN_KERNEL)
		return;
	if (!json_array_size(buffers))
		lost_buffer_note(channel, GAP_ANY_USER, 0);
	kernel_buffer_review_pids(channel_first_buffer(channel), &channel->session->kernel_pids);
}

static void relay_resume(struct session *session)
{
	const struct channel *channel;
	struct error error;

	if (!relay_finish_resuming(session->relay)) {
		cds_list_for_each_entry(channel, &session->channels, link)
			gap_note(&session->notes,
				 &(struct gap){ .cause = GAP_QUEUE_LOST,
						.domain = channel->config->domain,
						.uid = GAP_ANY_USER,
						.end_ns = clock_now_ns() },
				 "channel \"%s\"", channel->config->name);
	}
	if (relay_start(session->relay, &error))
		note(&session->notes, "%s", error.text);
}

/* The keys of channels that were not taken over are about to be forgotten. */
static void kernel_leftovers_end(const json_t *saved)
{
	json_t *channel;
	size_t i;

	json_for_each(json_object_get(saved, "channels"), i, channel) {
		if (json_flag(channel, "kernel"))
			kernel_buffer_abandon(inheritance_buffer(channel, NULL));
	}
}

/* Takes over a reference to a saved session that could not be rebuilt. */
static void lost_session_end(void *arg)
{
	AUTO_JSON *saved = arg;

	kernel_leftovers_end(saved);
}

static void channel_reopen(struct channel *channel)
{
	struct error error;

	if (channel->opened && channel_open(channel, &error))
		note(channel->config->notes, "%s", error.text);
}

static void buffers_resume(struct session *session, struct cds_list_head *settled)
{
	struct channel *channel;

	session->rotation.due_ns = clock_now_ns() + session->rotation.period_ns;
	session->applied_ns = clock_now_ns();
	cds_list_for_each_entry(channel, &session->channels, link)
		channel_resume(channel, settled);
	rotation_resume_chunk(session);
	kernel_leftovers_end(session->inheritance);
	/* An arena may have come since its channel was opened. */
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (channel->config->domain == DOMAIN_USER)
			channel_reopen(channel);
	}
}

/* Takes over the session's turn, and ends it. */
static void session_resume(void *arg)
{
	struct session *session = arg;
	struct buffer *remains, *next;
	CDS_LIST_HEAD(settled);
	struct error error;

	kernel_channels_rebuild(session);
	compression_hold(session, true);
	files_mend(session);
	buffers_resume(session, &settled);
	compression_hold(session, false);
	relay_resume(session);
	session->phase = SESSION_LIVE;
	control_notify();

	if (session_apply(session, &error))
		note(&session->notes, "%s", error.text);
	if (!folder_is_lost(session))
		gaps_end(&session->notes, GAP_DAEMON_KILLED, clock_now_ns(), KERNEL_SUBJECT);
	if (!session->recording)
		session_flush(session);
	gap_store_update(session);
	sessions_save();
	cds_list_for_each_entry_safe(remains, next, &settled, link)
		buffer_put(remains);
	if (!--nr_resuming)
		control_notify();
	session_end_turn(session);
	wake_main_thread();
}

/* Takes over a reference to the saved trigger. */
static void trigger_restore(void *arg)
{
	AUTO_JSON *saved = arg;
	AUTO_JSON *reply = json_object();
	struct rights owner;
	struct request request = { .verb_tables = verb_tables,
				   .message = json_object_get(saved, "request"),
				   .client = &owner,
				   .reply = reply,
				   .inheritance = saved };

	rights_parse(&owner, json_object_get(saved, "owner"));
	if (request_dispatch(&request)) {
		AUTO_FREE char *name = wire_bytes(json_object_get(request.message, "trigger"));

		bad_news_add(owner.uid,
			     "trigger \"%s\" did not outlive the daemon that was killed: %s", name,
			     request.error.text);
	}
	state_drop_trigger(saved);
	sessions_save();
	if (!--nr_resuming)
		control_notify();
}

/* Leaves the caller with the turn of every session. */
static void sessions_rebuild(bool (*is_wanted)(const json_t *saved))
{
	struct arena *arena;
	json_t *saved;
	size_t i;

	json_for_each(json_object_get(state, "sessions"), i, saved) {
		if ((!is_wanted || is_wanted(saved)) && session_rebuild(saved))
			continue;
		if (worker_start(lost_session_end, json_incref(saved)))
			lost_session_end(saved);
	}
	cds_list_for_each_entry(arena, &arenas, link)
		slots_retire_reserved(arena);
}

/* Until the sessions are resumed, what is theirs in tracefs looks like any leftover. */
static void leftovers_remove(void *unused)
{
	CONTROL_AWAIT(!nr_resuming);
	kernel_leftovers_remove();
}

void resume_finish(bool (*is_wanted)(const json_t *saved))
{
	AUTO_JSON *inheritance = state;
	struct session *session;
	uint64_t deadline_ns, now_ns;
	json_t *saved;
	size_t i;
	struct arena *arena;

	if (inheritance_lacks_arena(json_object_get(state, "sessions")))
		arenas_await_strays();
	sessions_rebuild(is_wanted);
	state = NULL;
	json_for_each(json_object_get(inheritance, "triggers"), i, saved)
		state_keep_trigger(saved);
	sessions_are_being_rebuilt = false;
	cds_list_for_each_entry(session, &sessions, link) {
		nr_resuming++;
		if (worker_start(session_resume, session))
			session_resume(session);
	}
	json_for_each(json_object_get(inheritance, "triggers"), i, saved) {
		json_object_set_new(json_incref(saved), "place", json_integer((json_int_t)i));
		nr_resuming++;
		if (!may_hang(json_object_get(saved, "request")) ||
		    worker_start(trigger_restore, saved))
			trigger_restore(saved);
	}
	worker_start(leftovers_remove, NULL);
	deadline_ns = weft_now_ns() + MENDING_WAIT_NS;
	while (nr_resuming && (now_ns = weft_now_ns()) < deadline_ns)
		control_await(deadline_ns - now_ns);

	sessions_save();
	cds_list_for_each_entry(arena, &arenas, link) {
		if (inheritance)
			sessions_publish(arena);
	}
}
