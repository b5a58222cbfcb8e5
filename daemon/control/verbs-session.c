// SPDX-License-Identifier: MIT
/* The requests that are about a session as a whole, or about the daemon. */
#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/arena/missed.h"
#include "daemon/base/clock.h"
#include "daemon/control/request.h"
#include "daemon/drain/region.h"
#include "daemon/session/chores.h"
#include "daemon/session/current.h"
#include "daemon/session/dump.h"
#include "daemon/session/lifecycle.h"
#include "daemon/session/lives.h"
#include "daemon/session/publish.h"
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

static int run_missed(struct request *request)
{
	json_t *subjects = json_array();
	const struct gap *gap;

	arenas_await_strays();
	for (size_t i = 0; (gap = missed_gap(i)); i++)
		json_array_append_new(subjects, wire_text(gap->subject));
	reply_set(request, "missed", subjects);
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
		nr_sessions += !session->condition;
	if (nr_sessions >= MAX_SESSIONS)
		return fail(&request->error,
			    "the daemon has %d sessions, which is its limit.\nDestroy some first.",
			    MAX_SESSIONS);
	return 0;
}

/* Waits for the relay to answer, unless the request is part of a load. */
static int relay_set(struct request *request, struct session *session, bool has_folder)
{
	uint64_t live_us = json_count(request->message, "live_us");
	struct error *error = &request->error;

	session->url = member_text(request, "url");
	if (!session->url && !live_us)
		return 0;
	if (session->snapshots.mode)
		return fail(error, "snapshots cannot go to a relay.\nGive them a folder with -o.");
	if (!session->url || has_folder)
		return fail(error, "a session with %s.",
			    session->url ? "a \"url\" has no other output" :
					   "\"live_us\" needs a \"url\"");

	session->relay = relay_create(session->url, session->name, live_us,
				      json_count(request->inheritance, "spool"), error);
	if (!session->relay)
		return -1;
	session->sink = relay_sink(session->relay);
	if (request->loading)
		return 0;
	return relay_start(session->relay, error) ? -1 : relay_await(session->relay, error);
}

static int folder_set(struct request *request, struct session *session, const char *given)
{
	AUTO_FREE char *path = NULL;

	/* A resumed session has its dated name already. */
	if (session->output_parent && request->inheritance)
		path = wire_bytes(json_object_get(request->inheritance, "folder"));
	else if (session->output_parent)
		path = output_dated_path(session->output_parent, session->name, request->client);
	else if (given)
		path = must(strdup(given));
	else
		return 0;

	if (session->snapshots.mode)
		session->snapshots.output =
			(struct snapshot_output){ .name = must(strdup(DEFAULT_SNAPSHOT_NAME)),
						  .path = must(strdup(path)) };
	else
		session_set_folder(session, path);
	/* A load may yet fail, and must leave no folder behind if it does. */
	if (request->loading)
		return 0;
	return session->snapshots.mode ?
		       snapshot_folder_make(path, request->client, &request->error) :
		       output_claim(&session->output, &request->error);
}

static int persistence_set(struct request *request, struct session *session)
{
	uint64_t recording = json_count(request->inheritance, "recording");

	if (!member_is_true(request, "persistent"))
		return 0;
	if (!session->snapshots.mode)
		return region_fail("region-snapshot", &request->error);
	if (region_hold(&recording, &request->error))
		return -1;
	session->persistence.recording = recording;
	/* If this request fails from here on, a killed daemon's recording must not go with it. */
	session->persistence.leaves = request->inheritance;
	return 0;
}

static int run_create(struct request *request)
{
	AUTO_FREE char *name = member_text(request, "session");
	AUTO_FREE char *parent = member_text(request, "output_parent");
	AUTO_FREE char *path = member_text(request, "output");
	struct session *session;

	if (path && parent)
		return fail(&request->error,
			    "a session has either \"output\" or \"output_parent\".");
	if (member_is_true(request, "compress") && member(request, "url"))
		return fail(
			&request->error,
			"a relay takes only plain packets, so the session cannot compress.\nRecord to a folder, or leave out --compress.");
	if (member_is_true(request, "compress") && !path && !parent &&
	    !member_is_true(request, "snapshot"))
		return fail(
			&request->error,
			"a session with no output has nothing to compress.\nGive it a folder, or leave out --compress.");
	if (create_check(request, name, path ? path : parent))
		return -1;

	session = session_create(name, request->client);
	session->snapshots.mode = member_is_true(request, "snapshot");
	session->tie = member_is_true(request, "tied") ? request->follower : NULL;
	session->compresses = member_is_true(request, "compress");
	session->pipe_path = member_text(request, "pipe");
	session->output_parent = parent ? must(strdup(parent)) : NULL;
	if (persistence_set(request, session) || relay_set(request, session, path || parent) ||
	    folder_set(request, session, path)) {
		session_destroy(session);
		session_end_turn(session);
		return -1;
	}

	session->persistence.leaves = false;
	request->session = session;
	reply_set(request, "session", wire_text(name));
	reply_set(request, "epoch_offset_ns", json_integer(session->epoch_offset_ns));
	reply_set(request, "output",
		  session_destination(session) ? wire_text(session_destination(session)) :
						 json_null());
	/* A load keeps the session hidden, and keeps its turn. */
	if (request->loading)
		return 0;
	session->hidden = false;
	if (member_is_true(request, "current"))
		run_set_session(request);
	session_end_turn(session);
	return 0;
}

