// SPDX-License-Identifier: MIT
#include "daemon/session/coverage.h"

#include <sys/param.h>

#include "daemon/arena/arenas.h"
#include "daemon/arena/missed.h"
#include "daemon/arena/registry.h"
#include "daemon/base/clock.h"

static void open_gaps_note(struct notes *notes)
{
	const struct gap *gap;

	for (size_t i = 0; (gap = missed_gap(i)); i++)
		gap_note(notes, gap, "%s", gap->subject);
}

static bool cause_is_open(enum gap_cause cause)
{
	const struct gap *gap;

	for (size_t i = 0; (gap = missed_gap(i)); i++) {
		if (gap->cause == cause)
			return true;
	}
	return false;
}

static void session_note_gap(struct session *session, const struct gap *gap)
{
	/* A session may have joined gaps under another subject. Those end with the last of them. */
	if (gap->end_ns != GAP_OPEN)
		gaps_end(&session->notes, gap->cause, gap->end_ns,
			 cause_is_open(gap->cause) ? gap->subject : NULL);
	/* Two folders may have had a gap of the same subject, so the one that is left opens again.
	 */
	open_gaps_note(&session->notes);
}

static bool session_has_user_channel(const struct session *session)
{
	const struct channel *channel;

	cds_list_for_each_entry(channel, &session->channels, link) {
		if (channel->config->domain == DOMAIN_USER)
			return true;
	}
	return false;
}

void sessions_note_gap(const struct gap *gap)
{
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		if (session_has_user_channel(session))
			session_note_gap(session, gap);
	}
}

bool session_await_strays(struct session *session)
{
	if (!session_has_user_channel(session))
		return false;
	arenas_await_strays();
	return cause_is_open(GAP_ARENA_UNREACHABLE);
}

void session_note_open_gaps(struct session *session)
{
	/* This daemon finds out for itself which of the last daemon's gaps go on. */
	if (session->phase == SESSION_RESUMING) {
		gaps_end(&session->notes, GAP_ARENA_REFUSED, clock_now_ns(), NULL);
		gaps_end(&session->notes, GAP_ARENA_UNREACHABLE, clock_now_ns(), NULL);
	}
	open_gaps_note(&session->notes);
}

static bool buffer_holds_events(const struct buffer *buffer)
{
	if (buffer->config->drained || !buffer->open)
		return false;
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		const struct ring *ring = &buffer->rings[i];

		if (ring->data && ring_head(ring).pos != READ_ONCE(ring->tail_pos))
			return true;
	}
	return false;
}

static bool channel_holds_events(const struct channel *channel, const struct arena *arena)
{
	const struct buffer *buffer;

	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		/* A buffer that a killed daemon left has to be opened before it can be drained. */
		if (buffer->arena == arena && (buffer->inherited || buffer_holds_events(buffer)))
			return true;
	}
	return false;
}

bool sessions_hold_events(const struct arena *arena)
{
	const struct session *session;
	const struct channel *channel;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			if (channel_holds_events(channel, arena))
				return true;
		}
	}
	return false;
}

struct tally {
	const struct rule *rule;
	unsigned int nr_matches;
};

static void event_tally(struct weft_entry *entry, const struct description *event, void *arg)
{
	struct tally *tally = arg;

	tally->nr_matches += rule_matches(tally->rule, event);
}

void channel_note_departure(struct channel *channel, const struct buffer *buffer)
{
	struct rule *rule;

	cds_list_for_each_entry(rule, &channel->config->rules, link) {
		struct tally tally = { rule, 0 };

		registry_for_each(buffer->arena->registry, event_tally, &tally);
		rule->nr_past_matches = MAX(rule->nr_past_matches, tally.nr_matches);
	}
	if (buffer_holds_events(buffer))
		gap_note(channel->config->notes,
			 &(struct gap){ .cause = GAP_ARENA_DROPPED,
					.domain = DOMAIN_USER,
					.uid = buffer->arena->uid,
					.end_ns = clock_now_ns() },
			 "ended programs of user %u", buffer->arena->uid);
}
