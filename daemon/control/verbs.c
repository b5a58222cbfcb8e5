// SPDX-License-Identifier: MIT
#include "daemon/control/verbs.h"

#include <string.h>

#include "daemon/base/bad-news.h"
#include "daemon/session/publish.h"
#include "daemon/trigger/trigger.h"

const struct verb *const verb_tables[] = {
	session_verbs, channel_verbs, event_verbs,   saving_verbs,
	flight_verbs,  follow_verbs,  trigger_verbs, NULL,
};

static void bad_news_tell(struct request *request)
{
	bool any = false;

	for (char *text; (text = bad_news_take(request->client->uid)); free(text)) {
		reply_warn(request, "%s", text);
		any = true;
	}
	if (any)
		sessions_save();
}

json_t *request_run(json_t *message, const struct rights *client, struct follower **follower,
		    struct event_list **events)
{
	struct request request = { .verb_tables = verb_tables,
				   .message = message,
				   .client = client,
				   .reply = json_object(),
				   .follower = follower };
	const char *verb = json_string_value(json_object_get(message, "verb"));

	triggers_let_begin();
	/* A program may have made its arena just now, and the command must cover it. */
	sessions_update_arenas();
	if (request_dispatch(&request)) {
		reply_set(&request, "error", wire_text(request.error.text));
		if (request.error.code)
			reply_set(&request, "code", json_string(request.error.code));
		/* These were about a change that was not made. */
		json_object_del(request.reply, "warnings");
	}
	/* A command does not print the warnings of a greeting. */
	if (verb && strcmp(verb, "hello") != 0)
		bad_news_tell(&request);
	*events = request.events;
	return request.reply;
}
