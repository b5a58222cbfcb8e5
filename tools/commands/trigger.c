// SPDX-License-Identifier: MIT
/* weft add-trigger, list-triggers and remove-trigger. */
#include <inttypes.h>
#include <time.h>

#include "tools/cli/control.h"
#include "tools/cli/level.h"
#include "tools/plant/daemon-probe.h"
#include "tools/cli/summary.h"
#include "tools/cli/value.h"

enum {
	FLAG_CONDITION = FLAG_OWN,
	FLAG_BEGIN,
	FLAG_END,
	FLAG_KEY,
	FLAG_LIMIT,
	/* The flags from here on belong to an action. */
	FLAG_ACTION,
	FLAG_RATE_POLICY,
	FLAG_AFTER,
	FLAG_MAX_SIZE,
	FLAG_PATH,
	FLAG_INTERVAL,
	FLAG_BURST,
	FLAG_KEEP,
	FLAG_KEEP_COUNT,
};

#define NO_PROBE NR_PROBE_KINDS

static const struct type {
	const char *names[3];
	bool kernel, syscall;
	const char *direction;
	enum probe_kind probe;
} types[] = {
	{ { "user", "user:tracepoint" }, false, false, NULL, NO_PROBE },
	{ { "kernel", "kernel:tracepoint" }, true, false, NULL, NO_PROBE },
	{ { "syscall", "syscall:entry+exit" }, true, true, NULL, NO_PROBE },
	{ { "syscall:entry" }, true, true, "entry", NO_PROBE },
	{ { "syscall:exit" }, true, true, "exit", NO_PROBE },
	{ { "kprobe" }, true, false, NULL, PROBE_PLAIN },
	{ { "uprobe" }, true, false, NULL, PROBE_USER },
};

static struct {
	json_t *members, *actions, *action;
	const struct type *type;
	const char *condition, *name, *location;
} wanted;

static const struct type *type_find(const char *text)
{
	const char *bare = text + (strncmp(text, "kernel:", 7) ? 0 : 7);

	for (const struct type *type = types; type < types + ARRAY_SIZE(types); type++) {
		for (const char *const *name = type->names; *name; name++) {
			if (!strcmp(*name, text) || (type->kernel && !strcmp(*name, bare)))
				return type;
		}
	}
	usage_error("--type is user, kernel, syscall[:entry|:exit], kprobe or uprobe, not \"%s\"",
		    text);
}

/* "INFO" is that level alone, "INFO.." all that are at least as severe, and ".." any. */
static void level_take(const char *value)
{
	size_t length = strlen(value);
	bool range = length >= 2 && !strcmp(value + length - 2, "..");
	AUTO_FREE char *name = must(strndup(value, length - (range ? 2 : 0)));

	if (*name || !range)
		json_object_update_new(wanted.members, json_pack("{si sb}", "level",
								 level_parse("--log-level", name),
								 "level_only", !range));
}

/*
 * Requires a unit. Other flags read a bare number as microseconds, but a trigger with such a
 * mistake would be noticed only when it fires.
 */
static json_t *time_json(const char *flag, const char *text)
{
	if (*text && strcmp(text, "0") != 0 && !text[strspn(text, "0123456789.")])
		usage_error("%s needs a unit, as in %sms", flag, text);
	return json_integer((json_int_t)duration_parse(flag, text));
}

static void condition_flag_take(int key, const char *value)
{
	json_t *members = wanted.members, *exclusions = json_object_get(members, "exclusions");

	if (key == 't') {
		wanted.type = type_find(value);
	} else if (key == 'n' || key == 'E') {
		if (wanted.name && strcmp(wanted.name, value) != 0)
			usage_error("a condition takes one of --name and --event-name");
		wanted.name = value;
	} else if (key == 'L') {
		wanted.location = value;
	} else if (key == 'l') {
		level_take(value);
	} else if (key == 'x') {
		json_incref(exclusions);
		names_add(&exclusions, value);
		json_object_set_new(members, "exclusions", exclusions);
	} else if (key == FLAG_LIMIT) {
		json_object_set_new(members, "limit_ns", time_json("--limit", value));
	} else {
		json_object_set_new(members,
				    key == 'f'	      ? "filter" :
				    key == FLAG_BEGIN ? "event" :
				    key == FLAG_END   ? "end" :
							"key",
				    wire_text(value));
	}
}

static json_t *count_json(const char *flag, const char *text)
{
	return json_integer((json_int_t)count_parse(flag, text));
}

