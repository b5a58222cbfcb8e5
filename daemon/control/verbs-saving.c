// SPDX-License-Identifier: MIT
/* A saved session is the requests that would make it again. */
#include <string.h>

#include "daemon/control/request.h"
#include "daemon/session/current.h"
#include "daemon/session/dump.h"
#include "daemon/session/lifecycle.h"
#include "daemon/session/status.h"

/* Takes over @members. */
static void request_add(json_t *requests, const char *verb, const struct channel *channel,
			json_t *members)
{
	json_t *message = json_pack("{ss}", "verb", verb), *value;
	const char *key;

	if (channel && channel->config->domain == DOMAIN_KERNEL)
		json_object_set_new(message, "kernel", json_true());
	if (channel)
		json_object_set_new(message, "channel", wire_text(channel->config->name));
	json_object_foreach(members, key, value) {
		if (!json_is_null(value))
			json_object_set(message, key, value);
	}
	json_decref(members);
	json_array_append_new(requests, message);
}

static json_t *rule_members(const struct rule *rule)
{
	json_t *members = json_pack("{s[o]}", "names", wire_text(rule->patterns));

	json_object_update_new(members, rule_json(rule));
	json_object_del(members, "name");
	json_object_del(members, "enabled");
	json_object_set_new(members, "disabled", json_boolean(!rule->enabled));
	return members;
}

static void channel_save(json_t *requests, const struct channel *channel)
{
	const struct rule *rule;

	request_add(requests, "enable-channel", channel, settings_json(&channel->config->settings));
	if (channel->config->contexts.count)
		request_add(requests, "add-context", channel,
			    json_pack("{so}", "names", contexts_json(&channel->config->contexts)));
	cds_list_for_each_entry(rule, &channel->config->rules, link)
		request_add(requests, "enable-event", channel, rule_members(rule));
	if (!channel->enabled)
		request_add(requests, "disable-channel", channel, NULL);
}

static void trackers_save(json_t *requests, struct session *session)
{
	AUTO_JSON *trackers = trackers_json(session);
	const char *name;
	json_t *values;

	json_object_foreach(trackers, name, values) {
		bool kernel = session_tracker(session, name) == &session->kernel_pids;

		if (json_array_size(values))
			request_add(requests, "track", NULL,
				    json_pack("{sb ss sO so*}", "kernel", kernel, "attribute", name,
					      "values", values, "children",
					      kernel && session->kernel_pids.alone ? json_false() :
										     NULL));
		else if (json_is_array(values))
			request_add(requests, "untrack", NULL,
				    json_pack("{so* ss sb}", "kernel", kernel ? json_true() : NULL,
					      "attribute", name, "all", true));
	}
}

/* Returns NULL for 0, so that the member is left out. */
static json_t *setting_json(uint64_t value)
{
	return value ? json_integer((json_int_t)value) : NULL;
}

static void flight_save(json_t *requests, const struct session *session)
{
	const struct snapshot_output *output = &session->snapshots.output;
	const struct rotation *rotation = &session->rotation;

	if (output->path && !session->output_parent)
		request_add(requests, "add-snapshot-output", NULL,
			    json_pack("{so so so*}", "name", wire_text(output->name), "output",
				      wire_text(output->path), "max_bytes",
				      setting_json(output->most_bytes)));
	if (rotation_size_bytes(session) || rotation->period_ns || rotation->keep_bytes)
		request_add(requests, "enable-rotation", NULL,
			    json_pack("{so* so* so*}", "size_bytes",
				      setting_json(rotation_size_bytes(session)), "period_us",
				      setting_json(rotation->period_ns / NS_PER_US), "keep_bytes",
				      setting_json(rotation->keep_bytes)));
}

json_t *session_requests(struct session *session)
{
	const char *folder = session->output_parent ? session->output_parent : session->output.path;
	json_t *requests = json_array();
	const struct channel *channel;

	request_add(requests, "create", NULL,
		    json_pack("{so so* so* so* so? so? so* so*}", "session",
			      wire_text(session->name), "persistent",
			      session->persistence.recording ? json_true() : NULL, "snapshot",
			      session->snapshots.mode ? json_true() : NULL, "compress",
			      session->compresses ? json_true() : NULL,
			      session->output_parent ? "output_parent" : "output",
			      folder ? wire_text(folder) : NULL, "url",
			      session->url ? wire_text(session->url) : NULL, "live_us",
			      setting_json(session->url ? session->sink->live_us : 0), "pipe",
			      session->pipe_path ? wire_text(session->pipe_path) : NULL));
	cds_list_for_each_entry(channel, &session->channels, link)
		channel_save(requests, channel);
	trackers_save(requests, session);
	flight_save(requests, session);
	if (session->recording)
		request_add(requests, "start", NULL, NULL);
	return requests;
}

static int run_save(struct request *request)
{
	json_t *requests = session_requests(request->session);

	triggers_save(request, requests);
	reply_set(request, "requests", requests);
	return 0;
}

struct loaded {
	struct session *session; /* the load has its turn */
	struct session *replaced; /* the load keeps it from being freed */
	size_t start_index; /* of the request that starts it; 0 if there is none */
};

