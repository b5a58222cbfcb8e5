// SPDX-License-Identifier: MIT
/* The requests that are about triggers. */
#include <err.h>
#include <string.h>

#include "daemon/control/request.h"
#include "daemon/event/filter.h"
#include "daemon/kernel/filter.h"
#include "daemon/session/lifecycle.h"
#include "daemon/session/status.h"
#include "daemon/trigger/shot.h"
#include "daemon/trigger/trigger.h"

#define MAX_TRIGGERS 64
#define MAX_TIME_NS (3600 * NS_PER_S)

/* The rate of an action that writes files. */
#define DEFAULT_INTERVAL_NS (10 * NS_PER_S)
#define DEFAULT_BURST 5
#define MAX_BURST 1000000

/*
 * A span's channel holds the events of some milliseconds at the highest rate. The channel for a
 * program's event can be tiny, since only the count matters, and each event wakes the daemon.
 */
#define BLOCK_BYTES (64 * KIB)
#define NR_BLOCKS 128
#define URGENT_BLOCK_BYTES (4 * KIB)

/* An enable-event request has these members too. */
#define RULE_MEMBERS \
	"kernel:b exclusions:S filter:s level:n level_only:b syscall:b probe:s userspace_probe:s"

static const char action_names[NR_ACTION_KINDS][20] = {
	[ACTION_START] = "start-session",
	[ACTION_STOP] = "stop-session",
	[ACTION_ROTATE] = "rotate-session",
	[ACTION_SNAPSHOT] = "snapshot-session",
};

static int bounds_parse(struct action *action, const json_t *object, struct error *error)
{
	bool has_interval = json_object_get(object, "interval_ns");
	bool has_burst = json_object_get(object, "burst");

	if ((json_object_get(object, "keep_bytes") || json_object_get(object, "keep_count")) &&
	    action->kind != ACTION_SNAPSHOT)
		return fail(
			error,
			"only a snapshot action has a limit on what it keeps.\nFor a session's archives, use \"weft enable-rotation --keep\".");
	if ((has_interval || has_burst) && action->kind < ACTION_ROTATE)
		return fail(error, "only a snapshot or a rotation has an interval or a burst.");
	if (action->kind >= ACTION_ROTATE)
		action->interval_ns =
			has_interval ? json_count(object, "interval_ns") : DEFAULT_INTERVAL_NS;
	action->burst = has_burst ? json_count(object, "burst") : DEFAULT_BURST;
	if (action->interval_ns > MAX_TIME_NS)
		return fail(error, "an action's interval is at most an hour.");
	if (!action->burst || action->burst > MAX_BURST)
		return fail(error, "an action's burst is from 1 to %d.", MAX_BURST);
	kept_init(&action->kept, object);
	if ((int64_t)action->kept.most_bytes < 0 || (int64_t)action->kept.most_count < 0)
		return fail(error, "a limit on what an action keeps cannot be negative.");
	return 0;
}

static int action_parse(struct action *action, json_t *object, struct error *error)
{
	json_int_t every = 1, once_after = 0, after_ns = 0, max_bytes = 0, bound;
	const char *kind, *session, *name = NULL, *output = NULL;
	json_error_t cause;

	if (json_unpack_ex(object, &cause, JSON_STRICT,
			   "{ss ss s?I s?I s?I s?s s?s s?I s?I s?I s?I s?I}", "action", &kind,
			   "session", &session, "every", &every, "once_after", &once_after,
			   "after_ns", &after_ns, "name", &name, "output", &output, "max_bytes",
			   &max_bytes, "interval_ns", &bound, "burst", &bound, "keep_bytes", &bound,
			   "keep_count", &bound))
		return fail(error, "an action is malformed: %s.", cause.text);
	while (action->kind < NR_ACTION_KINDS && strcmp(kind, action_names[action->kind]) != 0)
		action->kind++;
	if (action->kind == NR_ACTION_KINDS)
		return fail(
			error,
			"an action is start-session, stop-session, rotate-session or snapshot-session, not \"%s\".",
			kind);
	if ((after_ns || name || output || max_bytes) && action->kind != ACTION_SNAPSHOT)
		return fail(error, "only a snapshot has a time after, a name, a folder or a size.");
	action->repeats = !json_object_get(object, "once_after");
	if ((action->repeats ? every : once_after) < 1)
		return fail(error, "the count of a rate policy is at least 1.");
	if ((uint64_t)after_ns > MAX_TIME_NS)
		return fail(error, "a snapshot goes on for at most an hour after its trigger.");
	action->count = (uint64_t)(action->repeats ? every : once_after);
	action->after_ns = (uint64_t)after_ns;
	action->session = wire_bytes(json_object_get(object, "session"));
	return name_check("session", action->session, error) ||
	       bounds_parse(action, object, error) ||
	       snapshot_output_parse(&action->output, object, error);
}

