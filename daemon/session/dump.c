// SPDX-License-Identifier: MIT
#include "daemon/session/dump.h"

#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/event/filter.h"
#include "daemon/session/publish.h"
#include "daemon/session/retained-channel.h"
#include "daemon/user/statedump.h"
#include "lib/shared/filter.h"
#include "lib/shared/family.h"

static bool filter_passes(const struct filter *filter, const struct description *event,
			  const struct weft_subject *subject)
{
	size_t size_bytes = filter_code(filter)->size_bytes;
	AUTO_FREE struct weft_filter *code =
		memcpy(must(malloc(size_bytes)), filter_code(filter), size_bytes);

	return weft_filter_bind(code, size_bytes, weft_desc_locate, event->raw) &&
	       weft_filter_run(code, size_bytes, subject);
}

/* With no @subject, returns whether the channel could want the event with any values. */
static bool channel_wants(const struct channel *channel, const struct description *event,
			  const struct weft_subject *subject)
{
	const struct channel *retaining = retained_channel_find(channel->session);
	const struct rule *rule;

	if (retaining && retaining != channel && retaining->enabled &&
	    channel_wants(retaining, event, NULL))
		return false;
	cds_list_for_each_entry(rule, &channel->config->rules, link) {
		if (rule->enabled && rule_matches(rule, event) &&
		    (!subject || !rule->filter || filter_passes(rule->filter, event, subject)))
			return true;
	}
	return false;
}

static bool dump_wants(void *channel, const struct description *event,
		       const struct weft_subject *subject)
{
	return channel_wants(channel, event, subject);
}

static bool channel_wants_dump(const struct channel *channel, const struct statedump *statedump)
{
	for (int i = 0; i < WEFT_DUMP_LOAD; i++) {
		if (i != WEFT_DUMP_UNLOAD &&
		    channel_wants(channel, statedump->descriptions[i], NULL))
			return true;
	}
	return false;
}

bool session_tracks(const struct session *session, const struct process_identity *identity)
{
	const struct tracker *pids = &session->trackers[TRACK_VPID];

	return tracker_has(pids, weft_family_key((uint32_t)identity->ids.pid,
						 pids->families ? identity->namespaces.pid : 0)) &&
	       tracker_has(&session->trackers[TRACK_VUID], identity->credentials.uid) &&
	       tracker_has(&session->trackers[TRACK_VGID], identity->credentials.gid);
}

void programs_survey(struct survey *survey, enum survey_detail detail)
{
	AUTO_FREE const void **bases = NULL;
	const struct arena *arena;
	size_t count = 0;

	cds_list_for_each_entry(arena, &arenas, link) {
		bases = must(reallocarray(bases, count + 1, sizeof(*bases)));
		bases[count++] = arena->base;
	}
	survey_take(survey, bases, count, detail);
}

static void programs_find(struct session *session, struct survey *survey)
{
	uint64_t began_ns = clock_now_ns();

	programs_survey(survey, SURVEY_BINARIES);
	if (survey->silent_pid)
		gap_note(&session->notes,
			 &(struct gap){ .cause = GAP_DUMP_HUNG,
					.uid = GAP_ANY_USER,
					.begin_ns = began_ns,
					.end_ns = clock_now_ns() },
			 "the state dump of process %d", survey->silent_pid);
}

/* Only the holder of the session's turn changes its rules and trackers. */
static void buffer_dump(struct buffer *buffer, const struct session *session,
			const struct statedump *statedump, const struct survey *survey)
{
	MAY_WAIT;

	for (const struct program *program = survey->programs; program; program = program->next) {
		if (program->arena_base == buffer->arena->base &&
		    session_tracks(session, &program->identity))
			statedump_write(statedump, buffer, program);
	}
}

void session_dump_new_channels(struct session *session)
{
	struct statedump statedump = { .ns = session->applied_ns, .wants = dump_wants };
	struct survey survey = { 0 };
	struct channel *channel;
	bool surveyed = false;
	struct buffer *buffer;

	statedump_init(&statedump);
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (!channel->enabled || channel->dumped)
			continue;
		if (channel->config->domain == DOMAIN_KERNEL) {
			buffer = channel_first_buffer(channel);
			channel->dumped =
				channel->opened &&
				buffer->ops->dump_state(buffer, &buffer->own, statedump.ns);
			continue;
		}
		channel->dumped = channel_wants_dump(channel, &statedump);
		if (!channel->dumped || !channel->opened)
			continue;
		if (!surveyed)
			programs_find(session, &survey);
		surveyed = true;
		statedump.arg = channel;
		cds_list_for_each_entry(buffer, &channel->buffers, link) {
			if (buffer->open)
				buffer_dump(buffer, session, &statedump, &survey);
		}
	}
	survey_free(&survey);
	statedump_free(&statedump);
}

void session_dump_state(struct session *session)
{
	struct channel *channel;

	cds_list_for_each_entry(channel, &session->channels, link)
		channel->dumped = false;
	session_dump_new_channels(session);
	sessions_ask_for_state();
}
