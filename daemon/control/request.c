// SPDX-License-Identifier: MIT
#include "daemon/control/request.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/session/current.h"

/* With a date, a CPU and a serial number after it, a name still fits in a file's. */
#define MAX_NAME_BYTES 200

/* Each name or number in a list may be compared with every rule, or every tracked id. */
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

static int session_resolve(struct request *request)
{
	AUTO_FREE char *name = member_text(request, "session");
	AUTO_FREE char *home = member_text(request, "home");
	struct session *session = name ? session_find_for(name, request->client) :
					 current_get(request->client->uid, home);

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
	json_for_each(value, i, item) {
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
		/* A null stands for an absent member, as it does in a status. */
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

static const struct verb *verb_find(const struct verb *const *verb_tables, const char *name)
{
	for (size_t i = 0; name && verb_tables[i]; i++) {
		for (const struct verb *verb = verb_tables[i]; *verb->name; verb++) {
			if (!strcmp(verb->name, name))
				return verb;
		}
	}
	return NULL;
}

static int verb_run(struct request *request, const struct verb *verb)
{
	int result;

	if (request->session)
		reply_set(request, "session", wire_text(request->session->name));
	result = verb->run(request);
	if (!request->loading && !request->inheritance && !(verb->flags & VERB_QUERY))
		sessions_save();
	return result;
}

/* Returns false if the session has gone while we waited. */
static bool session_admit(struct session *session, bool takes_turn)
{
	if (!takes_turn && session->phase != SESSION_RESUMING)
		return true;
	/* The worker that resumes a session has its turn until the session's counts are known. */
	if (!session_take_turn(session))
		return false;
	if (!takes_turn)
		session_end_turn(session);
	return true;
}

static int verb_run_on_session(struct request *request, const struct verb *verb)
{
	struct session *session;
	bool takes_turn = !(verb->flags & VERB_NO_TURN);
	int result;

	/* While we wait for its turn, the session may be destroyed, or replaced by a load. */
	do {
		if (session_resolve(request))
			return -1;
		session = request->session;
	} while (!session_admit(session, takes_turn));

	session_get(session);
	result = verb_run(request, verb);
	if (takes_turn)
		session_end_turn(session);
	session_put(session);
	return result;
}

int request_dispatch(struct request *request)
{
	AUTO_FREE char *name = member_text(request, "verb");
	const struct verb *verb = verb_find(request->verb_tables, name);

	if (!verb)
		return fail(&request->error, "the daemon does not know the request \"%s\".",
			    name ? name : "");
	if (request->loading && !(verb->flags & VERB_LOADABLE))
		return fail(&request->error, "a saved session cannot hold \"%s\".", name);
	if (members_check(request, verb))
		return -1;
	nulls_remove(request->message);
	if (verb->flags & VERB_SESSION && !request->session)
		return verb_run_on_session(request, verb);
	return verb_run(request, verb);
}

struct request request_step(const struct request *parent, json_t *message, struct session *session,
			    json_t *reply)
{
	return (struct request){ .verb_tables = parent->verb_tables,
				 .message = message,
				 .client = parent->client,
				 .session = session,
				 .reply = reply,
				 .loading = parent->loading,
				 .inheritance = parent->inheritance };
}
