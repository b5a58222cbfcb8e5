// SPDX-License-Identifier: MIT
/* The requests that are about a session as a whole, or about the daemon. */
#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/base/clock.h"
#include "daemon/session/current.h"
#include "daemon/control/verbs-relay.h"
#include "daemon/control/request.h"
#include "daemon/user/statedump.h"
#include "daemon/session/status.h"

#define MAX_SESSIONS 256

static int run_hello(struct request *request)
{
	json_object_update_new(request->reply,
			       json_pack("{si si sI so ss?}", "version", WIRE_VERSION, "pid",
					 getpid(), "uid", (json_int_t)geteuid(), "rundir",
					 wire_text(arenas_folder()), "fallback",
					 arenas_fallback_cause()));
	return 0;
}

static int run_set_session(struct request *request)
{
	AUTO_FREE char *home = member_text(request, "home");

	current_set(request->client->uid, home, request->session);
	return 0;
}

static int create_check(struct request *request, const char *name, const char *folder)
{
	unsigned int nr_sessions = 0;
	const struct session *session;

	if (name_check("session", name, &request->error))
		return -1;
	/* A load looks after names itself, since it may replace a session. */
	if (!request->loading && session_find(name))
		return fail_as(
			&request->error, "session-exists",
			"there is already a session \"%s\".\nChoose another name, or destroy that one.",
			name);
	if (folder && folder_check(folder, &request->error))
		return -1;
	cds_list_for_each_entry(session, &sessions, link)
		nr_sessions += !session->inspector;
	if (nr_sessions >= MAX_SESSIONS)
		return fail(&request->error,
			    "the daemon has %d sessions, which is its limit.\nDestroy some first.",
			    MAX_SESSIONS);
	return 0;
}

static int run_create(struct request *request)
{
	AUTO_FREE char *name = member_text(request, "session");
	AUTO_FREE char *parent = member_text(request, "output_parent");
	AUTO_FREE char *path = member_text(request, "output");
	bool snapshots = member_is_true(request, "snapshot");
	struct session *session;

	if (path && parent)
		return fail(&request->error,
			    "a session has either \"output\" or \"output_parent\".");
	if (create_check(request, name, path ? path : parent))
		return -1;
	if (parent)
		path = output_dated_path(parent, name, request->client);
	session = session_create(name, snapshots ? NULL : path, request->client);
	session->loading = request->loading;
	session->snapshots.mode = snapshots;
	if (snapshots && path)
		session->snapshots.output =
			(struct snapshot_output){ must(strdup(DEFAULT_SNAPSHOT_NAME)),
						  must(strdup(path)), 0 };
	session->output_parent = parent ? must(strdup(parent)) : NULL;
	/* A load may yet fail, and must leave no folder behind if it does. */
	if (relay_request_apply(request, session) ||
	    (!request->loading && path &&
	     (snapshots ? snapshot_folder_make(path, request->client, &request->error) :
			  output_claim(&session->output, &request->error)))) {
		session_destroy(session);
		return -1;
	}
	request->session = session;
	reply_set(request, "session", wire_text(name));
	reply_set(request, "output",
		  session_folder(session) ? wire_text(session_folder(session)) : json_null());
	return member_is_true(request, "current") && !request->loading ? run_set_session(request) :
									 0;
}

static int run_start(struct request *request)
{
	struct session *session = request->session;

	if (session->recording)
		return fail_as(&request->error, "started", "session \"%s\" is already recording.",
			       session->name);
	if (cds_list_empty(&session->channels))
		return fail_as(
			&request->error, "no-channel",
			"session \"%s\" has no channel, so it would record nothing.\nAdd a rule first, as with \"weft enable-event -u -a\".",
			session->name);
	/* A load starts its sessions once it has built them all. */
	if (request->loading) {
		reply_set(request, "start", json_true());
		return 0;
	}
	if (session_start(session, &request->error))
		return -1;
	statedump_session(session);
	return 0;
}

static int run_status(struct request *request)
{
	reply_set(request, "status", session_status(request->session));
	return 0;
}

static int run_stop(struct request *request)
{
	if (!request->session->recording)
		return fail_as(&request->error, "stopped", "session \"%s\" is not recording.",
			       request->session->name);
	session_stop(request->session);
	return run_status(request);
}

static int run_destroy(struct request *request)
{
	session_finish(request->session);
	run_status(request);
	current_replace(request->session, NULL);
	session_destroy(request->session);
	return 0;
}

