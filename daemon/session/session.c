// SPDX-License-Identifier: MIT
#include "daemon/session/session.h"

#include <err.h>
#include <stdarg.h>
#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/base/clock.h"
#include "daemon/drain/drain.h"
#include "daemon/session/follow.h"
#include "daemon/kernel/buffer.h"
#include "daemon/relay/relay.h"
#include "daemon/control/resume.h"
#include "daemon/session/retained-channel.h"
#include "daemon/control/state.h"
#include "daemon/arena/rule-set.h"
#include "daemon/trigger/trigger.h"
#include "daemon/user/buffer.h"

/* The offset is two readings of clocks, between which the daemon may be preempted. */
#define DATE_NOISE_NS 250000000

CDS_LIST_HEAD(sessions);

struct session *session_create(const char *name, const char *path, const struct rights *owner)
{
	struct session *session = NEW(struct session);

	output_init(&session->output, path, owner);
	session->name = must(strdup(name));
	session->created = time(NULL);
	session->clock_source = clock_best_source();
	session->epoch_offset_ns = clock_epoch_offset_ns();
	session->snapshots.unfinished = json_object();
	CDS_INIT_LIST_HEAD(&session->channels);
	CDS_INIT_LIST_HEAD(&session->traces);
	cds_list_add_tail(&session->link, &sessions);
	return session;
}

void session_destroy(struct session *session)
{
	struct channel *channel, *next_channel;
	struct trace *trace, *next_trace;

	session_finish(session);
	cds_list_for_each_entry_safe(channel, next_channel, &session->channels, link)
		channel_destroy(channel);
	cds_list_for_each_entry_safe(trace, next_trace, &session->traces, link)
		trace_destroy(trace);
	for (int i = 0; i < MAX_NOTES; i++)
		free(session->notes[i]);
	for (int i = 0; i < NR_USER_TRACKERS; i++)
		tracker_reset(&session->trackers[i], true);
	tracker_reset(&session->kernel_pids, true);
	relay_destroy(session->output.relay);
	output_free(&session->output);
	snapshot_output_free(&session->snapshots.output);
	json_decref(session->snapshots.unfinished);
	free(session->output_parent);
	cds_list_del(&session->link);
	free(session->name);
	free(session);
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

void session_note(struct session *session, const char *format, ...)
{
	struct error note;
	va_list args;
	int i = 0;

	va_start(args, format);
	vsnprintf(note.text, sizeof(note.text), format, args);
	va_end(args);
	while (i < MAX_NOTES && session->notes[i] && strcmp(session->notes[i], note.text) != 0)
		i++;
	if (i < MAX_NOTES && !session->notes[i])
		session->notes[i] = must(strdup(note.text));
}

json_t *session_notes_json(const struct session *session)
{
	json_t *notes = json_array();

	for (int i = 0; i < MAX_NOTES && session->notes[i]; i++)
		json_array_append_new(notes, wire_text(session->notes[i]));
	return notes;
}

const char *session_folder(const struct session *session)
{
	return session->output.path ? session->output.path : session->snapshots.output.path;
}

int64_t session_date_shift_ns(const struct session *session)
{
	int64_t shift_ns = clock_epoch_offset_ns() - session->epoch_offset_ns;

	return llabs(shift_ns) < DATE_NOISE_NS ? 0 : shift_ns;
}

struct trace *session_trace(struct session *session, enum domain domain, uid_t uid,
			    struct error *error)
{
	struct trace_identity identity = {
		.domain = domain,
		.uid = uid,
		.name = session->name,
		.created = session->created,
		.epoch_offset_ns = session->epoch_offset_ns,
	};
	struct trace *trace;

	cds_list_for_each_entry(trace, &session->traces, link) {
		if (trace->identity.domain == domain && trace->identity.uid == uid)
			return trace;
	}
	trace = trace_create(&session->output, &identity, error);
	if (!trace)
		return NULL;
	trace->nr_stream_classes = session->first_stream_id;
	cds_list_add_tail(&trace->link, &session->traces);
	return trace;
}

/* NULL unless the channel records there. */
static struct buffer *buffer_in(const struct channel *channel, const struct arena *arena)
{
	struct buffer *buffer;

	if (!channel || !channel->enabled || !channel->session->recording)
		return NULL;
	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (buffer->arena == arena && buffer->open)
			return buffer;
	}
	return NULL;
}

static void channel_add_rules(struct channel *channel, struct arena *arena, struct rule_set *set)
{
	const struct channel *retaining = retention_find(channel->session);
	struct buffer *buffer = buffer_in(channel, arena);
	struct rule *rule;

	if (!buffer)
		return;
	rule_set_track(set, user_buffer_slot(buffer), channel->session->trackers);
	cds_list_for_each_entry(rule, &channel->rules, link) {
		struct rule narrowed = *rule;

		if (!rule->enabled)
			continue;
		narrowed.patterns = memcpy(must(malloc(rule->patterns_bytes)), rule->patterns,
					   rule->patterns_bytes);
		if (retaining != channel && buffer_in(retaining, arena))
			retention_exclude(retaining, &narrowed);
		rule_set_add(set, &narrowed, user_buffer_slot(buffer));
		free(narrowed.patterns);
	}
}

static int arena_publish(struct arena *arena, struct error *error)
{
	struct session *session;
	struct channel *channel;
	struct rule_set set;

	rule_set_init(&set);
	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link)
			channel_add_rules(channel, arena, &set);
	}
	return rule_set_publish(&set, arena, error);
}