static int actions_parse(struct request *request, struct trigger *trigger)
{
	json_t *actions = member(request, "actions"), *object;
	size_t i;

	if (!json_array_size(actions) || json_array_size(actions) > MAX_ACTIONS)
		return fail(&request->error, "a trigger has from 1 to %d actions.", MAX_ACTIONS);
	json_for_each(actions, i, object) {
		struct action *action = &trigger->actions[trigger->nr_actions++];
		struct session *session;

		action->condition = &trigger->condition;
		action->owner = &trigger->owner;
		action->failure = &trigger->failure;
		if (action_parse(action, object, &request->error))
			return -1;
		if (action->output.path && !request->inheritance &&
		    snapshot_folder_vet(action->output.path, request->client, &request->error))
			return -1;
		session = session_find_for(action->session, request->client);
		if (!session)
			reply_warn(
				request,
				"there is no session \"%s\", so that action does nothing until there is.",
				action->session);
		else if (action->kind == ACTION_SNAPSHOT && session_streams(session))
			reply_warn(request, "session \"%s\" was not made with --snapshot.",
				   action->session);
	}
	return 0;
}

/* A system call's events have their direction in their names. */
static int syscall_globs(struct request *request, struct condition *condition)
{
	AUTO_FREE char *direction = member_text(request, "direction");

	if (direction && (condition->limit_ns ||
			  (strcmp(direction, "entry") != 0 && strcmp(direction, "exit") != 0)))
		return fail(&request->error,
			    "a system call's direction is entry or exit, and a span has both.");
	condition->event = format_text("*syscall_%s_*", condition->limit_ns ? "entry" :
							direction	    ? direction :
									      "*");
	condition->end = condition->limit_ns ? format_text("*syscall_exit_*") : NULL;
	return 0;
}

static int condition_parse(struct request *request, struct condition *condition)
{
	AUTO_FREE char *filter = member_text(request, "filter");
	bool syscall = member_is_true(request, "syscall");

	condition_init(condition);
	condition->limit_ns = json_count(request->message, "limit_ns");
	condition->key = member_text(request, "key");
	if (!member(request, "event"))
		return fail(&request->error, "a trigger needs the name of an event.");
	if (!member(request, "limit_ns") && (member(request, "end") || condition->key))
		return fail(&request->error, "a span needs a limit.");
	if (member(request, "limit_ns") &&
	    (condition->limit_ns < NS_PER_US || condition->limit_ns > MAX_TIME_NS))
		return fail(&request->error, "a span's limit is from 1 us to an hour.");
	if (condition->limit_ns && syscall == !!member(request, "end"))
		return fail(&request->error,
			    "a span is a system call, or has an event that ends it.");
	if (condition->limit_ns && filter) {
		condition->filter = filter_compile(filter, member_domain(request), &request->error);
		if (!condition->filter)
			return -1;
	}
	if (syscall)
		return syscall_globs(request, condition);
	/*
	 * Unless the condition is a span, its channel holds only events that its rule has matched.
	 */
	condition->event = condition->limit_ns ? member_text(request, "event") : must(strdup("*"));
	condition->end = member_text(request, "end");
	if (condition->end && member_domain(request) == DOMAIN_KERNEL &&
	    (strchr(condition->event, ':') || strchr(condition->end, ':')))
		return fail(&request->error,
			    "a span takes kernel events by the names that \"weft list -k\" shows.");
	if (condition->end && !strcmp(condition->event, condition->end))
		return fail(&request->error, "a span cannot begin and end with the same event.");
	return 0;
}

/* Takes over @message. */
static int session_step(struct request *request, struct trigger *trigger, const char *verb,
			json_t *message)
{
	AUTO_JSON *reply = json_object();
	struct request step = request_step(request, message, trigger->session, reply);
	json_t *warning;
	int result;
	size_t i;

	json_object_update_new(message, json_pack("{ss so sb}", "verb", verb, "channel",
						  wire_text(trigger->name), "kernel",
						  member_is_true(request, "kernel")));
	result = request_dispatch(&step);
	json_decref(message);
	if (result)
		request->error = step.error;
	json_for_each(json_object_get(reply, "warnings"), i, warning)
		reply_warn(request, "%s", json_string_value(warning));
	return result;
}

/*
 * The condition, not the rule, applies a span's filter. A beginning that the filter rejects must
 * still be seen, or its end would be paired with another beginning.
 */