static int run_start(struct request *request)
{
	if (!request->loading)
		return session_start_and_dump(request->session, &request->error);

	/*
	 * A load starts its sessions once it has built them all. A session that a new daemon takes
	 * over gets its kernel channels later.
	 */
	if (!request->inheritance && session_check_start(request->session, &request->error))
		return -1;
	reply_set(request, "start", json_true());
	return 0;
}

static int status_reply(struct request *request)
{
	reply_set(request, "status", session_status(request->session));
	return 0;
}

static int run_status(struct request *request)
{
	chores_await_hotplug(request->session);
	if (request->session->phase == SESSION_GONE)
		return fail_as(&request->error, "no-session", "session \"%s\" has been destroyed.",
			       request->session->name);
	return status_reply(request);
}

static int run_stop(struct request *request)
{
	struct session *session = request->session;

	if (session_stop(session, &request->error))
		return -1;
	session->has_told_failure = READ_ONCE(session->sink->write_errno);
	return status_reply(request);
}

static int run_destroy(struct request *request)
{
	session_finish(request->session);
	status_reply(request);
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
	return session_clear(request->session, &request->error);
}

static int run_regenerate(struct request *request)
{
	AUTO_FREE char *what = member_text(request, "what");
	struct session *session = request->session;

	if (what && !strcmp(what, "metadata"))
		return session_redate(session, &request->error);
	if (!what || strcmp(what, "statedump") != 0)
		return fail(&request->error,
			    "what can be regenerated is \"metadata\" or \"statedump\".");
	if (!session->recording)
		return fail_as(&request->error, "stopped",
			       "session \"%s\" is not recording.\nStarting it makes a state dump.",
			       session->name);
	session_date_change(session);
	session_dump_state(session);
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
	tracker->families |= member_is_true(request, "families");
	json_for_each(member(request, "values"), i, value) {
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
	if (member(request, "families") && (!session->tie || tracker != session->trackers))
		return fail(&request->error, "\"families\" is for the vpids of a tied session.");
	if (member(request, "late_pid") && session->tie)
		gap_note(&session->notes,
			 &(struct gap){ .cause = GAP_TRACKED_LATE,
					.domain = DOMAIN_USER,
					.uid = GAP_ANY_USER,
					.begin_ns = (uint64_t)json_integer_value(
						member(request, "since_ns")),
					.end_ns = clock_now_ns() },
			 "process %d", (int)json_integer_value(member(request, "late_pid")));
	if (!kernel && member(request, "children"))
		return fail(&request->error, "only the kernel can follow children.\nUse -k.");
	tracker_copy(&before, tracker);
	if (!tracker_change(request, tracker, add) && !session_apply(session, &request->error)) {
		if (!add || !before.narrowed)
			lives_note_narrowing(session);
		else
			lives_note_widening(session);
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

#define TRACK_MEMBERS \
	"kernel:b attribute:s values:N all:b children:b families:b late_pid:n since_ns:n"

const struct verb session_verbs[] = {
	{ "hello", VERB_QUERY, "", run_hello },
	{ "missed", VERB_QUERY, "", run_missed },
	{ "create", VERB_LOADABLE,
	  "output:s output_parent:s url:s live_us:n current:b snapshot:b compress:b tied:b pipe:s persistent:b",
	  run_create },
	{ "set-session", VERB_SESSION | VERB_NO_TURN, "", run_set_session },
	{ "start", VERB_SESSION | VERB_LOADABLE, "", run_start },
	{ "stop", VERB_SESSION, "", run_stop },
	{ "destroy", VERB_SESSION, "", run_destroy },
	{ "status", VERB_SESSION | VERB_QUERY | VERB_NO_TURN, "", run_status },
	{ "list", VERB_QUERY, "", run_list },
	{ "clear", VERB_SESSION, "", run_clear },
	{ "regenerate", VERB_SESSION, "what:s", run_regenerate },
	{ "track", VERB_SESSION | VERB_LOADABLE, TRACK_MEMBERS, run_track },
	{ "untrack", VERB_SESSION | VERB_LOADABLE, TRACK_MEMBERS, run_untrack },
	{ .name = "" },
};
