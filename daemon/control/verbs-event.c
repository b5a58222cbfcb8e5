// SPDX-License-Identifier: MIT
/* The requests that are about rules, and the events that they could match. */
#include <string.h>

#include "daemon/base/nearest.h"
#include "daemon/base/tracefs-refusal.h"
#include "daemon/base/tracefs.h"
#include "daemon/control/event-list.h"
#include "daemon/control/request.h"
#include "daemon/drain/region.h"
#include "daemon/event/filter.h"
#include "daemon/kernel/buffer.h"
#include "daemon/kernel/probe.h"
#include "daemon/session/dump.h"
#include "daemon/session/lives.h"
#include "daemon/session/publish.h"
#include "daemon/session/retained-channel.h"
#include "daemon/session/status.h"

#define MAX_RULES 2048

static int probe_take(struct request *request, struct rule *rule)
{
	for (enum probe_kind kind = 0; kind < NR_PROBE_KINDS; kind++) {
		AUTO_FREE char *place = member_text(request, probe_member_name(kind));

		if (!place)
			continue;
		if (member_domain(request) != DOMAIN_KERNEL)
			return fail(&request->error,
				    "it is the kernel that plants probes.\nUse -k.");
		if (rule->probe || json_array_size(member(request, "names")) > 1)
			return fail(&request->error, "a probe has one place and one name.");
		if (kernel_probe_set(rule, kind, place, request->client, &request->error))
			return -1;
		if (rule->probe->raiser)
			reply_warn(
				request,
				"the binary is from lld or mold, so a process that Weft did not start misses \"%s\" for a moment after loading it.",
				rule->patterns);
	}
	return 0;
}

/* Unlike a program's, the kernel's events are known, so a name that matches none is wrong. */
static int kernel_rule_check(struct request *request, struct rule *rule)
{
	struct nearest nearest = { .wanted = rule->patterns };
	int err = kernel_events_refresh();
	struct error cause;
	enum rule_reach reach = kernel_rule_reach(rule, &cause);

	if (member(request, "level"))
		return fail(&request->error, "a kernel rule takes no log level.");
	if (reach == REACH_PART)
		reply_warn(request, "%s", cause.text);
	if (reach == REACH_NONE && !request->loading) {
		request->error = cause;
		return -1;
	}
	kernel_rule_find_fields(rule);
	/* A saved session may well be loaded before the modules that it traces. */
	if (kernel_rule_count(rule) || request->loading)
		return 0;
	if (kernel_rule_awaits_module(rule)) {
		reply_warn(request, "\"%s\" matches no kernel event until a module brings one.",
			   rule->patterns);
		return 0;
	}
	kernel_events_for_each(rule->syscall, kernel_event_consider, &nearest);
	return fail_as(&request->error, "no-event",
		       "\"%s\" matches no %s.\nThe nearest are %s, %s and %s.%s", rule->patterns,
		       rule->syscall ? "system call" : "kernel event", nearest.names[0],
		       nearest.names[1], nearest.names[2],
		       rule->syscall || kernel_events_are_restricted() ? "" :
		       err ? " Most events need tracefs, which this daemon cannot read." :
			     " For a module that is not loaded yet, write SYSTEM:EVENT.");
}

static int rule_fill(struct request *request, struct rule *rule)
{
	json_int_t level = json_integer_value(member(request, "level"));
	json_t *exclusions = member(request, "exclusions"), *item;
	AUTO_FREE char *filter = member_text(request, "filter");
	size_t i;

	rule->syscall = member_is_true(request, "syscall");
	rule->enabled = !member_is_true(request, "disabled");
	if (level > WEFT_LEVEL_MAX)
		return fail(&request->error, "a log level is from 0 to %d.", WEFT_LEVEL_MAX);
	if (member(request, "level")) {
		rule->level_max = (uint8_t)level;
		rule->level_min = member_is_true(request, "level_only") ? rule->level_max : 0;
	}
	if (json_array_size(exclusions) > MAX_EXCLUSIONS)
		return fail(&request->error, "a rule has at most %d exclusions.", MAX_EXCLUSIONS);
	json_for_each(exclusions, i, item) {
		AUTO_FREE char *glob = wire_bytes(item);

		if (rule_exclude(rule, glob, &request->error))
			return -1;
	}
	if (rule->syscall && member_domain(request) != DOMAIN_KERNEL)
		return fail(&request->error, "system calls are the kernel's events.\nUse -k.");
	rule->filter =
		filter ? filter_compile(filter, member_domain(request), &request->error) : NULL;
	if (filter && !rule->filter) {
		request->error.code = "bad-filter";
		return -1;
	}
	if (probe_take(request, rule))
		return -1;
	return member_domain(request) == DOMAIN_KERNEL ? kernel_rule_check(request, rule) : 0;
}