static json_t *rule_message(const struct request *request, const struct condition *condition)
{
	json_t *message = json_pack("{s[OO*]}", "names", member(request, "event"),
				    member(request, "end")),
	       *value;
	const char *key;

	json_object_foreach(request->message, key, value) {
		AUTO_FREE char *label = format_text(" %s:", key);

		if (strstr(" " RULE_MEMBERS, label) && !(condition->end && !strcmp(key, "filter")))
			json_object_set(message, key, value);
	}
	return message;
}

static int session_fill(struct request *request, struct trigger *trigger)
{
	enum domain domain = member_domain(request);
	const struct condition *condition = &trigger->condition;
	bool urgent = domain == DOMAIN_USER && !condition->end;
	struct channel *channel;

	if (session_step(request, trigger, "enable-channel",
			 json_pack("{ss si si sb}", "mode", "overwrite", "block_bytes",
				   (int)(urgent ? URGENT_BLOCK_BYTES : BLOCK_BYTES), "blocks",
				   urgent	  ? 2 :
				   condition->end ? NR_BLOCKS :
						    NR_BLOCKS / 8,
				   "sized", false)))
		return -1;
	channel = cds_list_first_entry(&trigger->session->channels, struct channel, link);
	channel->config->urgent = urgent;
	if (condition->end)
		contexts_add(&channel->config->contexts,
			     context_find(domain == DOMAIN_USER ? "vtid" : "tid", domain));
	channel->config->contexts.unshown_mask = filter_context_mask(condition->filter);
	return session_step(request, trigger, "enable-event", rule_message(request, condition)) ||
	       session_start(trigger->session, &request->error);
}

static int session_build(struct request *request, struct trigger *trigger)
{
	int result;

	trigger->session = session_create(trigger->name, request->client);
	trigger->session->condition = &trigger->condition.consumer;
	result = session_fill(request, trigger);
	session_end_turn(trigger->session);
	return result;
}

static bool trigger_is_visible(const struct trigger *trigger, const struct rights *client)
{
	return trigger->message && !trigger->load &&
	       (!client->uid || client->uid == trigger->owner.uid);
}

/* Prefers the client's own trigger. With @only_own it also finds one that is being added. */
static struct trigger *trigger_find(const char *name, const struct rights *client, bool only_own)
{
	struct trigger *trigger, *found = NULL;

	cds_list_for_each_entry(trigger, &triggers, link) {
		if (!strcmp(trigger->name, name) &&
		    (only_own ? trigger->owner.uid == client->uid :
				trigger_is_visible(trigger, client) &&
					(!found || trigger->owner.uid == client->uid)))
			found = trigger;
	}
	return found;
}

static int name_choose(struct request *request, struct trigger *trigger)
{
	const struct trigger *other;
	unsigned int count = 0;

	cds_list_for_each_entry(other, &triggers, link)
		count++;
	if (count >= MAX_TRIGGERS)
		return fail(&request->error,
			    "the daemon has %d triggers, which is its limit.\nRemove some first.",
			    MAX_TRIGGERS);
	trigger->name = member_text(request, "trigger");
	other = trigger->name ? trigger_find(trigger->name, request->client, true) : NULL;
	if (other && !(request->load && member_is_true(request->load, "force") &&
		       trigger_is_visible(other, request->client)))
		return fail_as(&request->error, "trigger-exists",
			       "there is already a trigger \"%s\".%s", trigger->name,
			       request->load ? "\nReplace it with --force." : "");
	for (count = 0;
	     !other && (!trigger->name || trigger_find(trigger->name, request->client, true));) {
		free(trigger->name);
		trigger->name = format_text("trigger%u", count++);
	}
	return name_check("trigger", trigger->name, &request->error);
}

/* The trigger's worker has yet to run, since we have held the control lock since its start. */
static void counts_restore(struct trigger *trigger, const json_t *saved)
{
	AUTO_FREE char *failure = wire_bytes(json_object_get(saved, "failure"));
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	trigger->resumed_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
	trigger->nr_outages = json_count(saved, "outages") + 1;
	fail(&trigger->failure, "%s", failure);
	gaps_restore(&trigger->session->notes, json_object_get(saved, "gaps"));
	trigger->nr_taken = json_count(saved, "fired");
	add_relaxed(&trigger->condition.nr_fired, trigger->nr_taken);
	add_relaxed(&trigger->condition.nr_unseen, json_count(saved, "unseen"));
	add_relaxed(&trigger->condition.nr_forgotten, json_count(saved, "forgotten"));
	for (unsigned int i = 0; i < trigger->nr_actions; i++)
		action_restore(&trigger->actions[i],
			       json_array_get(json_object_get(saved, "actions"), i),
			       trigger->nr_taken);
}

