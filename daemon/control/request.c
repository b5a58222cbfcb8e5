// SPDX-License-Identifier: MIT
#include "daemon/control/request.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/session/current.h"
#include "daemon/control/state.h"

/* With a date, a CPU and a serial number after it, a name still fits in a file's. */
#define MAX_NAME_BYTES 200

/* Of names or numbers. Each may be held against every rule, or every tracked id. */
#define MAX_LIST_ITEMS 4096

json_t *member(const struct request *request, const char *key)
{
	return json_object_get(request->message, key);
}

bool member_is_true(const struct request *request, const char *key)
{
	return json_is_true(member(request, key));
}

enum domain member_domain(const struct request *request)
{
	return member_is_true(request, "kernel") ? DOMAIN_KERNEL : DOMAIN_USER;
}

char *member_text(const struct request *request, const char *key)
{
	return json_is_string(member(request, key)) ? wire_bytes(member(request, key)) : NULL;
}

void reply_set(struct request *request, const char *key, json_t *value)
{
	json_object_set_new(request->reply, key, value);
}

void reply_warn(struct request *request, const char *format, ...)
{
	struct error warning;
	va_list args;

	va_start(args, format);
	vsnprintf(warning.text, sizeof(warning.text), format, args);
	va_end(args);
	if (!json_object_get(request->reply, "warnings"))
		reply_set(request, "warnings", json_array());
	json_array_append_new(json_object_get(request->reply, "warnings"), wire_text(warning.text));
}

int name_check(const char *what, const char *name, struct error *error)
{
	if (!name || !*name)
		return fail(error, "a %s needs a name.", what);
	if (strlen(name) > MAX_NAME_BYTES)
		return fail(error, "the %s name \"%.40s...\" is longer than %d bytes.", what, name,
			    MAX_NAME_BYTES);
	if (*name == '.' || strchr(name, '/'))
		return fail(
			error,
			"the %s name \"%s\" cannot be a file's: it has a slash, or starts with a dot.",
			what, name);
	return 0;
}

int folder_check(const char *path, struct error *error)
{
	if (strlen(path) >= PATH_MAX)
		return fail(error, "the output folder \"%.40s...\" is longer than %d bytes.", path,
			    PATH_MAX - 1);
	if (!*path || (*path != '/' && !arenas_are_transient()))
		return fail(error, "the output folder \"%s\" is not an absolute path.", path);
	return 0;
}

bool session_is_visible(const struct session *session, const struct rights *client)
{
	return !session->inspector &&
	       (client->uid == 0 || client->uid == session->output.rights.uid);
}

struct session *session_find(const char *name)
{
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		if (!session->inspector && !strcmp(session->name, name))
			return session;
	}
	return NULL;
}

static int session_resolve(struct request *request)
{
	AUTO_FREE char *name = member_text(request, "session");
	AUTO_FREE char *home = member_text(request, "home");
	struct session *session =
		name ? session_find(name) : current_get(request->client->uid, home);

	if (session && session_is_visible(session, request->client)) {
		request->session = session;
		return 0;
	}
	if (name)
		return fail_as(
			&request->error, "no-session",
			"there is no session \"%s\".\n\"weft list\" shows those that there are.",
			name);
	return fail_as(
		&request->error, "no-session",
		"there is no current session.\nMake one with \"weft create\", or choose one with \"weft set-session\".");
}

static bool has_type(const json_t *value, char type)
{
	json_t *item;
	size_t i;

	if (type == 's')
		return json_is_string(value);
	if (type == 'b')
		return json_is_boolean(value);
	if (type == 'n')
		return json_is_integer(value) && json_integer_value(value) >= 0;
	if (type == 'o')
		return json_is_object(value);
	json_array_foreach(value, i, item) {
		if (!has_type(item, (char)tolower(type)))
			return false;
	}
	return json_is_array(value);
}

static int members_check(struct request *request, const struct verb *verb)
{
	AUTO_FREE char *known = format_text(" verb:s session:s home:s %s", verb->members);
	const char *key;
	json_t *value;

	json_object_foreach(request->message, key, value) {
		AUTO_FREE char *label = format_text(" %s:", key);
		const char *found = strpbrk(key, " :") ? NULL : strstr(known, label);

		if (!found)
			return fail(&request->error, "\"%s\" has no member \"%s\".", verb->name,
				    key);
		/* As a status has it, null stands for a member that is absent. */
		if (!json_is_null(value) && !has_type(value, found[strlen(label)]))
			return fail(&request->error,
				    "the member \"%s\" of \"%s\" has the wrong type.", key,
				    verb->name);
		if (json_array_size(value) > MAX_LIST_ITEMS && found[strlen(label)] != 'O')
			return fail(&request->error,
				    "the list \"%s\" has %zu items, and the limit is %d.", key,
				    json_array_size(value), MAX_LIST_ITEMS);
	}
	return 0;
}

static void nulls_remove(json_t *message)
{
	const char *key;
	json_t *value;
	void *next;

	json_object_foreach_safe(message, next, key, value) {
		if (json_is_null(value))
			json_object_del(message, key);
	}
}

const struct verb *const verb_tables[] = {
	session_verbs, channel_verbs, event_verbs,   saving_verbs,
	flight_verbs,  follow_verbs,  trigger_verbs, NULL,
};

static const struct verb *verb_find(const char *name)
{
	for (size_t i = 0; name && verb_tables[i]; i++) {
		for (const struct verb *verb = verb_tables[i]; verb->name; verb++) {
			if (!strcmp(verb->name, name))
				return verb;
		}
	}
	return NULL;
}

int request_dispatch(struct request *request)
{
	AUTO_FREE char *name = member_text(request, "verb");
	const struct verb *verb = verb_find(name);
	int result;

	if (!verb)
		return fail(&request->error, "the daemon does not know the request \"%s\".",
			    name ? name : "");
	if (request->loading && !(verb->flags & VERB_LOADABLE))
		return fail(&request->error, "a saved session cannot hold \"%s\".", name);
	if (members_check(request, verb))
		return -1;
	nulls_remove(request->message);
	if (verb->flags & VERB_SESSION && !request->session && session_resolve(request))
		return -1;
	if (request->session)
		reply_set(request, "session", wire_text(request->session->name));
	result = verb->run(request);
	if (!request->loading && !(verb->flags & VERB_QUERY))
		state_save();
	return result;
}

json_t *request_run(json_t *message, const struct rights *client)
{
	struct request request = { .message = message, .client = client, .reply = json_object() };

	/* A program may have made its arena just now, and the command must cover it. */
	arenas_update();
	if (request_dispatch(&request)) {
		reply_set(&request, "error", wire_text(request.error.text));
		if (request.error.code)
			reply_set(&request, "code", json_string(request.error.code));
	}
	return request.reply;
}
