// SPDX-License-Identifier: MIT
#include "daemon/control/verbs-relay.h"

#include <string.h>

#include "daemon/relay/relay.h"

int relay_request_apply(struct request *request, struct session *session)
{
	uint64_t live_us = (uint64_t)json_integer_value(member(request, "live_us"));
	AUTO_FREE char *url = member_text(request, "url");
	struct output *output = &session->output;
	struct error *error = &request->error;

	if (!url && !live_us)
		return 0;
	if (session->snapshots.mode)
		return fail(error, "snapshots cannot go to a relay.\nGive them a folder with -o.");
	if (!url || output->path)
		return fail(error, "a session with %s.",
			    url ? "a \"url\" has no other output" : "\"live_us\" needs a \"url\"");
	output->relay = relay_create(url, session->name, live_us, error);
	if (!output->relay)
		return -1;
	output->path = must(strdup(url));
	if (request->loading)
		return 0;
	return relay_start(output->relay, error) ? -1 : relay_await(output->relay, error);
}

void relay_request_save(json_t *create, const struct session *session)
{
	const struct output *output = &session->output;

	if (!output->relay)
		return;
	json_object_del(create, "output");
	json_object_set_new(create, "url", wire_text(output->path));
	if (relay_live_us(output->relay))
		json_object_set_new(create, "live_us", json_integer(relay_live_us(output->relay)));
}

void relay_resume(struct session *session)
{
	struct error error;

	if (relay_start(session->output.relay, &error))
		session_note(session, "%s", error.text);
	if (session->output.relay && session->began_ns)
		session_note(
			session,
			"a daemon was killed, and this one streams to a new folder. Up to 2 MiB of events that the first had yet to send may be missing, though counted as recorded.");
}

int relay_refuse(const struct session *session, const char *done, struct error *error)
{
	if (!session->output.relay)
		return 0;
	return fail(
		error,
		"session \"%s\" streams to a relay, so it cannot be %s.\nUse another session for that.",
		session->name, done);
}

int relay_refuse_redate(struct request *request)
{
	return relay_live_us(request->session->output.relay) ?
		       relay_refuse(request->session, "dated again while readers may follow it",
				    &request->error) :
		       0;
}