/* A new daemon restores some triggers on workers, which run in any order. */
static void trigger_insert(struct trigger *trigger, const json_t *saved)
{
	struct trigger *next;

	trigger->place = saved ? json_count(saved, "place") : UINT64_MAX;
	cds_list_for_each_entry(next, &triggers, link) {
		if (next->place > trigger->place) {
			cds_list_add_tail(&trigger->link, &next->link);
			return;
		}
	}
	cds_list_add_tail(&trigger->link, &triggers);
}

/* Keeps a trigger that a new daemon cannot add again in the list, where its user will see why. */
static void lost_trigger_insert(const struct request *request)
{
	struct trigger *trigger = NEW(struct trigger);

	trigger->owner = *request->client;
	trigger->name = member_text(request, "trigger");
	trigger->message = json_deep_copy(request->message);
	trigger->lost = json_deep_copy(request->inheritance);
	fail(&trigger->failure, "it sees nothing, since a new daemon could not add it again: %s",
	     request->error.text);
	trigger_insert(trigger, request->inheritance);
}

/* Returns the trigger's request, as it would be with this name or with none. */
static json_t *message_named(const struct trigger *trigger, json_t *name)
{
	json_t *message = json_copy(trigger->message);

	json_object_del(message, "home");
	json_object_del(message, "trigger");
	json_object_set(message, "trigger", name);
	return message;
}

/* A trigger outlives its sessions, and may be saved with several, so a load often finds it there.
 */
static bool is_loaded_already(const struct request *request)
{
	json_t *name = member(request, "trigger");
	const struct trigger *trigger;

	cds_list_for_each_entry(trigger, &triggers, link) {
		AUTO_JSON *message = message_named(
			trigger, name ? json_object_get(trigger->message, "trigger") : NULL);

		if (trigger->owner.uid == request->client->uid && !trigger->lost &&
		    (!trigger->load || trigger->load == request->load) &&
		    json_equal(message, request->message))
			return true;
	}
	return false;
}

static int run_add_trigger(struct request *request)
{
	struct trigger *trigger;

	if (request->load && is_loaded_already(request))
		return 0;
	trigger = NEW(struct trigger);
	trigger->load = request->load;
	CDS_INIT_LIST_HEAD(&trigger->link);
	trigger->owner = *request->client;
	if (name_choose(request, trigger)) {
		trigger_destroy(trigger);
		return -1;
	}
	/* The name is taken from here on, though building the session may wait. */
	trigger_insert(trigger, request->inheritance);
	if (actions_parse(request, trigger) || condition_parse(request, &trigger->condition) ||
	    session_build(request, trigger) ||
	    (!trigger->load && trigger_start(trigger, &request->error))) {
		trigger_destroy(trigger);
		if (request->inheritance)
			lost_trigger_insert(request);
		return -1;
	}
	if (request->inheritance)
		counts_restore(trigger, request->inheritance);
	trigger->message = json_deep_copy(request->message);
	json_object_del(trigger->message, "home");
	json_object_set_new(trigger->message, "trigger", wire_text(trigger->name));
	reply_set(request, "trigger", wire_text(trigger->name));
	return 0;
}

static struct trigger *loaded_find(const struct request *load)
{
	struct trigger *trigger;

	cds_list_for_each_entry(trigger, &triggers, link) {
		if (trigger->load == load)
			return trigger;
	}
	return NULL;
}

void triggers_end_load(struct request *load, bool succeeded)
{
	struct trigger *trigger, *replaced;

	while ((trigger = loaded_find(load))) {
		replaced = succeeded ? trigger_find(trigger->name, load->client, false) : trigger;
		if (succeeded) {
			trigger->load = NULL;
			trigger_start(trigger, &trigger->failure);
		}
		if (replaced && replaced->owner.uid == load->client->uid)
			trigger_destroy(replaced);
	}
}

static bool acts_on(const struct trigger *trigger, const struct session *session)
{
	json_t *action;
	size_t i;

	json_for_each(json_object_get(trigger->message, "actions"), i, action) {
		AUTO_FREE char *name = wire_bytes(json_object_get(action, "session"));

		if (session_find_for(name, &trigger->owner) == session)
			return true;
	}
	return false;
}

