// SPDX-License-Identifier: MIT
/*
 * Each request gets one line of JSON. One that fails says why and changes nothing. Whatever a run
 * of them has built can be saved and loaded, and leaves no descriptor behind. The verbs and their
 * members come from the daemon's own tables, so a new one needs no change here.
 */
#include <ctype.h>
#include <fcntl.h>
#include <signal.h>

#include "daemon/arena/arenas.h"
#include "daemon/arena/registry.h"
#include "daemon/arena/slot.h"
#include "daemon/base/clock.h"
#include "daemon/control/event-list.h"
#include "daemon/control/verbs.h"
#include "daemon/kernel/buffer.h"
#include "daemon/session/coverage.h"
#include "daemon/session/follow.h"
#include "daemon/session/publish.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/jail.h"

#define MAX_VERBS 128
#define MAX_FDS 256

static const struct verb *verbs[MAX_VERBS];
static uint32_t nr_verbs, nr_fds;
static const struct rights client = { .uid = 0 };
static struct follower *follower;

/* What a member usually is, with bars between. The others get a word of any of these. */
static const char *const vocabulary[][2] = {
	{ "session", "s|s|s|s|s|t" },
	{ "channel", "channel0|channel0|c" },
	{ "output", "/a|/b|/a/b|/../c|a" },
	{ "output_parent", "/a|/" },
	{ "names", "*|a:*|a:b|vpid|procname|ip|callstack-user|sched_switch" },
	{ "filter", "a > 1|$ctx.vpid == 1|s == \"a*\"|(" },
	{ "mode", "discard|overwrite|block" },
	{ "attribute", "vpid|vuid|vgid|pid" },
	{ "what", "metadata|statedump" },
	{ "home", "/|/h" },
};

