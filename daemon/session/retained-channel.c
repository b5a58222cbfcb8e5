// SPDX-License-Identifier: MIT
#include "daemon/session/retained-channel.h"

#include "daemon/event/binary-map.h"

#define CHANNEL_NAME "retained-events"

/* Programs name their objects in bursts, and small blocks keep the spare rings small. */
#define BLOCK_BYTES (64 * KIB)
#define NR_BLOCKS 32

static struct channel *user_channel_find(const struct session *session, bool retain)
{
	struct channel *channel;

	cds_list_for_each_entry(channel, &session->channels, link) {
		if (channel->config->domain == DOMAIN_USER &&
		    channel->config->settings.retain == retain)
			return channel;
	}
	return NULL;
}

struct channel *retained_channel_find(const struct session *session)
{
	return user_channel_find(session, true);
}

struct channel *retained_channel_get(struct session *session, struct error *error)
{
	struct channel *channel = retained_channel_find(session), *model;
	struct channel_settings settings = { .block_bytes = BLOCK_BYTES,
					     .blocks = NR_BLOCKS,
					     .retain = true };

	if (channel)
		return channel;
	/* Its probes wait for room, and wake the daemon, as those of the first channel do. */
	model = user_channel_find(session, false);
	if (model) {
		if (model->config->settings.mode == WEFT_MODE_BLOCK)
			settings.mode = WEFT_MODE_BLOCK;
		settings.timeout_us = model->config->settings.timeout_us;
		settings.read_timer_us = model->config->settings.read_timer_us;
		settings.switch_timer_us = model->config->settings.switch_timer_us;
	}
	channel = channel_create(session, CHANNEL_NAME, DOMAIN_USER, &settings, error);
	for (const char *const *glob = binary_map_globs; channel && *glob; glob++)
		cds_list_add_tail(&rule_create(*glob, error)->link, &channel->config->rules);
	if (channel)
		cds_list_add_tail(&rule_create(SHARED_LOCK_EVENT, error)->link,
				  &channel->config->rules);
	return channel;
}

static void contexts_borrow(struct channel *retaining)
{
	const struct channel *channel;

	contexts_add(&retaining->config->contexts, context_find("vpid", DOMAIN_USER));
	cds_list_for_each_entry(channel, &retaining->session->channels, link) {
		for (unsigned int i = 0; i < channel->config->contexts.count; i++) {
			if (channel->config->domain == DOMAIN_USER &&
			    channel->config->contexts.items[i]->group < WEFT_NR_CONTEXT_GROUPS)
				contexts_add(&retaining->config->contexts,
					     channel->config->contexts.items[i]);
		}
	}
}

void retained_channel_prepare(struct session *session)
{
	struct channel *channel = retained_channel_find(session);
	struct error error;

	if (!channel && user_channel_find(session, false) &&
	    (session->snapshots.mode || rotation_is_used(session))) {
		channel = retained_channel_get(session, &error);
		if (!channel)
			note(&session->notes, "the map of binaries is not repeated: %s",
			     error.text);
	}
	if (channel && !channel->opened)
		contexts_borrow(channel);
}

void retained_channel_exclude(const struct channel *retaining, struct rule *rule)
{
	const struct rule *retained;
	struct error error;

	cds_list_for_each_entry(retained, &retaining->config->rules, link) {
		if (retained->enabled)
			rule_exclude(rule, retained->patterns, &error);
	}
}