/* Whoever loads a trigger owns it, so another user's would come back with other rights. */
void triggers_save(struct request *request, json_t *requests)
{
	const struct trigger *trigger;

	cds_list_for_each_entry(trigger, &triggers, link) {
		if (!trigger_is_visible(trigger, request->client) ||
		    !acts_on(trigger, request->session))
			continue;
		if (trigger->owner.uid == request->client->uid)
			json_array_append_new(
				requests, message_named(trigger, json_object_get(trigger->message,
										 "trigger")));
		else
			reply_warn(request, "trigger \"%s\" is user %u's, so it is not saved.",
				   trigger->name, (unsigned int)trigger->owner.uid);
	}
}

static int run_remove_trigger(struct request *request)
{
	AUTO_FREE char *name = member_text(request, "trigger");
	struct trigger *trigger = name ? trigger_find(name, request->client, false) : NULL;

	if (!trigger)
		return fail_as(
			&request->error, "no-trigger",
			"there is no trigger \"%s\".\n\"weft list-triggers\" shows those that there are.",
			name ? name : "");
	trigger_destroy(trigger);
	return 0;
}

/* The members that a list and the next daemon both get. */
static json_t *counts_json(const struct trigger *trigger)
{
	const struct condition *condition = &trigger->condition;

	return json_pack("{sI sI sI sI so?}", "fired", (json_int_t)READ_ONCE(condition->nr_fired),
			 "unseen", (json_int_t)READ_ONCE(condition->nr_unseen), "forgotten",
			 (json_int_t)READ_ONCE(condition->nr_forgotten), "outages",
			 (json_int_t)trigger->nr_outages, "failure",
			 *trigger->failure.text ? wire_text(trigger->failure.text) : NULL);
}

static void watch_describe(json_t *status, const struct trigger *trigger)
{
	struct session *session = trigger->session;
	const struct channel *channel =
		cds_list_first_entry(&session->channels, struct channel, link);
	struct gap_list gaps = gaps_select(&session->notes, 0, 0);
	const struct rule *rule;
	json_t *action;
	size_t i;

	json_for_each(json_object_get(status, "actions"), i, action)
		json_object_update_new(action, action_status(&trigger->actions[i]));
	cds_list_for_each_entry(rule, &channel->config->rules, link)
		json_array_append_new(json_object_get(status, "rules"), rule_status(channel, rule));
	json_object_set_new(status, "notes", notes_json(&session->notes));
	json_object_set_new(status, "gaps", gap_list_json(&gaps, session->epoch_offset_ns));
	free(gaps.items);
}

static json_t *trigger_status(const struct trigger *trigger)
{
	json_t *status = json_deep_copy(trigger->message);

	json_object_del(status, "verb");
	json_object_update_new(status, counts_json(trigger));
	json_object_update_new(
		status, json_pack("{sI sb sI s[] s[] s[]}", "uid", (json_int_t)trigger->owner.uid,
				  "busy", trigger_is_busy(trigger), "resumed_ns",
				  (json_int_t)trigger->resumed_ns, "rules", "notes", "gaps"));
	if (!trigger->lost)
		watch_describe(status, trigger);
	return status;
}

static int run_list_triggers(struct request *request)
{
	const struct trigger *trigger;
	json_t *list = json_array();

	cds_list_for_each_entry(trigger, &triggers, link) {
		if (trigger_is_visible(trigger, request->client))
			json_array_append_new(list, trigger_status(trigger));
	}
	reply_set(request, "triggers", list);
	return 0;
}

static json_t *trigger_save(const struct trigger *trigger)
{
	json_t *saved = counts_json(trigger), *actions = json_array();

	for (unsigned int i = 0; i < trigger->nr_actions; i++) {
		json_t *action = action_save(&trigger->actions[i], json_count(saved, "fired"));

		shot_list(&trigger->actions[i], json_object_get(action, "kept"));
		json_array_append_new(actions, action);
	}
	json_object_update_new(saved,
			       json_pack("{sO so so so}", "request", trigger->message, "owner",
					 rights_json(&trigger->owner), "actions", actions, "gaps",
					 gaps_save(&trigger->session->notes)));
	return saved;
}

json_t *triggers_json(void)
{
	const struct trigger *trigger;
	json_t *list = json_array();

	cds_list_for_each_entry(trigger, &triggers, link) {
		if (trigger->message && !trigger->load)
			json_array_append_new(list, trigger->lost ? json_incref(trigger->lost) :
								    trigger_save(trigger));
	}
	return list;
}

const struct verb trigger_verbs[] = {
	{ "add-trigger", VERB_LOADABLE,
	  "trigger:s event:s end:s key:s limit_ns:n direction:s actions:O " RULE_MEMBERS,
	  run_add_trigger },
	{ "remove-trigger", 0, "trigger:s", run_remove_trigger },
	{ "list-triggers", VERB_QUERY, "", run_list_triggers },
	{ .name = "" },
};