static uint32_t fds_count(void)
{
	uint32_t count = 0;

	for (int fd = 0; fd < MAX_FDS; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

void harness_init(void)
{
	struct arenas_config config = { .rundir = JAIL_RUNDIR,
					.backend = BACKEND_SHM,
					.hooks = { .adopt = sessions_adopt,
						   .forget = sessions_forget,
						   .holds_events = sessions_hold_events },
					.gap = sessions_note_gap };
	struct error error;

	jail_init();
	for (const struct verb *const *table = verb_tables; *table; table++) {
		for (const struct verb *verb = *table; *verb->name && nr_verbs < MAX_VERBS; verb++)
			verbs[nr_verbs++] = verb;
	}
	kernel_buffers_refused = true;
	jail_enter();
	registry_thread_enter();
	clock_init();
	control_lock();
	REQUIRE(!arenas_open(&config, &error), "%s", error.text);
	jail_leave();
}

static json_t *text_choose(const char *key)
{
	const char *words = CHOOSE(vocabulary)[1];
	AUTO_FREE char *text = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(vocabulary); i++)
		words = strcmp(vocabulary[i][0], key) ? words : vocabulary[i][1];
	for (uint32_t skip = choose(8); skip && strchr(words, '|'); skip--)
		words = strchr(words, '|') + 1;
	text = one_in(16) ? choose_text(one_in(8) ? 300 : 8) :
			    must(strndup(words, strcspn(words, "|")));
	return wire_text(text);
}

static json_t *request_choose(const char *name, bool nested);

static json_t *value_choose(const char *key, char type, bool nested)
{
	static const json_int_t numbers[] = { 4, 2, 0, 1, 14, 4096, 8192, 1000000 };
	json_t *list;

	if (one_in(64))
		type = "sbnoSN0"[choose(7)];
	switch (type) {
	case 's':
		return text_choose(key);
	case 'b':
		return json_boolean(strcmp(key, "kernel") ? choose(2) : one_in(4));
	case 'n':
		return json_integer(one_in(8) ? (json_int_t)choose_number() : CHOOSE(numbers));
	case 'o':
		return nested ? json_object() : request_choose(NULL, true);
	case '0':
		return json_null();
	default:
		list = json_array();
		if (type == 'O' && !nested)
			json_array_append_new(list, request_choose("create", true));
		for (uint32_t count = (1 + choose(4)) % 4; count; count--)
			json_array_append_new(list, value_choose(key, (char)tolower(type), nested));
		return list;
	}
}

static json_t *request_choose(const char *name, bool nested)
{
	const struct verb *verb = verbs[choose(nr_verbs)];
	AUTO_FREE char *members = NULL;
	json_t *message;
	char *rest, *key;

	for (uint32_t i = 0; i < nr_verbs; i++) {
		if (name ? !strcmp(verbs[i]->name, name) :
			   nested && !(verb->flags & VERB_LOADABLE) && choose(2))
			verb = verbs[i];
	}
	message = json_pack("{ss}", "verb", verb->name);
	if (!one_in(16))
		json_object_set_new(message, "session", text_choose("session"));
	rest = members = format_text("home:s %s", verb->members);
	while ((key = strsep(&rest, ":")) && rest) {
		char type = *strsep(&rest, " ");

		/* A list, or a name, is seldom left out. */
		if (isupper(type) || !strcmp(key, "channel") || !strcmp(key, "attribute") ?
			    !one_in(4) :
			    one_in(strlen(verb->members) > 50 ? 8 : 2))
			json_object_set_new(message, key, value_choose(key, type, nested));
	}
	return message;
}

/* Takes over @message. */
static json_t *call(json_t *message)
{
	struct event_list *events = NULL;
	json_t *reply = request_run(must(message), &client, &follower, &events);

	for (char *piece; events && (piece = event_list_next(events));)
		free(piece);
	if (events)
		event_list_destroy(events);
	json_decref(message);
	return reply;
}

static json_t *session_call(const char *verb, json_t *session)
{
	json_t *reply = call(json_pack("{ss sO}", "verb", verb, "session", session));

	REQUIRE(!json_object_get(reply, "error"), "%s: %s", verb, wire_encode(reply));
	return reply;
}

/* Each session as it would be saved, and the current one. */
static json_t *state_take(void)
{
	AUTO_JSON *list = call(json_pack("{ss}", "verb", "list"));
	json_t *state = json_pack("{sO s[]}", "current", json_object_get(list, "current"), "saved");
	json_t *status;
	size_t i;

	json_array_foreach(json_object_get(list, "sessions"), i, status)
		json_array_append_new(json_object_get(state, "saved"),
				      session_call("save", json_object_get(status, "name")));
	return must(state);
}

/* Takes over @message. Returns the new state. */
static json_t *request_check(json_t *message, const json_t *before)
{
	static const char *const words[] = { "\"", ",", "null", "[", "{}", "\\u0000", "9", "../" };
	struct bytes text = { .data = wire_encode(message) };
	AUTO_JSON *reply = NULL, *echo = NULL;
	AUTO_FREE char *line = NULL;
	json_t *after, *error;

	text.size_bytes = strlen(text.data);
	if (one_in(8))
		damage(&text, words, ARRAY_SIZE(words));
	echo = json_loadb(text.data, text.size_bytes, JSON_REJECT_DUPLICATES, NULL);
	reply = call(json_incref(json_is_object(echo) ? echo : message));
	line = wire_encode(reply);
	REQUIRE(strchr(line, '\n')[1] == '\0', "%s", line);
	after = state_take();
	error = json_object_get(reply, "error");
	REQUIRE(!error || json_string_length(error) > 10, "%s", line);
	REQUIRE(!error || json_equal(before, after), "%s%sbefore: %safter: %s", text.data, line,
		wire_encode(before), wire_encode(after));
	REACHED(error, "refused");
	REACHED(!json_equal(before, after), "changed a session");
	REACHED(error && json_integer_value(json_object_get(reply, "index")), "a load undone");
	free(text.data);
	json_decref(message);
	return after;
}

static void sessions_destroy(const json_t *state)
{
	struct arena *arena;
	json_t *saved;
	size_t i;

	json_array_foreach(json_object_get(state, "saved"), i, saved)
		json_decref(session_call("destroy", json_object_get(saved, "session")));
	follower_destroy(follower);
	follower = NULL;
	REQUIRE(cds_list_empty(&sessions), "a session is left that no list shows");
	cds_list_for_each_entry(arena, &arenas, link)
		slots_settle(arena);
	jail_empty();
}

/* One at a time, since the folders of two may be in each other's way. */
static void reload_check(json_t *saved)
{
	json_t *requests = json_object_get(saved, "requests");
	AUTO_JSON *reply =
		call(json_pack("{ss so}", "verb", "load", "requests", json_deep_copy(requests)));
	AUTO_JSON *state = state_take();
	const char *error = json_string_value(json_object_get(reply, "error"));

	/* A folder is claimed late, and buffers that shrank to fit may not fit in another order. */
	REQUIRE(error ? strstr(error, "folder") || strstr(error, "needs") :
			json_equal(saved, json_array_get(json_object_get(state, "saved"), 0)),
		"%s%s%s", wire_encode(saved), wire_encode(reply), wire_encode(state));
	REACHED(!error && strstr(json_string_value(json_object_get(
					 json_array_get(requests, json_array_size(requests) - 1),
					 "verb")),
				 "start"),
		"reloaded as it records");
	sessions_destroy(state);
}

void harness_run(void)
{
	static const char *const opening[] = { "create", "enable-event", "start" };
	uint32_t nr_opening = choose(ARRAY_SIZE(opening) + 1), count = 1 + choose(12);
	json_t *state, *saved;
	size_t i;

	jail_enter();
	nr_fds = fds_count();
	state = state_take();
	for (i = 0; i < nr_opening + count; i++) {
		AUTO_JSON *before = state;

		state = request_check(request_choose(i < nr_opening ? opening[i] : NULL, false),
				      before);
	}
	sessions_destroy(state);
	json_array_foreach(json_object_get(state, "saved"), i, saved)
		reload_check(saved);
	json_decref(state);
	REQUIRE(fds_count() <= nr_fds, "there were %u descriptors", nr_fds);
	jail_leave();
}
