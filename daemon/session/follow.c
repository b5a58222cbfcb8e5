// SPDX-License-Identifier: MIT
#include "daemon/session/follow.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/arena/arenas.h"
#include "daemon/session/extract.h"

/* While a follower has a session, only the holder of that session's turn may change it. */
struct follower {
	struct cds_list_head link;
	struct session *session; /* NULL once that has ended */
	struct extract *extract;
	struct rights client;
	char *folder;
	uint64_t nr_written;
	uint64_t nr_given;
	struct error failure;
};

static char *piece_path(const struct follower *follower, uint64_t number)
{
	return format_text("%s/%" PRIu64, follower->folder, number);
}

static void folder_remove(const struct follower *follower, const char *path)
{
	WITH_RIGHTS(&follower->client);

	tree_remove(path);
}

static char *folder_make(const struct rights *client, struct error *error)
{
	ON_FILES_OF(client);
	char *folder = format_text("%s/weft-follow-XXXXXX", arenas_folder());

	if (mkdtemp(folder))
		return folder;
	fail(error, "cannot make a folder in %s: %s.", arenas_folder(), strerror(errno));
	free(folder);
	return NULL;
}

/* A folder that was removed gets a new name, since anyone may have taken the old one. */
static bool folder_is_ready(struct follower *follower)
{
	struct error error;
	struct stat st;
	char *folder;

	if (!lstat(follower->folder, &st) && st.st_uid == follower->client.uid)
		return true;
	folder = folder_make(&follower->client, &error);
	if (!folder)
		return false;
	free(follower->folder);
	follower->folder = folder;
	return true;
}

/* If a part of the piece is removed meanwhile, so is the rest, and the client notices that. */
static void piece_write(struct follower *follower)
{
	struct extract *extract = follower->extract;
	AUTO_FREE char *path = NULL;
	struct error error;
	int err;

	/* With no folder, the events stay in the rings for the next try. */
	if (!folder_is_ready(follower) || !extract_copy(extract, 0))
		return;
	path = piece_path(follower, follower->nr_written);
	if (extract_open(extract, path, &follower->client, &error)) {
		if (!access(follower->folder, F_OK))
			follower->failure = error;
		return;
	}
	extract_write(extract);
	extract_close(extract);
	output_free(&extract->output);
	follower->nr_written++;
	err = extract->files.sink.write_errno;
	if (err == ENOENT)
		folder_remove(follower, path);
	else if (err)
		fail(&follower->failure, "cannot pass the events through %s: %s.", arenas_folder(),
		     strerror(err));
}

static void follower_detach(struct follower *follower)
{
	extract_destroy(follower->extract);
	cds_list_del(&follower->link);
	follower->session = NULL;
}

void followers_finish(struct session *session)
{
	struct follower *follower, *next;

	cds_list_for_each_entry_safe(follower, next, &session->followers, link) {
		piece_write(follower);
		follower_detach(follower);
	}
}

/* Calls @work in the turn of the follower's session, unless that has ended by then. */
static void in_turn(struct follower *follower, void (*work)(struct follower *follower))
{
	struct session *session = follower->session;

	if (!session || !session_take_turn(session))
		return;
	if (follower->session)
		work(follower);
	session_end_turn(session);
}

void follower_destroy(struct follower *follower)
{
	if (!follower)
		return;
	in_turn(follower, follower_detach);
	folder_remove(follower, follower->folder);
	free(follower->folder);
	free(follower);
}

struct follower *follower_start(struct session *session, const struct rights *client,
				struct error *error)
{
	char *folder = folder_make(client, error);
	struct follower *follower;

	if (!folder)
		return NULL;
	follower = NEW(struct follower);
	follower->client = *client;
	follower->folder = folder;
	if (!session_take_turn(session))
		return follower;
	follower->session = session;
	follower->extract = extract_create(session, EXTRACT_FOLLOW);
	cds_list_add(&follower->link, &session->followers);
	piece_write(follower);
	session_end_turn(session);
	return follower;
}

static void piece_write_if_needed(struct follower *follower)
{
	if (follower->nr_given == follower->nr_written)
		piece_write(follower);
}

int follower_next(struct follower *follower, char **path, bool *ended, struct error *error)
{
	if (follower->nr_given) {
		AUTO_FREE char *read = piece_path(follower, follower->nr_given - 1);

		folder_remove(follower, read);
	}
	in_turn(follower, piece_write_if_needed);
	if (*follower->failure.text) {
		*error = follower->failure;
		return -1;
	}
	*path = follower->nr_given < follower->nr_written ?
			piece_path(follower, follower->nr_given++) :
			NULL;
	*ended = !*path && !follower->session;
	return 0;
}