static int kernel_apply(struct channel *channel, struct error *error)
{
	struct buffer *buffer = cds_list_first_entry(&channel->buffers, struct buffer, link);
	const struct session *session = channel->session;

	if (!buffer->open)
		return 0;
	if (session->recording && kernel_buffer_track(buffer, &session->kernel_pids, error))
		return -1;
	return kernel_buffer_select(buffer, session->recording && channel->enabled, error);
}

/* A channel with no rule stays shut, so that it can still be given contexts. */
static int channels_open(struct session *session, struct error *error)
{
	struct channel *channel;

	retention_prepare(session);
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (!cds_list_empty(&channel->rules) && channel_open(channel, error))
			return -1;
	}
	return 0;
}

int session_apply(struct session *session, struct error *error)
{
	bool any_recording = false;
	struct channel *channel;
	struct session *other;
	struct arena *arena;
	int result = 0;

	if (resume_is_under_way())
		return 0;
	session->applied_ns = clock_now_ns();
	if (session->recording && channels_open(session, error))
		return -1;
	if (session->recording)
		state_save();
	cds_list_for_each_entry(other, &sessions, link)
		any_recording |= other->recording;
	arenas_announce(any_recording);
	cds_list_for_each_entry(arena, &arenas, link) {
		struct error cause;

		if (!arena_publish(arena, &cause))
			continue;
		/* Another user can spoil their own arena, and that must not stop the session. */
		if (arena->uid == geteuid())
			result = fail(error, "%s", cause.text);
		else
			session_note(session, "%s", cause.text);
	}
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (channel->domain == DOMAIN_KERNEL)
			result |= kernel_apply(channel, error);
	}
	return result;
}

int session_start(struct session *session, struct error *error)
{
	if (relay_start(session->output.relay, error) || output_claim(&session->output, error))
		return -1;
	session->recording = true;
	session->began_ns = session->began_ns ? session->began_ns : clock_now_ns();
	session->rotation.began = session->rotation.began ? session->rotation.began : time(NULL);
	session->rotation.due_ns = clock_now_ns() + session->rotation.period_ns;
	if (!session_apply(session, error))
		return 0;
	session_stop(session);
	return -1;
}

int session_redate(struct session *session, struct error *error)
{
	struct trace *trace;
	int err = 0;

	session->epoch_offset_ns = clock_epoch_offset_ns();
	cds_list_for_each_entry(trace, &session->traces, link) {
		int trace_err = trace_redate(trace, session->epoch_offset_ns);

		err = err ? err : trace_err;
	}
	return err ? fail(error, "cannot write the metadata: %s.", strerror(-err)) : 0;
}

void session_for_each_buffer(struct session *session,
			     void (*visit)(struct buffer *buffer, void *arg), void *arg)
{
	struct channel *channel;
	struct buffer *buffer;

	cds_list_for_each_entry(channel, &session->channels, link) {
		cds_list_for_each_entry(buffer, &channel->buffers, link) {
			if (buffer->open)
				visit(buffer, arg);
		}
	}
}

static void flush_visit(struct buffer *buffer, void *arg)
{
	drain_flush(buffer);
}

void session_flush(struct session *session)
{
	relay_flush_begin(session->output.relay);
	session_for_each_buffer(session, flush_visit, NULL);
	relay_flush_end(session->output.relay, false);
}

static void finish_visit(struct buffer *buffer, void *arg)
{
	buffer_finish(buffer);
}

void session_stop(struct session *session)
{
	struct error error;

	session->recording = false;
	if (session_apply(session, &error))
		session_note(session, "%s", error.text);
	session_flush(session);
}

void session_finish(struct session *session)
{
	relay_flush_begin(session->output.relay);
	if (session->recording)
		session_stop(session);
	triggers_let_go(session);
	followers_finish(session);
	session_for_each_buffer(session, finish_visit, NULL);
	rotation_finish(session);
	relay_flush_end(session->output.relay, true);
}

void sessions_ask_for_state(void)
{
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link)
		store_release(&arena->table->state_requests, arena->table->state_requests + 1);
}

static bool session_records_programs(const struct session *session)
{
	const struct channel *channel;

	cds_list_for_each_entry(channel, &session->channels, link) {
		if (channel->domain == DOMAIN_USER)
			return session->recording;
	}
	return false;
}

void sessions_publish(struct arena *arena)
{
	struct session *session;
	struct error error;

	if (arena_publish(arena, &error))
		warnx("%s", error.text);
	if (arenas_admit(arena))
		return;
	cds_list_for_each_entry(session, &sessions, link) {
		if (session_records_programs(session))
			session_note(
				session,
				"the first programs of user %u began before the daemon was ready for them. Their events until then are missing, and not counted.",
				(unsigned int)arena->uid);
	}
}

void sessions_adopt(struct arena *arena)
{
	struct session *session;
	struct channel *channel;
	struct error error;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			if (channel->domain == DOMAIN_USER &&
			    (channel_add_arena(channel, arena, &error) ||
			     (channel->opened && channel_open(channel, &error))))
				session_note(session, "%s", error.text);
		}
	}
	if (resume_is_under_way())
		return;
	state_save();
	sessions_publish(arena);
}

void sessions_forget(struct arena *arena)
{
	struct buffer *buffer, *next;
	struct session *session;
	struct channel *channel;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			cds_list_for_each_entry_safe(buffer, next, &channel->buffers, link) {
				if (buffer->arena == arena)
					buffer_destroy(buffer);
			}
		}
	}
	state_save();
}