static void policy_take(const char *value)
{
	const char *count = strchr(value, ':');
	bool once = !strncmp(value, "once-after:", strlen("once-after:"));

	if (!once && strncmp(value, "every:", strlen("every:")) != 0)
		usage_error("--rate-policy is every:COUNT or once-after:COUNT, not \"%s\"", value);
	json_object_set_new(wanted.action, once ? "once_after" : "every",
			    count_json("--rate-policy", count + 1));
}

static void action_flag_take(int key, const char *value)
{
	AUTO_FREE char *folder = key == FLAG_PATH ? url_folder("--path", value) : NULL;

	if (key == FLAG_RATE_POLICY)
		policy_take(value);
	else if (key == FLAG_AFTER)
		json_object_set_new(wanted.action, "after_ns", time_json("--after", value));
	else if (key == FLAG_MAX_SIZE)
		json_object_set_new(wanted.action, "max_bytes", size_json("--max-size", value));
	else if (key == FLAG_INTERVAL)
		json_object_set_new(wanted.action, "interval_ns", time_json("--interval", value));
	else if (key == FLAG_BURST)
		json_object_set_new(wanted.action, "burst", count_json("--burst", value));
	else if (key == FLAG_KEEP)
		json_object_set_new(wanted.action, "keep_bytes", size_json("--keep", value));
	else if (key == FLAG_KEEP_COUNT)
		json_object_set_new(wanted.action, "keep_count", count_json("--keep-count", value));
	else
		json_object_set_new(wanted.action, folder ? "output" : "name",
				    wire_text(folder ? folder : value));
}

/*
 * A flag belongs to the latest --condition or --action, and before both, --name is the trigger's.
 */
static void add_take_flag(int key, const char *value)
{
	wanted.members = wanted.members ? wanted.members : json_object();
	wanted.actions = wanted.actions ? wanted.actions : json_array();
	if (key == FLAG_CONDITION || key == FLAG_ACTION)
		flags_forget();
	if (key == FLAG_CONDITION) {
		if (wanted.condition)
			usage_error("a trigger has one --condition");
		wanted.condition = value;
		wanted.action = NULL;
	} else if (key == FLAG_ACTION) {
		if (!strcmp(value, "notify"))
			usage_error(
				"--action=notify is not supported: nothing can subscribe to it");
		wanted.action = json_pack("{so}", "action", wire_text(value));
		json_array_append_new(wanted.actions, wanted.action);
	} else if (wanted.action && (key > FLAG_ACTION || key == 'n')) {
		action_flag_take(key, value);
	} else if (key == 'n' && !wanted.condition) {
		json_object_set_new(wanted.members, "trigger", wire_text(value));
	} else if (key > FLAG_ACTION || wanted.action || !wanted.condition) {
		usage_error("the flag with the value \"%s\" goes after its %s", value,
			    key > FLAG_ACTION ? "--action" :
						"--condition, and before any --action");
	} else {
		condition_flag_take(key, value);
	}
}

static void span_settle(json_t *members, const struct type *type)
{
	bool begins = json_object_get(members, "event"), ends = json_object_get(members, "end");
	AUTO_FREE char *begin = format_text("%s_begin", wanted.name ? wanted.name : "");
	AUTO_FREE char *end = format_text("%s_end", wanted.name ? wanted.name : "");

	if (!json_object_get(members, "limit_ns"))
		usage_error("span-exceeds needs --limit");
	if (type->probe != NO_PROBE)
		usage_error("a span is made of tracepoints or is a system call, not a probe");
	if (type->syscall ? begins || ends : begins != ends || begins == !!wanted.name)
		usage_error("span-exceeds needs --name%s",
			    type->syscall ? "" : ", or else --begin and --end");
	if (wanted.name && !type->syscall)
		json_object_update_new(members, json_pack("{so so}", "event", wire_text(begin),
							  "end", wire_text(end)));
}

static void condition_settle(json_t *members)
{
	const struct type *type = wanted.type ? wanted.type : types;
	const char *name = wanted.name ? wanted.name : wanted.location ? "probe" : "*";

	if (!strcmp(wanted.condition, "span-exceeds"))
		span_settle(members, type);
	else if (strcmp(wanted.condition, "event-rule-matches") != 0)
		usage_error("--condition is event-rule-matches or span-exceeds, not \"%s\"",
			    wanted.condition);
	else if (json_object_get(members, "event") || json_object_get(members, "end") ||
		 json_object_get(members, "key") || json_object_get(members, "limit_ns"))
		usage_error("--begin, --end, --key and --limit are for --condition=span-exceeds");
	if ((type->probe != NO_PROBE) != !!wanted.location)
		usage_error("--location and --type=kprobe or uprobe go together");
	if (wanted.location)
		json_object_update_new(members, probe_members(type->probe, wanted.location));
	json_object_update_missing_new(members,
				       json_pack("{so sb sb ss*}", "event", wire_text(name),
						 "kernel", type->kernel, "syscall", type->syscall,
						 "direction", type->direction));
}

