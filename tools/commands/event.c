// SPDX-License-Identifier: MIT
/* weft enable-event and disable-event. */
#include "tools/cli/control.h"
#include "tools/cli/level.h"
#include "tools/plant/daemon-probe.h"

enum {
	FLAG_TRACEPOINT = FLAG_OWN,
	FLAG_SYSCALL,
	FLAG_LOGLEVEL,
	FLAG_LOGLEVEL_ONLY,
	FLAG_RETAIN,
	FLAG_PROBES,
};

/* clang-format off */
#define KIND_FLAGS \
	{ "tracepoint", FLAG_TRACEPOINT, NULL, "the names are tracepoints (the default)" }, \
	{ "syscall", FLAG_SYSCALL, NULL, "the names are system calls" }
/* clang-format on */

static struct {
	json_t *exclusions;
	json_t *filter;
	json_t *level;
	json_t *probe;
	bool level_only;
	bool retain;
	int kind;
} rule;

static void take_flag(int key, const char *value)
{
	if (key == 'x') {
		names_add(&rule.exclusions, value);
	} else if (key == FLAG_RETAIN) {
		rule.retain = true;
	} else if (key == 'f') {
		rule.filter = wire_text(value);
	} else if (key == FLAG_LOGLEVEL || key == FLAG_LOGLEVEL_ONLY) {
		if (rule.level)
			usage_error("a rule has one --loglevel or --loglevel-only");
		rule.level_only = key == FLAG_LOGLEVEL_ONLY;
		rule.level = json_integer(
			level_parse(rule.level_only ? "--loglevel-only" : "--loglevel", value));
	} else if (key == FLAG_TRACEPOINT || key == FLAG_SYSCALL || key >= FLAG_PROBES) {
		if (rule.kind && (rule.kind != key || rule.probe))
			usage_error("a rule has one kind, such as --tracepoint or --syscall");
		rule.kind = key;
		if (value)
			rule.probe = probe_members(key - FLAG_PROBES, value);
	} else {
		control_take_flag(key, value);
	}
}

static json_t *names_take(int argc, char **argv)
{
	json_t *names = NULL;

	operands_expect(argc, argv, !control.all, !control.all,
			control.all ? "no name with -a" :
				      "-a, or one word of names with commas between; quote any *");
	names_add(&names, control.all ? "*" : argv[0]);
	return names;
}

static void rules_enable(json_t *names, int kind)
{
	json_t *members = json_pack("{sO sO* sO* sO* sb sb}", "names", names, "exclusions",
				    rule.exclusions, "filter", rule.filter, "level", rule.level,
				    "level_only", rule.level_only, "syscall", kind == FLAG_SYSCALL);
	AUTO_JSON *reply = NULL;

	json_object_update(members, rule.probe);
	if (rule.retain)
		json_object_set_new(members, "retain", json_true());
	reply = control_call(control_domain_request("enable-event", members));
	tell("Channel %s records %s%s.", text_of(reply, "channel"),
	     kind == FLAG_SYSCALL ? "the system calls " : "", texts_join(names, ", "));
}

static int enable_run(int argc, char **argv)
{
	AUTO_JSON *names = names_take(argc, argv);

	rules_enable(names, rule.kind);
	if (control.kernel && control.all && !rule.kind)
		rules_enable(names, FLAG_SYSCALL);
	return EXIT_SUCCESS;
}

static int disable_run(int argc, char **argv)
{
	AUTO_JSON *names = names_take(argc, argv);
	AUTO_JSON *reply = control_call(control_domain_request(
		"disable-event",
		json_pack("{sO* sb so*}", "names", control.all ? NULL : names, "all", control.all,
			  "syscall", rule.kind ? json_boolean(rule.kind == FLAG_SYSCALL) : NULL)));

	tell("In channel %s, %s disabled.", text_of(reply, "channel"),
	     control.all		? "all rules are" :
	     json_array_size(names) > 1 ? "those rules are" :
					  "that rule is");
	return EXIT_SUCCESS;
}

const struct command enable_event_command = {
	.name = "enable-event",
	.operands = "GLOB[,GLOB]...",
	.summary = "Add rules that say which events to record",
	.details = "Without -c they go to channel0, which is made if need be.",
	.flags =
		(const struct flag[]){
			DOMAIN_FLAGS,
			SESSION_FLAG,
			CHANNEL_FLAG,
			{ "all", 'a', NULL, "every event, in place of GLOB" },
			{ "exclude", 'x', "GLOB,...", "but not these" },
			{ "filter", 'f', "EXPRESSION",
			  "only when this is true, as in 'size > 4096'" },
			{ "loglevel", FLAG_LOGLEVEL, "LEVEL",
			  "only events that are at least this severe" },
			{ "loglevel-only", FLAG_LOGLEVEL_ONLY, "LEVEL",
			  "only events of this level" },
			{ "retain", FLAG_RETAIN, NULL, "repeat them in every snapshot and chunk" },
			KIND_FLAGS,
			PROBE_FLAGS(FLAG_PROBES, ""),
			{ 0 },
		},
	.take_flag = take_flag,
	.run = enable_run,
};

const struct command disable_event_command = {
	.name = "disable-event",
	.operands = "GLOB[,GLOB]...",
	.summary = "Disable rules, by the names that enabled them",
	.flags =
		(const struct flag[]){
			DOMAIN_FLAGS,
			SESSION_FLAG,
			CHANNEL_FLAG,
			{ "all-events", 'a', NULL, "every rule, in place of GLOB" },
			KIND_FLAGS,
			{ "probe", FLAG_PROBES + PROBE_PLAIN, NULL, "the names are probes" },
			{ "function", FLAG_PROBES + PROBE_FUNCTION, NULL,
			  "the names are function probes" },
			{ 0 },
		},
	.take_flag = take_flag,
	.run = disable_run,
};
