// SPDX-License-Identifier: MIT
/* The requests that are about channels and their contexts. */
#include <string.h>

#include "daemon/base/cpus.h"
#include "daemon/control/request.h"
#include "daemon/drain/region.h"
#include "daemon/event/counter.h"
#include "daemon/session/lives.h"
#include "daemon/session/publish.h"
#include "daemon/session/retained-channel.h"

static struct channel *channel_find(const struct request *request, const char *name)
{
	struct channel *channel;

	cds_list_for_each_entry(channel, &request->session->channels, link) {
		if (channel->config->domain == member_domain(request) &&
		    (name ? !strcmp(channel->config->name, name) :
			    !channel->config->settings.retain))
			return channel;
	}
	return NULL;
}

/* Whether @name is that of a stream of the channel @stem, such as STEM_0 or STEM_dump. */
static bool is_stream_of(const char *name, const char *stem)
{
	size_t length = strlen(stem);

	if (strncmp(name, stem, length) != 0 || name[length] != '_')
		return false;
	name += length + 1;
	if (!strcmp(name, "dump"))
		return true;
	if (!strncmp(name, "spare", strlen("spare")))
		name += strlen("spare");
	return *name && !name[strspn(name, "0123456789")];
}

/* The numbered file 0 of the stream c_1 is c_1_0, and so is the stream 0 of a channel "c_1". */
static int channel_name_check(struct request *request, const char *name, bool is_numbered)
{
	const struct channel *channel;

	if (name_check("channel", name, &request->error) || !name)
		return -1;
	cds_list_for_each_entry(channel, &request->session->channels, link) {
		const struct channel_config *other = channel->config;

		if (other->domain != member_domain(request) ||
		    is_numbered == (other->settings.file_bytes != 0))
			continue;
		if (is_numbered ? is_stream_of(other->name, name) : is_stream_of(name, other->name))
			return fail(
				&request->error,
				"channels \"%s\" and \"%s\" would write files of the same names, since --tracefile-size adds a number to a file's name.\nChoose another name.",
				other->name, name);
	}
	return 0;
}

static int persistent_check(const char *name, const struct channel_settings *settings,
			    struct error *error)
{
	uint64_t ring_bytes = settings->block_bytes * settings->blocks;

	if (settings->mode != (settings->retain ? WEFT_MODE_DISCARD : WEFT_MODE_OVERWRITE))
		return region_fail("region-mode", error);
	if (settings->sized && !region_has_room(ring_bytes * cpus_possible()))
		return region_refuse(name, (uint32_t)ring_bytes, error);
	return 0;
}

static struct channel *channel_make(struct request *request, const char *name,
				    struct channel_settings *settings)
{
	if (settings->retain && retained_channel_find(request->session)) {
		fail(&request->error, "a session has one channel of retained events.");
		return NULL;
	}
	if (request->session->snapshots.mode && !member(request, "mode") && !settings->retain)
		settings->mode = WEFT_MODE_OVERWRITE;
	if (request->session->snapshots.mode && settings->mode == WEFT_MODE_BLOCK &&
	    !settings->retain) {
		fail(&request->error,
		     "nothing makes room in a snapshot session's buffers, so probes cannot wait for it.");
		return NULL;
	}
	if (channel_name_check(request, name, settings->file_bytes))
		return NULL;
	/* The channels of a killed daemon have their room already. */
	if (request->session->persistence.recording && !request->inheritance &&
	    persistent_check(name, settings, &request->error))
		return NULL;
	return channel_create(request->session, name, member_domain(request), settings,
			      &request->error);
}

struct channel *request_channel(struct request *request, bool *made)
{
	AUTO_FREE char *given = member_text(request, "channel");
	const char *name = given ? given : DEFAULT_CHANNEL;
	struct channel *channel = channel_find(request, name), *other = channel_find(request, NULL);
	struct channel_settings settings;

	if (channel)
		return channel;
	if (!given && other) {
		(void)fail_as(
			&request->error, "channel-needed",
			"session \"%s\" has channels of its own, and none is %s.\nName one, as with -c %s.",
			request->session->name, name, other->config->name);
		return NULL;
	}
	if (!made) {
		(void)fail_as(&request->error, "no-channel",
			      "session \"%s\" has no %s channel \"%s\".", request->session->name,
			      member_domain(request) == DOMAIN_KERNEL ? "kernel" : "user", name);
		return NULL;
	}
	settings_parse(&settings, NULL, member_domain(request), &request->error);
	channel = channel_make(request, name, &settings);
	*made = channel;
	return channel;
}

static int channel_switch(struct request *request, struct channel *channel, bool enabled)
{
	bool before = channel->enabled;
	struct error ignored;

	channel->enabled = enabled;
	if (!session_apply(channel->session, &request->error)) {
		if (before && !enabled)
			lives_note_narrowing(channel->session);
		else if (enabled && !before)
			lives_note_widening(channel->session);
		return 0;
	}
	channel->enabled = before;
	session_apply(channel->session, &ignored);
	return -1;
}