static struct rule *rule_find_equal(struct cds_list_head *rules, const struct rule *wanted)
{
	struct rule *rule;

	cds_list_for_each_entry(rule, rules, link) {
		if (rules_are_equal(rule, wanted))
			return rule;
	}
	return NULL;
}

/* What one request does to a channel's rules, so that it can be undone. */
struct change {
	struct rule *rules[MAX_RULES];
	bool added[MAX_RULES]; /* or else only switched */
	unsigned int count;
};

static void change_undo(struct change *change)
{
	while (change->count--) {
		struct rule *rule = change->rules[change->count];

		if (change->added[change->count])
			rule_destroy(rule);
		else
			rule->enabled = !rule->enabled;
	}
}

static bool change_has(const struct change *change, const struct rule *rule)
{
	for (unsigned int i = 0; i < change->count; i++) {
		if (change->rules[i] == rule)
			return true;
	}
	return false;
}

static void change_switch(struct change *change, struct rule *rule)
{
	rule->enabled = !rule->enabled;
	change->rules[change->count++] = rule;
}

/* Takes over @rule. */
static int change_add(struct request *request, struct change *change, struct channel *channel,
		      struct rule *rule)
{
	struct rule *equal = rule_find_equal(&channel->config->rules, rule), *other;
	unsigned int nr_rules = 0;
	int result = 0;

	cds_list_for_each_entry(other, &channel->config->rules, link)
		nr_rules++;
	if (!equal && nr_rules < MAX_RULES) {
		cds_list_add_tail(&rule->link, &channel->config->rules);
		change->added[change->count] = true;
		change->rules[change->count++] = rule;
		return 0;
	}
	if (!equal)
		result = fail(&request->error,
			      "a channel has at most %d rules.\nUse fewer, with wildcards.",
			      MAX_RULES);
	else if (!equal->enabled && rule->enabled)
		change_switch(change, equal);
	else if (!change_has(change, equal))
		result = fail_as(&request->error, "rule-exists",
				 "channel \"%s\" already has the rule \"%s\".",
				 channel->config->name, rule->patterns);
	rule_destroy(rule);
	return result;
}

static int rules_add(struct request *request, struct change *change, struct channel *channel)
{
	json_t *item;
	size_t i;

	/* The daemon runs those filters as it reads a ring, and a recovery has no daemon. */
	if (channel->config->persistent && channel->config->domain == DOMAIN_KERNEL &&
	    member(request, "filter"))
		return region_fail("region-filter", &request->error);
	json_for_each(member(request, "names"), i, item) {
		AUTO_FREE char *glob = wire_bytes(item);
		struct rule *rule = rule_create(glob, &request->error);

		if (!rule)
			return -1;
		if (rule_fill(request, rule) ||
		    (channel->config->domain == DOMAIN_KERNEL && channel->opened &&
		     kernel_filter_check(channel->config, rule->filter, &request->error))) {
			rule_destroy(rule);
			return -1;
		}
		if (change_add(request, change, channel, rule))
			return -1;
	}
	return i ? 0 : fail(&request->error, "a rule needs the name of an event.");
}

/* An event that has the field may still come, so this is only a warning. */
static void filter_check(struct request *request, const struct channel *channel,
			 const struct rule *rule)
{
	AUTO_JSON *status = rule->filter ? rule_status(channel, rule) : NULL;
	json_t *field;
	size_t i;

	json_for_each(json_object_get(status, "missing_fields"), i, field)
		reply_warn(
			request,
			"no event that \"%s\" matches has the field \"%s\", so the filter is false wherever it needs it.",
			rule->patterns, json_string_value(field));
}

/* Other channels leave out the retained events, and can tell those only by their names. */
static int retained_rule_check(struct request *request)
{
	if (member_domain(request) == DOMAIN_KERNEL)
		return fail(
			&request->error,
			"only programs' events are retained.\nThe kernel's state dump is repeated if its events are enabled.");
	if (member(request, "filter") || member(request, "level") ||
	    json_array_size(member(request, "exclusions")))
		return fail(
			&request->error,
			"events are retained by name alone, with no filter, level or exclusion.");
	return 0;
}