static int add_run(int argc, char **argv)
{
	int nr_actions = (int)json_array_size(wanted.actions);
	AUTO_JSON *reply = NULL;

	if (!wanted.condition || !nr_actions)
		usage_error("\"add-trigger\" needs a --condition and an --action");
	operands_expect(argc, argv, nr_actions, nr_actions, "a session after each --action");
	for (int i = 0; i < argc; i++)
		json_object_set_new(json_array_get(wanted.actions, (size_t)i), "session",
				    wire_text(argv[i]));
	condition_settle(wanted.members);
	json_object_set_new(wanted.members, "actions", wanted.actions);
	control_need_daemon();
	reply = control_call(control_request("add-trigger", wanted.members));
	tell("Trigger %s added.", text_of(reply, "trigger"));
	return EXIT_SUCCESS;
}

static void kept_print(const json_t *action)
{
	uint64_t most_bytes = json_count(action, "keep_bytes");
	uint64_t most_count = json_count(action, "keep_count");

	if (most_bytes)
		tell("    keeps up to %s, and has %s", SIZE_TEXT(most_bytes),
		     SIZE_TEXT(json_count(action, "kept_bytes")));
	if (most_count)
		tell("    keeps up to %" PRIu64 " snapshots", most_count);
	if (json_count(action, "removed"))
		tell("    snapshots removed between the first and the latest: %" PRIu64,
		     json_count(action, "removed"));
}

static void action_print(const json_t *action)
{
	bool once = json_object_get(action, "once_after");
	uint64_t count = json_count(action, once ? "once_after" : "every");

	tell("  Then %s %s, %s:%" PRIu64 "; runs: %" PRIu64, text_of(action, "action"),
	     text_of(action, "session"), once ? "once-after" : "every", count ? count : 1,
	     json_count(action, "runs"));
	if (json_count(action, "after_ns"))
		tell("    with the %g ms after", (double)json_count(action, "after_ns") / 1e6);
	if (json_count(action, "interval_ns"))
		tell("    up to %" PRIu64 " runs at once, then one every %g s",
		     json_count(action, "burst"), (double)json_count(action, "interval_ns") / 1e9);
	kept_print(action);
	if (json_count(action, "skipped"))
		tell("    firings with no run of their own: %" PRIu64,
		     json_count(action, "skipped"));
	if (json_count(action, "failed"))
		tell("    runs that failed: %" PRIu64, json_count(action, "failed"));
	if (json_flag(action, "waiting"))
		tell("    the next run waits for its interval");
}

static void misses_print(const json_t *trigger)
{
	time_t resumed = (time_t)(json_count(trigger, "resumed_ns") / NS_PER_S);
	char date[32];

	if (json_count(trigger, "unseen"))
		tell("  Warning: %" PRIu64 " events came too fast to be looked at",
		     json_count(trigger, "unseen"));
	if (json_count(trigger, "forgotten"))
		tell("  Warning: %" PRIu64 " open spans were given up, and may have been too long",
		     json_count(trigger, "forgotten"));
	gaps_print(trigger, "  Warning: it may have missed ", tell);
	strftime(date, sizeof(date), "%F %T", localtime(&resumed));
	if (json_count(trigger, "outages"))
		tell("  Warning: it saw nothing while no daemon ran; outages: %" PRIu64
		     ", the latest until %s",
		     json_count(trigger, "outages"), date);
}

static void trigger_print(const json_t *trigger)
{
	const char *kind = json_flag(trigger, "syscall") ? "system call" :
			   json_flag(trigger, "kernel")	 ? "kernel event" :
							   "event";
	json_t *item;
	size_t i;

	tell("Trigger %s, of user %" PRIu64 "; firings: %" PRIu64, text_of(trigger, "trigger"),
	     json_count(trigger, "uid"), json_count(trigger, "fired"));
	if (json_count(trigger, "limit_ns"))
		tell("  When %s %s has no %s within %g ms", kind, text_of(trigger, "event"),
		     *text_of(trigger, "end") ? text_of(trigger, "end") : "exit",
		     (double)json_count(trigger, "limit_ns") / 1e6);
	else
		tell("  When %s %s occurs", kind, text_of(trigger, "event"));
	if (*text_of(trigger, "key"))
		tell("    paired by %s", text_of(trigger, "key"));
	if (*text_of(trigger, "filter"))
		tell("    filter %s", text_of(trigger, "filter"));
	json_array_foreach(json_object_get(trigger, "actions"), i, item)
		action_print(item);
	json_array_foreach(json_object_get(trigger, "rules"), i, item) {
		if (!json_count(item, "matches"))
			tell("  Warning: \"%s\" has matched no event yet", text_of(item, "name"));
	}
	json_array_foreach(json_object_get(trigger, "notes"), i, item)
		tell("  Warning: %s", item_text(item));
	if (json_flag(trigger, "busy"))
		tell("  An action is running, or waits for its interval");
	misses_print(trigger);
	if (*text_of(trigger, "failure"))
		tell("  The latest failure: %s", text_of(trigger, "failure"));
}

