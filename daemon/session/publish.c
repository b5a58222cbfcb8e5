// SPDX-License-Identifier: MIT
#include "daemon/session/publish.h"

#include <err.h>
#include <string.h>

#include "daemon/arena/adoption.h"
#include "daemon/arena/arenas.h"
#include "daemon/arena/rule-set.h"
#include "daemon/base/wake.h"
#include "daemon/kernel/buffer.h"
#include "daemon/session/retained-channel.h"
#include "daemon/user/buffer.h"

bool sessions_are_being_rebuilt;

/* Returns NULL unless the channel records in that arena. */
static struct buffer *buffer_in(const struct channel *channel, const struct arena *arena)
{
	struct buffer *buffer;

	if (!channel || !channel->enabled || !channel->session->recording)
		return NULL;
	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		/*
		 * The rings that a killed daemon left take events even before we have opened them.
		 */
		if (buffer->arena == arena &&
		    (channel->session->phase == SESSION_RESUMING ? buffer->continues :
								   buffer->open))
			return buffer;
	}
	return NULL;
}

static void channel_add_rules(struct channel *channel, struct arena *arena, struct rule_set *set)
{
	const struct channel *retaining = retained_channel_find(channel->session);
	struct buffer *buffer = buffer_in(channel, arena);
	struct rule *rule;

	if (!buffer)
		return;
	rule_set_track(set, user_buffer_slot(buffer), channel->session->trackers);
	cds_list_for_each_entry(rule, &channel->config->rules, link) {
		struct rule narrowed = *rule;

		if (!rule->enabled)
			continue;
		narrowed.patterns = memcpy(must(malloc(rule->patterns_bytes)), rule->patterns,
					   rule->patterns_bytes);
		if (retaining != channel && buffer_in(retaining, arena))
			retained_channel_exclude(retaining, &narrowed);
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
	struct buffer *buffer = channel_first_buffer(channel);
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

	retained_channel_prepare(session);
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (!cds_list_empty(&channel->config->rules) &&
		    (channel_store_traces(channel, error) || channel_open(channel, error)))
			return -1;
	}
	return 0;
}

static bool any_session_records(void)
{
	const struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		if (session->recording)
			return true;
	}
	return false;
}

int session_apply(struct session *session, struct error *error)
{
	struct channel *channel;
	struct arena *arena;
	int result = 0;

	if (session->phase == SESSION_RESUMING)
		return 0;
	session->applied_ns = clock_now_ns();
	if (session->recording && channels_open(session, error))
		return -1;
	/*
	 * We also publish the buffers that another session's command has opened, and not yet saved.
	 */
	if (any_session_records())
		sessions_save();

	arenas_announce(any_session_records());
	cds_list_for_each_entry(arena, &arenas, link) {
		struct error cause;

		if (!arena_publish(arena, &cause))
			continue;
		/* Another user can spoil their own arena, and that must not stop the session. */
		if (arena->uid == geteuid())
			result = fail(error, "%s", cause.text);
		else
			note(&session->notes, "%s", cause.text);
	}
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (channel->config->domain == DOMAIN_KERNEL)
			result |= kernel_apply(channel, error);
	}
	return result;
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
		if (channel->config->domain == DOMAIN_USER)
			return session->recording;
	}
	return false;
}

void sessions_publish(struct arena *arena)
{
	struct session *session;
	struct channel *channel;
	struct error error;
	bool in_time;

	if (arena_publish(arena, &error))
		warnx("%s", error.text);
	in_time = arenas_admit(arena);
	cds_list_for_each_entry(session, &sessions, link) {
		bool missed = !in_time;

		cds_list_for_each_entry(channel, &session->channels, link)
			missed |= session->phase == SESSION_RESUMING && channel->enabled &&
				  channel->config->domain == DOMAIN_USER &&
				  !buffer_in(channel, arena);
		if (missed && session_records_programs(session))
			note(&session->notes,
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
			if (channel->config->domain == DOMAIN_USER &&
			    session->phase < SESSION_ENDING &&
			    channel_add_arena(channel, arena, &error))
				note(&session->notes, "%s", error.text);
		}
	}
	if (sessions_are_being_rebuilt)
		return;
	sessions_save();
	sessions_publish(arena);
}

static void channel_forget(struct channel *channel, const struct arena *arena)
{
	struct buffer *buffer;

	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (buffer->arena != arena)
			continue;
		buffer->abandoned = true;
		channel->session->chores |= CHORE_FINISH_BUFFERS;
	}
}

void sessions_forget(struct arena *arena)
{
	struct session *session;
	struct channel *channel;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link)
			channel_forget(channel, arena);
	}
	wake_main_thread();
}
