// SPDX-License-Identifier: MIT
#include "daemon/control/upkeep.h"

#include <libgen.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/arena/arenas.h"
#include "daemon/arena/folder.h"
#include "daemon/control/connection.h"
#include "daemon/control/listener.h"
#include "daemon/control/run-folder.h"
#include "daemon/drain/state-folder.h"
#include "daemon/session/session.h"
#include "daemon/trigger/trigger.h"
#include "daemon/user/counter-broker.h"

/* A repair fails while the removal is still going on. The pause doubles with each failure. */
#define MIN_PAUSE_NS NS_PER_MS
#define MAX_PAUSE_NS NS_PER_S

static struct {
	uint64_t due_ns; /* or 0 */
	uint64_t pause_ns; /* 0 unless the last repair failed */
} upkeep;

void upkeep_watch(void)
{
	AUTO_FREE char *path = must(strdup(run_folder_path()));

	/* A folder that is open is not told of its own removal. */
	folders_watch_removals(dirname(path));
	if (state_folder)
		folders_watch_removals(state_folder->path);
	/* Something may have been removed before it was watched. */
	upkeep.due_ns = weft_now_ns();
}

static bool all_is_in_place(void)
{
	return run_folder_is_in_place() && listener_is_whole() && state_folder_is_whole() &&
	       broker_is_whole();
}

static int repair(struct error *error)
{
	int err;

	/* The pid file comes early. If another daemon holds it, all the rest is that daemon's. */
	if ((!run_folder_is_in_place() && run_folder_restore(error)) || listener_restore(error) ||
	    broker_restore(error))
		return -1;
	err = state_folder_restore();
	upkeep_watch();
	if (err)
		return fail(error, "cannot write to %s: %s.", state_folder->path, strerror(-err));
	sessions_save();
	return 0;
}

static void pause_lengthen(const struct error *error)
{
	struct session *session;

	upkeep.pause_ns = MIN(MAX(2 * upkeep.pause_ns, MIN_PAUSE_NS), MAX_PAUSE_NS);
	if (upkeep.pause_ns < MAX_PAUSE_NS)
		return;
	cds_list_for_each_entry(session, &sessions, link)
		note(&session->notes,
		     "the daemon's files were removed, and it could not put them back at once: %s",
		     error->text);
}

bool upkeep_run(bool asked)
{
	struct error error;

	/* A failed repair removes its drafts, and that must not start the next one. */
	if (upkeep.pause_ns && !asked && weft_now_ns() < upkeep.due_ns)
		return true;
	if (!upkeep.pause_ns && all_is_in_place()) {
		upkeep.due_ns = 0;
		return true;
	}
	if (cds_list_empty(&sessions) && cds_list_empty(&triggers) && !arenas_are_transient() &&
	    !(asked && connections_remain())) {
		/* A client may be about to create a session. */
		upkeep.due_ns = weft_now_ns() + 10 * MIN_PAUSE_NS;
		return connections_remain();
	}
	if (!repair(&error))
		upkeep.pause_ns = 0;
	else if (error.code && !arenas_are_transient())
		return false;
	else
		pause_lengthen(&error);
	upkeep.due_ns = weft_now_ns() + upkeep.pause_ns;
	return true;
}

int upkeep_timeout_ms(void)
{
	uint64_t now_ns = weft_now_ns();

	if (folders_take_removals() && !upkeep.pause_ns)
		upkeep.due_ns = now_ns;
	if (!upkeep.due_ns)
		return -1;
	return upkeep.due_ns > now_ns ? (int)((upkeep.due_ns - now_ns) / NS_PER_MS) + 1 : 0;
}