static int list_run(int argc, char **argv)
{
	AUTO_JSON *reply = NULL;
	json_t *list, *trigger;
	size_t i;

	operands_expect(argc, argv, 0, 0, "only flags");
	reply = control_try(control_request("list-triggers", NULL));
	if (!reply && !error_is(&control.error, "no-daemon"))
		control_fail();
	reply = reply ? reply : json_pack("{s[]}", "triggers");
	list = json_object_get(reply, "triggers");
	control.quiet = false;
	if (control.json) {
		json_print(list);
		return EXIT_SUCCESS;
	}
	json_array_foreach(list, i, trigger)
		trigger_print(trigger);
	return EXIT_SUCCESS;
}

static int remove_run(int argc, char **argv)
{
	operands_expect(argc, argv, 1, 1, "one trigger");
	json_decref(control_call(control_request(
		"remove-trigger", json_pack("{so}", "trigger", wire_text(argv[0])))));
	tell("Trigger %s removed.", argv[0]);
	return EXIT_SUCCESS;
}

const struct command add_trigger_command = {
	.name = "add-trigger",
	.operands = "--condition=KIND [FLAG]... (--action=KIND SESSION [FLAG]...)...",
	.summary = "Act on sessions when an event occurs, or a span takes too long",
	.details = "A flag belongs to the --condition or --action before it.",
	.flags =
		(const struct flag[]){
			{ "name", 'n', "NAME",
			  "of the trigger; then of the event or span; then of a snapshot" },
			{ "condition", FLAG_CONDITION, "KIND",
			  "event-rule-matches or span-exceeds" },
			{ "type", 't', "TYPE",
			  "user (default), kernel, syscall[:entry|:exit], kprobe, uprobe" },
			{ "filter", 'f', "EXPRESSION",
			  "true of the event, or of a span's beginning" },
			{ "exclude-name", 'x', "GLOB,...", "but not these events" },
			{ "log-level", 'l', "LEVEL[..]",
			  "only this level, or with .. more severe too" },
			{ "location", 'L', "PLACE", "of a kprobe or uprobe, as for enable-event" },
			{ "event-name", 'E', "NAME", "of that probe" },
			{ "begin", FLAG_BEGIN, "GLOB",
			  "in place of --name: the span's first event" },
			{ "end", FLAG_END, "GLOB", "and its last" },
			{ "key", FLAG_KEY, "FIELD", "pair them by this field, and not by thread" },
			{ "limit", FLAG_LIMIT, "TIME", "how long the span may take, as in 10ms" },
			{ "action", FLAG_ACTION, "KIND...",
			  "start-session, stop-session, rotate-session, snapshot-session" },
			{ "rate-policy", FLAG_RATE_POLICY, "POLICY",
			  "every:COUNT or once-after:COUNT" },
			{ "after", FLAG_AFTER, "TIME",
			  "the snapshot also has this much of what follows" },
			{ "max-size", FLAG_MAX_SIZE, "SIZE", "as for \"weft snapshot\"" },
			{ "path", FLAG_PATH, "DIR", "write the snapshot here" },
			{ "url", FLAG_PATH, "URL", "the same, as file://DIR" },
			{ "burst", FLAG_BURST, "COUNT",
			  "snapshots or rotations at once (default: 5)" },
			{ "interval", FLAG_INTERVAL, "TIME",
			  "then one this often (default: 10s; 0: no limit)" },
			{ "keep", FLAG_KEEP, "SIZE",
			  "of first and latest snapshots (default: 1G; 0: no limit)" },
			{ "keep-count", FLAG_KEEP_COUNT, "COUNT",
			  "and so many of them (default: 100; 0: no limit)" },
			{ 0 },
		},
	.take_flag = add_take_flag,
	.run = add_run,
};

const struct command list_triggers_command = {
	.name = "list-triggers",
	.operands = "",
	.summary = "Show the triggers, and how often they have fired",
	.flags = (const struct flag[]){ JSON_FLAG, { 0 } },
	.run = list_run,
};

const struct command remove_trigger_command = {
	.name = "remove-trigger",
	.operands = "NAME",
	.summary = "Remove a trigger",
	.run = remove_run,
};
