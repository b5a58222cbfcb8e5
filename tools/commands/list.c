// SPDX-License-Identifier: MIT
/* weft list: sessions, and the events that a binary, running programs or the kernel offer. */
#include <err.h>
#include <jansson.h>
#include <string.h>

#include "tools/cli/control.h"
#include "tools/cli/level.h"
#include "tools/cli/list-file.h"
#include "tools/cli/region.h"
#include "tools/cli/text.h"
#include "tools/commands/status.h"

#define MAX_KIND_BYTES (WEFT_MAX_NAME + sizeof("enum()"))

enum {
	FLAG_SYSCALL = FLAG_OWN
};

static bool with_fields, syscalls, domains;

static void event_print(const struct description *event)
{
	char kind[MAX_KIND_BYTES];

	text_print(stdout, event->name);
	putchar('(');
	for (unsigned int i = 0; i < event->nr_fields; i++) {
		field_kind(&event->fields[i], kind, sizeof(kind));
		fputs(i ? ", " : "", stdout);
		text_print(stdout, kind);
		putchar(' ');
		text_print(stdout, event->fields[i].name);
	}
	puts(")");
}

/* A JSON string must be UTF-8, so any other text is escaped as it is for a terminal. */
static json_t *text_json(const char *text)
{
	json_t *string = json_string(text);
	AUTO_FREE char *escaped = string ? NULL : text_escape(text);

	return string ? string : json_string(escaped);
}

static json_t *event_json(const struct description *event)
{
	json_t *fields = json_array();
	char kind[MAX_KIND_BYTES];

	for (unsigned int i = 0; i < event->nr_fields; i++) {
		const struct field *field = &event->fields[i];

		field_kind(field, kind, sizeof(kind));
		if (json_array_append_new(fields,
					  json_pack("{so so}", "name", text_json(field->name),
						    "kind", text_json(kind))))
			must(NULL);
	}
	return json_pack("{so si so}", "name", text_json(event->name), "level", event->raw->level,
			 "fields", fields);
}

static void file_json_print(const char *path, const struct file_events *found)
{
	json_t *events = json_array();
	json_t *root = must(json_pack("{so so}", "file", text_json(path), "events", events));

	for (size_t i = 0; i < found->nr_events; i++) {
		if (json_array_append_new(events, event_json(found->events[i])))
			must(NULL);
	}
	json_print(root);
	json_decref(root);
}

static void explain_no_events(const char *path, const char *libraries)
{
	AUTO_FREE char *shown = text_escape(path);

	if (libraries)
		warnx("\"%s\" defines no events of its own.\n"
		      "      Try the libraries that it needs, which ldd locates: %s",
		      shown, libraries);
	else
		warnx("\"%s\" defines no events.\n"
		      "      Define some with WEFT_EVENT from <weft/weft.h>, and build without WEFT_NO_PROBES.",
		      shown);
}

static void events_print(const char *path, const struct file_events *found)
{
	if (!found->nr_events)
		explain_no_events(path, found->libraries);
	if (control.json) {
		file_json_print(path, found);
		return;
	}
	for (size_t i = 0; i < found->nr_events; i++)
		event_print(found->events[i]);
}