static int run_list(struct request *request)
{
	AUTO_FREE char *home = member_text(request, "home");
	const struct session *current = current_get(request->client->uid, home);
	json_t *statuses = json_array();
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		if (session_is_visible(session, request->client))
			json_array_append_new(statuses, session_status(session));
	}
	reply_set(request, "sessions", statuses);
	reply_set(request, "current", current ? wire_text(current->name) : json_null());
	return 0;
}

static int run_clear(struct request *request)
{
	struct session *session = request->session;
	uint64_t cleared_ns = clock_now_ns();
	struct channel *channel;

	if (relay_refuse(session, "cleared", &request->error))
		return -1;
	cds_list_for_each_entry(channel, &session->channels, link)
		channel_clear(channel);
	WRITE_ONCE(session->output.write_errno, 0);
	WRITE_ONCE(session->output.chunk_bytes, 0);
	session->applied_ns = cleared_ns;
	session->began_ns = session->began_ns ? cleared_ns : 0;
	if (session->recording)
		statedump_session(session);
	return 0;
}

static int run_regenerate(struct request *request)
{
	AUTO_FREE char *what = member_text(request, "what");
	struct session *session = request->session;

	if (what && !strcmp(what, "metadata"))
		return relay_refuse_redate(request) ? -1 : session_redate(session, &request->error);
	if (!what || strcmp(what, "statedump") != 0)
		return fail(&request->error,
			    "what can be regenerated is \"metadata\" or \"statedump\".");
	if (!session->recording)
		return fail_as(&request->error, "stopped",
			       "session \"%s\" is not recording.\nStarting it makes a state dump.",
			       session->name);
	session->applied_ns = clock_now_ns();
	statedump_session(session);
	return 0;
}

static int tracker_change(struct request *request, struct tracker *tracker, bool add)
{
	json_t *value;
	size_t i;

	if (member_is_true(request, "all"))
		tracker_reset(tracker, add);
	if (add && json_array_size(member(request, "values")))
		tracker->alone = json_is_false(member(request, "children"));
	json_array_foreach(member(request, "values"), i, value) {
		json_int_t number = json_integer_value(value);

		if (number > UINT32_MAX)
			return fail(&request->error,
				    "%" JSON_INTEGER_FORMAT " is too large for an id.", number);
		if ((add ? tracker_add : tracker_remove)(tracker, (uint32_t)number,
							 &request->error))
			return -1;
	}
	return 0;
}

static int track(struct request *request, bool add)
{
	AUTO_FREE char *name = member_text(request, "attribute");
	struct session *session = request->session;
	struct tracker *tracker = name ? session_tracker(session, name) : NULL, before = { 0 };
	bool kernel = member_domain(request) == DOMAIN_KERNEL;
	struct error ignored;

	if (!tracker || kernel != (tracker == &session->kernel_pids))
		return fail(
			&request->error,
			"programs can be tracked by vpid, vuid or vgid, and the kernel by pid.");
	if (!kernel && member(request, "children"))
		return fail(&request->error, "only the kernel can follow children.\nUse -k.");
	tracker_copy(&before, tracker);
	if (!tracker_change(request, tracker, add) && !session_apply(session, &request->error)) {
		tracker_reset(&before, true);
		return 0;
	}
	tracker_reset(tracker, true);
	*tracker = before;
	session_apply(session, &ignored);
	return -1;
}

static int run_track(struct request *request)
{
	return track(request, true);
}

static int run_untrack(struct request *request)
{
	return track(request, false);
}

#define TRACK_MEMBERS "kernel:b attribute:s values:N all:b children:b"

const struct verb session_verbs[] = {
	{ "hello", VERB_QUERY, "", run_hello },
	{ "create", VERB_LOADABLE, "output:s output_parent:s url:s live_us:n current:b snapshot:b",
	  run_create },
	{ "set-session", VERB_SESSION, "", run_set_session },
	{ "start", VERB_SESSION | VERB_LOADABLE, "", run_start },
	{ "stop", VERB_SESSION, "", run_stop },
	{ "destroy", VERB_SESSION, "", run_destroy },
	{ "status", VERB_SESSION | VERB_QUERY, "", run_status },
	{ "list", VERB_QUERY, "", run_list },
	{ "clear", VERB_SESSION, "", run_clear },
	{ "regenerate", VERB_SESSION, "what:s", run_regenerate },
	{ "track", VERB_SESSION | VERB_LOADABLE, TRACK_MEMBERS, run_track },
	{ "untrack", VERB_SESSION | VERB_LOADABLE, TRACK_MEMBERS, run_untrack },
	{ 0 },
};
