// SPDX-License-Identifier: MIT
#include "daemon/session/publish.h"

#include <string.h>
#include <sys/param.h>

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

#define ARENA_SUBJECT "the programs of user %u"

static bool arena_had_programs(const struct arena *arena)
{
	return READ_ONCE(arena->view.state->nr_programs);
}

/* Returns when the arena's first program began, or the present time if it has had none. */
static uint64_t arena_began_ns(const struct arena *arena)
{
	uint64_t now_ns = clock_now_ns();

	return arena_had_programs(arena) ? MIN(READ_ONCE(arena->view.state->began_ns), now_ns) :
					   now_ns;
}

static void arena_gap_note(struct session *session, const struct arena *arena, enum gap_cause cause,
			   uint64_t begin_ns, uint64_t end_ns)
{
	const struct gap gap = { .cause = cause,
				 .domain = DOMAIN_USER,
				 .uid = arena->uid,
				 .begin_ns = begin_ns,
				 .end_ns = end_ns };

	gap_note(&session->notes, &gap, ARENA_SUBJECT, (unsigned int)arena->uid);
}

static bool channel_has_slot(const struct channel *channel, const struct arena *arena,
			     uint16_t slots)
{
	struct buffer *buffer = slots ? buffer_in(channel, arena) : NULL;

	return buffer && slots >> user_buffer_slot(buffer) & 1;
}

/* Notes a gap in each session that has one of @slots, from the arena's first program until now. */
static void first_events_note(struct arena *arena, uint16_t slots)
{
	uint64_t began_ns = arena_began_ns(arena), now_ns = clock_now_ns();
	struct session *session;
	struct channel *channel;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			/* A session whose start has yet to return has missed nothing. */
			if (channel_has_slot(channel, arena, slots) && session->shown_recording)
				arena_gap_note(session, arena, GAP_FIRST_EVENTS, began_ns, now_ns);
		}
	}
}

static void gateless_note(const struct arena *arena, uint16_t slots)
{
	struct session *session;
	struct channel *channel;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			if (channel_has_slot(channel, arena, slots))
				note(&session->notes,
				     "a registry of user %u has no room for more filters, so the programs that use it count the filtered events as lost. Restart them.",
				     (unsigned int)arena->uid);
		}
	}
}

static bool channel_records_programs(const struct channel *channel)
{
	return channel->config->domain == DOMAIN_USER && channel->enabled &&
	       channel->session->recording && !cds_list_empty(&channel->config->rules);
}

/* Whether the session records programs, and the arena lacks its rules or a buffer. */
static bool is_unserved(const struct session *session, const struct arena *arena)
{
	const struct channel *channel;

	cds_list_for_each_entry(channel, &session->channels, link) {
		/* Otherwise a command is still opening the channel, and has yet to return. */
		bool due = channel->opened || session->phase == SESSION_RESUMING;

		if (due && channel_records_programs(channel) &&
		    (arena->lacks_rules || !buffer_in(channel, arena)))
			return true;
	}
	return false;
}

/* Marks or unmarks the session's buffers in the arena. Returns whether one had the mark. */
static bool belated_exchange(struct session *session, const struct arena *arena, bool belated)
{
	struct channel *channel;
	struct buffer *buffer;
	bool before = false;

	cds_list_for_each_entry(channel, &session->channels, link) {
		cds_list_for_each_entry(buffer, &channel->buffers, link) {
			if (buffer->arena != arena)
				continue;
			before |= buffer->belated;
			buffer->belated = belated;
		}
	}
	return before;
}

/* Call it once the arena has the session's rules, or has failed to take them. */
static void unserved_note(struct session *session, const struct arena *arena, uint64_t since_ns)
{
	bool had_programs = arena_had_programs(arena);

	if (belated_exchange(session, arena, false) && had_programs)
		arena_gap_note(session, arena, GAP_UNSERVED, arena_began_ns(arena), clock_now_ns());
	if (!is_unserved(session, arena))
		return;
	/* The session will publish once it has resumed, and nothing is missing unless a program
	 * comes first. */
	if (session->phase == SESSION_RESUMING && !had_programs && !arena->lacks_rules)
		belated_exchange(session, arena, true);
	else
		arena_gap_note(session, arena, GAP_UNSERVED, since_ns, GAP_OPEN);
}

static int arena_publish(struct arena *arena, struct rule_set_misses *misses, struct error *error)
{
	struct session *session;
	struct channel *channel;
	struct rule_set set;

	rule_set_init(&set);
	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link)
			channel_add_rules(channel, arena, &set);
	}
	arena->lacks_rules = rule_set_publish(&set, arena, misses, error);
	return arena->lacks_rules ? -1 : 0;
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
	/* In the persistent region the kernel takes its share first, whatever the order of
	 * channels. */
	for (int is_first = !!session->persistence.recording; is_first >= 0; is_first--) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			if (!cds_list_empty(&channel->config->rules) &&
			    (!is_first || channel->config->domain == DOMAIN_KERNEL) &&
			    (channel_store_traces(channel, error) || channel_open(channel, error)))
				return -1;
		}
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