static struct channel *retaining_channel(struct request *request, bool *made)
{
	*made = !retained_channel_find(request->session);
	return retained_rule_check(request) ?
		       NULL :
		       retained_channel_get(request->session, &request->error);
}

static int run_enable_event(struct request *request)
{
	AUTO_FREE struct change *change = NEW(struct change);
	struct session *session = request->session;
	struct channel *channel;
	struct error ignored;
	bool made = false;

	channel = member_is_true(request, "retain") ? retaining_channel(request, &made) :
						      request_channel(request, &made);
	if (!channel || (channel->config->settings.retain && retained_rule_check(request)))
		return -1;
	if (rules_add(request, change, channel) || session_apply(session, &request->error)) {
		change_undo(change);
		session_apply(session, &ignored);
		if (made)
			channel_destroy(channel);
		return -1;
	}
	for (unsigned int i = 0; i < change->count; i++)
		filter_check(request, channel, change->rules[i]);
	if (session->recording && session->phase != SESSION_RESUMING) {
		lives_note_widening(session);
		session_dump_new_channels(session);
		sessions_ask_for_state();
	}
	reply_set(request, "channel", wire_text(channel->config->name));
	return 0;
}

/* Disables the rules with @glob, or all if that is NULL. Returns whether there was any. */
static bool rules_disable(struct request *request, struct change *change, struct channel *channel,
			  const char *glob)
{
	bool syscall = member_is_true(request, "syscall"), found = false;
	struct rule *rule;

	cds_list_for_each_entry(rule, &channel->config->rules, link) {
		if ((glob && strcmp(rule->patterns, glob) != 0) ||
		    (member(request, "syscall") && syscall != rule->syscall))
			continue;
		found = true;
		if (rule->enabled)
			change_switch(change, rule);
	}
	return found;
}

static int run_disable_event(struct request *request)
{
	AUTO_FREE struct change *change = NEW(struct change);
	struct channel *channel = request_channel(request, NULL);
	struct error ignored;
	json_t *item;
	size_t i;

	if (!channel)
		return -1;
	if (member_is_true(request, "all"))
		rules_disable(request, change, channel, NULL);
	json_for_each(member(request, "names"), i, item) {
		AUTO_FREE char *glob = wire_bytes(item);

		if (rules_disable(request, change, channel, glob))
			continue;
		change_undo(change);
		return fail_as(
			&request->error, "no-rule",
			"channel \"%s\" has no rule \"%s\".\nA rule is disabled by the name that enabled it; \"weft status\" shows them.",
			channel->config->name, glob);
	}
	if (session_apply(channel->session, &request->error)) {
		change_undo(change);
		session_apply(channel->session, &ignored);
		return -1;
	}
	lives_note_narrowing(channel->session);
	reply_set(request, "channel", wire_text(channel->config->name));
	return 0;
}

static void kernel_event_count(const struct kernel_event *event, void *count)
{
	++*(unsigned int *)count;
}

static int kernel_events_check(struct request *request)
{
	bool syscalls = member_is_true(request, "syscall");
	int err = kernel_events_refresh();
	unsigned int count = 0;
	struct error cause;

	kernel_events_for_each(syscalls, kernel_event_count, &count);
	if (err && !count)
		return tracefs_refuse(err, &request->error);
	if (err && !syscalls && tracefs_refuse(err, &cause))
		reply_warn(request, "most of the kernel's events are left out: %s", cause.text);
	return 0;
}

static int run_events(struct request *request)
{
	if (member_domain(request) == DOMAIN_KERNEL && kernel_events_check(request))
		return -1;
	request->events =
		event_list_create(member_domain(request), member_is_true(request, "syscall"));
	return 0;
}

const struct verb event_verbs[] = {
	{ "enable-event", VERB_SESSION | VERB_LOADABLE,
	  "kernel:b channel:s names:S exclusions:S filter:s level:n level_only:b syscall:b disabled:b retain:b probe:s function:s userspace_probe:s",
	  run_enable_event },
	{ "disable-event", VERB_SESSION, "kernel:b channel:s names:S all:b syscall:b",
	  run_disable_event },
	{ "events", VERB_QUERY, "kernel:b syscall:b", run_events },
	{ .name = "" },
};