static int run_enable_channel(struct request *request)
{
	AUTO_FREE char *name = member_text(request, "channel");
	struct channel *channel = name ? channel_find(request, name) : NULL;
	struct channel_settings settings;
	int nr_given = settings_parse(&settings, request->message, member_domain(request),
				      &request->error);

	if (nr_given < 0)
		return -1;
	if (!channel)
		return channel_make(request, name, &settings) ? 0 : -1;
	if (nr_given)
		return fail(
			&request->error,
			"channel \"%s\" exists, and its settings cannot change.\nChoose another name, or leave the settings out to enable it again.",
			name);
	return channel_switch(request, channel, true);
}

static int run_disable_channel(struct request *request)
{
	struct channel *channel = request_channel(request, NULL);

	return channel ? channel_switch(request, channel, false) : -1;
}

static int contexts_parse(struct request *request, struct contexts *contexts)
{
	enum domain domain = member_domain(request);
	json_t *item;
	size_t i;

	json_for_each(member(request, "names"), i, item) {
		AUTO_FREE char *name = wire_bytes(item);
		const struct context *context = context_find(name, domain);

		if (context_is_counter(name, domain)) {
			if (counters_add(contexts, name, domain, &request->error))
				return -1;
			continue;
		}
		if (context_is_counter(name, domain == DOMAIN_USER ? DOMAIN_KERNEL : DOMAIN_USER))
			return fail(&request->error, "\"%s\" is for %s.\nThese events take %sNAME.",
				    name, domain == DOMAIN_USER ? "kernel events" : "programs",
				    counter_prefix(domain));
		if (!context)
			return fail(
				&request->error,
				"%s have no context \"%s\".\n\"weft add-context --list\" shows those that there are.",
				domain == DOMAIN_KERNEL ? "kernel events" : "programs", name);
		contexts_add(contexts, context);
	}
	return counters_prove(contexts, domain, &request->error);
}

/* Fails unless the channel can take @more contexts beside those that it has. */
static int contexts_check(const struct channel *channel, const struct contexts *more,
			  struct error *error)
{
	struct contexts all = { 0 };

	if (channel->opened)
		return fail_as(
			error, "started",
			"channel \"%s\" has been recording, so its contexts are fixed.\nAdd contexts before \"weft start\", or to a new channel.",
			channel->config->name);
	if (!contexts_merge(&all, &channel->config->contexts) || !contexts_merge(&all, more))
		return fail(
			error,
			"channel \"%s\" would have more than %d counters, or %d names for them.\nGive the rest to another channel.",
			channel->config->name, WEFT_MAX_COUNTERS, MAX_COUNTER_NAMES);
	return more->nr_counter_names ? counters_prove(&all, channel->config->domain, error) : 0;
}

static bool is_addressed(const struct request *request, const struct channel *channel,
			 const struct channel *only)
{
	return only ? channel == only : channel->config->domain == member_domain(request);
}

static int run_add_context(struct request *request)
{
	struct cds_list_head *channels = &request->session->channels;
	struct channel *only = NULL, *channel;
	struct contexts contexts = { 0 };
	bool made = false;

	if (contexts_parse(request, &contexts))
		return -1;
	if (member(request, "channel") || !channel_find(request, NULL)) {
		only = request_channel(request, member(request, "channel") ? NULL : &made);
		if (!only)
			return -1;
	}
	cds_list_for_each_entry(channel, channels, link) {
		if (is_addressed(request, channel, only) &&
		    contexts_check(channel, &contexts, &request->error))
			return -1;
	}
	cds_list_for_each_entry(channel, channels, link) {
		if (is_addressed(request, channel, only))
			contexts_merge(&channel->config->contexts, &contexts);
	}
	return 0;
}

static json_t *context_names(enum domain domain)
{
	json_t *names = json_array();

	for (const struct context *context = known_contexts; context->domains; context++) {
		if (context->domains & 1U << domain)
			json_array_append_new(names, json_string(context_name(context)));
	}
	counters_list(domain, names);
	return names;
}

static int run_contexts(struct request *request)
{
	reply_set(request, "user", context_names(DOMAIN_USER));
	reply_set(request, "kernel", context_names(DOMAIN_KERNEL));
	return 0;
}

const struct verb channel_verbs[] = {
	{ "enable-channel", VERB_SESSION | VERB_LOADABLE, "kernel:b channel:s " SETTINGS_MEMBERS,
	  run_enable_channel },
	{ "disable-channel", VERB_SESSION | VERB_LOADABLE, "kernel:b channel:s",
	  run_disable_channel },
	{ "add-context", VERB_SESSION | VERB_LOADABLE, "kernel:b channel:s names:S",
	  run_add_context },
	{ "contexts", VERB_QUERY, "", run_contexts },
	{ .name = "" },
};
