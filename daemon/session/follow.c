// SPDX-License-Identifier: MIT
#include "daemon/session/follow.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/session/extract.h"
#include "daemon/control/request.h"

struct follower {
	struct cds_list_head link;
	const struct rights *client; /* which stands for its connection */
	struct extract *extract; /* NULL once the session has gone */
	char *folder;
	uint64_t nr_written;
	uint64_t nr_given;
	struct error failure;
};

static CDS_LIST_HEAD(followers);

static char *piece_path(const struct follower *follower, uint64_t number)
{
	return format_text("%s/%" PRIu64, follower->folder, number);
}

static void piece_write(struct follower *follower)
{
	AUTO_FREE char *path = piece_path(follower, follower->nr_written);
	struct extract *extract = follower->extract;

	if (!extract_copy(extract, 0) ||
	    extract_open(extract, path, follower->client, &follower->failure))
		return;
	extract_write(extract);
	extract_close(extract);
	follower->nr_written++;
	if (extract->output.write_errno)
		fail(&follower->failure, "cannot pass the events through %s: %s.", arenas_folder(),
		     strerror(extract->output.write_errno));
}

void followers_finish(const struct session *session)
{
	struct follower *follower;

	cds_list_for_each_entry(follower, &followers, link) {
		if (!follower->extract || follower->extract->session != session)
			continue;
		piece_write(follower);
		extract_destroy(follower->extract);
		follower->extract = NULL;
	}
}

static struct follower *follower_find(const struct rights *client)
{
	struct follower *follower;

	cds_list_for_each_entry(follower, &followers, link) {
		if (follower->client == client)
			return follower;
	}
	return NULL;
}

static void folder_remove(const struct follower *follower, const char *path)
{
	WITH_RIGHTS(follower->client);

	tree_remove(path);
}

void follower_forget(const struct rights *client)
{
	struct follower *follower = follower_find(client);

	if (!follower)
		return;
	if (follower->extract)
		extract_destroy(follower->extract);
	folder_remove(follower, follower->folder);
	cds_list_del(&follower->link);
	free(follower->folder);
	free(follower);
}

static int run_follow(struct request *request)
{
	char *folder = format_text("%s/weft-follow-XXXXXX", arenas_folder());
	struct follower *follower;
	bool made;

	follower_forget(request->client);
	{
		WITH_RIGHTS(request->client);

		made = mkdtemp(folder);
	}
	if (!made) {
		fail(&request->error, "cannot make a folder in %s: %s.", arenas_folder(),
		     strerror(errno));
		free(folder);
		return -1;
	}
	follower = NEW(struct follower);
	follower->client = request->client;
	follower->folder = folder;
	follower->extract = extract_create(request->session, EXTRACT_FOLLOW);
	cds_list_add(&follower->link, &followers);
	piece_write(follower);
	return 0;
}

/* A piece that was handed out last time has been read. */
static int run_follow_next(struct request *request)
{
	struct follower *follower = follower_find(request->client);
	AUTO_FREE char *path = NULL;

	if (!follower)
		return fail(&request->error, "this client follows no session.");
	if (follower->nr_given) {
		AUTO_FREE char *read = piece_path(follower, follower->nr_given - 1);

		folder_remove(follower, read);
	}
	if (follower->extract && follower->nr_given == follower->nr_written)
		piece_write(follower);
	if (*follower->failure.text) {
		request->error = follower->failure;
		return -1;
	}
	if (follower->nr_given < follower->nr_written)
		path = piece_path(follower, follower->nr_given++);
	reply_set(request, "piece",
		  path ? wire_text(path + strlen(arenas_folder()) + 1) : json_null());
	reply_set(request, "ended", json_boolean(!path && !follower->extract));
	return 0;
}

const struct verb follow_verbs[] = {
	{ "follow", VERB_SESSION | VERB_QUERY, "", run_follow },
	{ "follow-next", VERB_QUERY, "", run_follow_next },
	{ 0 },
};