static int file_list(const char *name)
{
	AUTO_FREE char *path = file_locate(name);
	struct file_events found;
	struct error error;
	int err = file_events_read(path, &found, &error);

	if (err)
		warnx("%s", error.text);
	else
		events_print(path, &found);
	file_events_free(&found);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void field_print(const json_t *field)
{
	AUTO_FREE char *kind = wire_bytes(json_object_get(field, "kind"));
	AUTO_FREE char *name = wire_bytes(json_object_get(field, "name"));

	tell("    %s %s%s", kind, name, json_flag(field, "hidden") ? " (for filters only)" : "");
}

/* It does without text_of(), whose texts would add up. */
static void offered_print(const json_t *event, void *count)
{
	AUTO_FREE char *name = wire_bytes(json_object_get(event, "name"));
	AUTO_FREE char *tracepoint = wire_bytes(json_object_get(event, "tracepoint"));
	const json_t *level = json_object_get(event, "level");
	json_t *field;
	size_t i;

	if (json_is_integer(level))
		tell("%s (level %s)", name, level_name(json_integer_value(level)));
	else if (*tracepoint)
		tell("%s (%s)", name, tracepoint);
	else
		tell("%s", name);
	json_array_foreach(with_fields ? json_object_get(event, "fields") : NULL, i, field)
		field_print(field);
	++*(size_t *)count;
}

/* Prints the event as json_print() would, as an item of the member "events". */
static void offered_json_print(const json_t *event, void *count)
{
	AUTO_FREE char *text = must(json_dumps(event, JSON_INDENT(2) | JSON_ENSURE_ASCII));

	fputs((*(size_t *)count)++ ? "," : "{\n  \"events\": [", stdout);
	for (char *rest = text; rest;)
		printf("\n    %s", strsep(&rest, "\n"));
}

static int offered_list(void)
{
	size_t count = 0;
	struct event_visitor visitor = { control.json ? offered_json_print : offered_print,
					 &count };

	control_need_daemon();
	control.client.visitor = &visitor;
	for (int kernel = 0; kernel <= 1; kernel++) {
		if (kernel ? control.kernel : control.user)
			json_decref(control_call(json_pack("{ss sb sb}", "verb", "events", "kernel",
							   kernel, "syscall", syscalls)));
	}
	control.client.visitor = NULL;
	if (control.json)
		puts(count ? "\n  ]\n}" : "{\n  \"events\": []\n}");
	if (!count)
		warnx("no program with events has run yet");
	return EXIT_SUCCESS;
}

static int sessions_list(void)
{
	AUTO_JSON *list = control_sessions();
	struct weft_region_status region;
	json_t *status;
	size_t i;

	region_ask(&region);
	if (region.left_bytes)
		json_object_set_new(list, "left_bytes",
				    json_integer((json_int_t)region.left_bytes));
	if (control.json) {
		json_print(list);
		return EXIT_SUCCESS;
	}
	json_array_foreach(json_object_get(list, "sessions"), i, status)
		tell("%s [%s]%s%s %s", text_of(status, "name"),
		     json_flag(status, "recording") ? "active" : "inactive",
		     json_is_object(json_object_get(status, "persistence")) ? " (persistent)" : "",
		     json_equal(json_object_get(status, "name"), json_object_get(list, "current")) ?
			     " (current)" :
			     "",
		     text_of(status, "output"));
	if (!i)
		tell("There is no session.");
	if (region.left_bytes)
		tell("A recording of %s is left in the persistent region. \"weft recover -o DIR\" reads it.",
		     SIZE_TEXT(region.left_bytes));
	return EXIT_SUCCESS;
}

static int domains_list(const json_t *status)
{
	AUTO_JSON *names = json_array();
	AUTO_JSON *root = json_pack("{sO}", "domains", names);
	AUTO_JSON *seen = json_object();
	const char *name;
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(status, "channels"), i, item)
		json_object_set(seen, text_of(item, "domain"), json_object_get(item, "domain"));
	json_object_foreach(seen, name, item) {
		json_array_append(names, item);
		if (!control.json)
			puts(name);
	}
	if (control.json)
		json_print(root);
	return EXIT_SUCCESS;
}

static int named_list(const char *name)
{
	bool surely_session =
		runs_as_lttng() || control.user || control.kernel || control.channel || domains;
	AUTO_FREE char *path = file_locate(name);
	AUTO_JSON *reply = NULL;

	control.session = name;
	if (surely_session || !strchr(name, '/'))
		reply = control_try(
			json_pack("{ss so}", "verb", "status", "session", wire_text(name)));
	if (reply)
		return domains ? domains_list(json_object_get(reply, "status")) : status_show();
	if (surely_session)
		control_fail();
	if (!strchr(name, '/') && access(path, F_OK))
		warnx("there is no session of that name, so it is taken for a file");
	return file_list(name);
}

static int list_run(int argc, char **argv)
{
	operands_expect(argc, argv, 0, 1, "one program, library or session");
	control.quiet = false;
	if (syscalls && (argc || !control.kernel))
		usage_error("--syscall goes with -k, and no name");
	if (argc)
		return named_list(argv[0]);
	if (control.channel || domains)
		usage_error("%s needs the name of a session", domains ? "--domain" : "--channel");
	if (with_fields && !control.user && !control.kernel)
		usage_error("--fields goes with -u or -k");
	return control.user || control.kernel ? offered_list() : sessions_list();
}

static void list_take_flag(int key, const char *value)
{
	with_fields |= key == 'f';
	domains |= key == 'd';
	syscalls |= key == FLAG_SYSCALL;
	control_take_flag(key, value);
}

static const struct flag list_flags[] = {
	{ "userspace", 'u', NULL, "the events of programs that have run" },
	{ "kernel", 'k', NULL, "the kernel's events" },
	{ "syscall", FLAG_SYSCALL, NULL, "with -k, its system calls" },
	{ "fields", 'f', NULL, "with their fields" },
	{ "channel", 'c', "NAME", "of a session, only this channel" },
	{ "domain", 'd', NULL, "of a session, only its domains" },
	JSON_FLAG,
	{ 0 },
};

const struct command list_command = {
	.name = "list",
	.operands = "[FILE|SESSION]",
	.summary = "List sessions, or events; those of a binary without running it",
	.details =
		"FILE is a program, a library or an object file, and may be stripped or built for\n"
		"another CPU. A bare name is a session, or else a file here, or else one on PATH.",
	.flags = list_flags,
	.take_flag = list_take_flag,
	.run = list_run,
};