struct load {
	struct request *request;
	struct loaded *sessions;
	size_t count;
	size_t index; /* of the request in hand */
};

/* Whether another command is building a session of the same name. */
static bool name_is_being_loaded(const struct session *session)
{
	const struct session *other;

	cds_list_for_each_entry(other, &sessions, link) {
		if (other != session && other->hidden && !other->condition &&
		    !strcmp(other->name, session->name))
			return true;
	}
	return false;
}

static int name_claim(struct load *load, struct loaded *loaded)
{
	struct request *request = load->request;
	const char *name = loaded->session->name;
	struct session *first = session_find(name);

	for (struct loaded *other = load->sessions; other < loaded; other++) {
		if (!strcmp(other->session->name, name))
			return fail_as(&request->error, "session-exists",
				       "the session \"%s\" is there twice.", name);
	}
	if (first == loaded->session)
		return 0;
	if (!member_is_true(request, "force") || !session_is_visible(first, request->client) ||
	    name_is_being_loaded(loaded->session))
		return fail_as(
			&request->error, "session-exists",
			"there is already a session \"%s\".\nReplace it with --force, or use --override-name.",
			name);
	loaded->replaced = session_get(first);
	return 0;
}

static int load_step(struct load *load, json_t *message)
{
	const char *verb = json_string_value(json_object_get(message, "verb"));
	bool creates = verb && !strcmp(verb, "create");
	struct loaded *loaded =
		&load->sessions[creates || !load->count ? load->count : load->count - 1];
	AUTO_JSON *reply = json_object();
	struct request step = request_step(load->request, message, loaded->session, reply);

	step.loading = true;
	step.load = load->request;
	if (!creates && !loaded->session)
		return fail(&load->request->error, "a saved session starts with \"create\".");
	if (request_dispatch(&step)) {
		load->request->error = step.error;
		return -1;
	}
	if (json_object_get(reply, "start"))
		loaded->start_index = load->index;
	if (!creates)
		return 0;
	loaded->session = step.session;
	load->count++;
	return name_claim(load, loaded);
}

/* The session that replaces this one may want the same folder. */
static void unused_folder_release(struct session *session)
{
	if (!session_take_turn(session))
		return;
	if (!session->recording && cds_list_empty(&session->traces))
		output_release(&session->output);
	session_end_turn(session);
}

/* All folders are claimed first, since that may well fail, and a start leaves files behind. */
static int load_start(struct load *load)
{
	struct loaded *end = load->sessions + load->count;
	struct error *error = &load->request->error;

	for (struct loaded *loaded = load->sessions; loaded < end; loaded++) {
		load->index = loaded->start_index;
		if (loaded->replaced)
			unused_folder_release(loaded->replaced);
		if (loaded->start_index && output_claim(&loaded->session->output, error))
			return -1;
	}
	for (struct loaded *loaded = load->sessions; loaded < end; loaded++) {
		load->index = loaded->start_index;
		if (loaded->start_index && session_start(loaded->session, error))
			return -1;
	}
	return 0;
}

static int load_build(struct load *load)
{
	json_t *message;

	json_for_each(member(load->request, "requests"), load->index, message) {
		if (load_step(load, message))
			return -1;
	}
	return load_start(load);
}

static void loaded_undo(struct loaded *loaded)
{
	session_destroy(loaded->session);
	session_end_turn(loaded->session);
	if (loaded->replaced)
		session_put(loaded->replaced);
}

/* At every moment, the name stands for either the old session or the new. */
static void loaded_show(struct loaded *loaded)
{
	struct session *replaced = loaded->replaced;
	bool replaces = replaced && session_take_turn(replaced);

	if (replaces) {
		session_finish(replaced);
		output_release(&replaced->output);
		current_replace(replaced, loaded->session);
	}
	loaded->session->hidden = false;
	if (replaces) {
		session_destroy(replaced);
		session_end_turn(replaced);
	}
	if (replaced)
		session_put(replaced);
	if (loaded->session->recording)
		session_dump_state(loaded->session);
	session_end_turn(loaded->session);
}

static int run_load(struct request *request)
{
	AUTO_FREE struct loaded *all =
		must(calloc(json_array_size(member(request, "requests")) + 1, sizeof(*all)));
	struct load load = { request, all, 0, 0 };
	json_t *names;

	if (load_build(&load)) {
		reply_set(request, "index", json_integer((json_int_t)load.index));
		while (load.count)
			loaded_undo(&all[--load.count]);
		triggers_end_load(request, false);
		return -1;
	}

	names = json_array();
	for (struct loaded *loaded = all; loaded < all + load.count; loaded++) {
		json_array_append_new(names, wire_text(loaded->session->name));
		loaded_show(loaded);
	}
	triggers_end_load(request, true);
	reply_set(request, "sessions", names);
	return 0;
}

const struct verb saving_verbs[] = {
	{ "save", VERB_SESSION | VERB_QUERY | VERB_NO_TURN, "", run_save },
	{ "load", 0, "requests:O force:b", run_load },
	{ .name = "" },
};