static bool any_session_records_programs(void)
{
	const struct session *session;
	const struct channel *channel;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			if (channel_records_programs(channel))
				return true;
		}
	}
	return false;
}

/* The gap stays open, since the program and its children may run for any time. */
void sessions_note_unattached(uid_t uid, uint64_t age_ns)
{
	uint64_t now_ns = clock_now_ns();
	const struct gap gap = { .cause = GAP_UNATTACHED,
				 .domain = DOMAIN_USER,
				 .uid = uid,
				 .begin_ns = now_ns - MIN(age_ns, now_ns),
				 .end_ns = GAP_OPEN };
	const struct channel *channel;
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			if (channel->config->domain == DOMAIN_USER)
				gap_note(&session->notes, &gap, "a program of user %u", uid);
		}
	}
}

void sessions_update_arenas(void)
{
	adoption_take_unattached(sessions_note_unattached);
	/* The mark comes first: a program finds it, or we find that program's arena. */
	adoption_announce(any_session_records_programs());
	if (arenas_update())
		adoption_announce(any_session_records_programs());
}

/* Such an arena's programs keep their tallies until a new daemon has resumed every session. */
static bool arena_awaits_resumption(const struct arena *arena)
{
	return !arena->admitted && !arena->rules_generation;
}

static int arenas_apply(struct session *session, struct error *error)
{
	uint64_t now_ns = clock_now_ns();
	struct arena *arena;
	int result = 0;

	cds_list_for_each_entry(arena, &arenas, link) {
		struct rule_set_misses misses = { 0 };
		struct error cause;
		int err;

		if (arena_awaits_resumption(arena))
			continue;
		err = arena_publish(arena, &misses, &cause);
		first_events_note(arena, misses.uncounted);
		gateless_note(arena, misses.gateless);
		/* Another user or a container can spoil its arena. That must not stop the session.
		 */
		if (err && arena->own)
			result = fail(error, "%s", cause.text);
		else if (err)
			note(&session->notes, "%s", cause.text);
	}
	/* A gap lasts until the rules are published, and one whose cause remains opens again. */
	gaps_end(&session->notes, GAP_UNSERVED, clock_now_ns(), NULL);
	cds_list_for_each_entry(arena, &arenas, link) {
		if (!arena_awaits_resumption(arena))
			unserved_note(session, arena, now_ns);
	}
	return result;
}

int session_apply(struct session *session, struct error *error)
{
	struct channel *channel;
	int result;

	if (session->phase == SESSION_RESUMING)
		return 0;
	session_date_change(session);
	if (session->recording && channels_open(session, error))
		return -1;
	sessions_update_arenas();
	/*
	 * We also publish the buffers that another session's command has opened, and not yet saved.
	 */
	if (any_session_records())
		sessions_save();

	result = arenas_apply(session, error);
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

void sessions_publish(struct arena *arena)
{
	struct rule_set_misses misses = { 0 };
	struct session *session;
	struct error error;
	int err = arena_publish(arena, &misses, &error);

	first_events_note(arena, misses.uncounted | (arena->half_adopted ? misses.wanting : 0));
	arena->half_adopted = false;
	/* Once the adoption is finished, the next daemon could not tell that there was a gap. */
	sessions_save_gaps();
	if (adoption_finish(arena))
		first_events_note(arena, misses.wanting);
	cds_list_for_each_entry(session, &sessions, link) {
		unserved_note(session, arena, arena_began_ns(arena));
		if (err)
			note(&session->notes, "%s", error.text);
	}
}

void sessions_adopt(struct arena *arena)
{
	struct session *session;
	struct channel *channel;
	struct error error;

	arena->half_adopted = adoption_was_cut_short(arena);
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

/* The gap of an arena ends with that arena, unless it also stands for another of the same user. */
static void unserved_end(struct session *session, const struct arena *leaving)
{
	AUTO_FREE char *subject = format_text(ARENA_SUBJECT, (unsigned int)leaving->uid);
	const struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		if (arena != leaving && arena->uid == leaving->uid && is_unserved(session, arena))
			return;
	}
	gaps_end(&session->notes, GAP_UNSERVED, clock_now_ns(), subject);
}

void sessions_forget(struct arena *arena)
{
	struct session *session;
	struct channel *channel;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link)
			channel_forget(channel, arena);
		unserved_end(session, arena);
	}
	wake_main_thread();
}
