// SPDX-License-Identifier: MIT
/* The requests by which a client follows a session's events. */
#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/control/request.h"
#include "daemon/session/follow.h"

static int run_follow(struct request *request)
{
	follower_destroy(*request->follower);
	*request->follower = follower_start(request->session, request->client, &request->error);
	return *request->follower ? 0 : -1;
}

static int run_follow_next(struct request *request)
{
	AUTO_FREE char *path = NULL;
	bool ended;

	if (!*request->follower)
		return fail(&request->error, "this client follows no session.");
	if (follower_next(*request->follower, &path, &ended, &request->error))
		return -1;
	reply_set(request, "piece",
		  path ? wire_text(path + strlen(arenas_folder()) + 1) : json_null());
	reply_set(request, "ended", json_boolean(ended));
	return 0;
}

const struct verb follow_verbs[] = {
	{ "follow", VERB_SESSION | VERB_QUERY | VERB_NO_TURN, "", run_follow },
	{ "follow-next", VERB_QUERY, "", run_follow_next },
	{ .name = "" },
};
