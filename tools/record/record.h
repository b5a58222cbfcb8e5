/* SPDX-License-Identifier: MIT */
/* What the parts of "weft record" share. */
#ifndef WEFT_RECORD_H
#define WEFT_RECORD_H

#include "daemon/base/recording-files.h"
#include "tools/client/client.h"
#include "tools/record/options.h"

struct recording {
	struct client client;
	json_t *hello;
	char *rundir; /* the private folder */
	json_t *streaming; /* the members of "create", if the output is a relay */
	char *output;
	bool output_existed;
	bool created;
	int64_t epoch_offset_ns; /* of the session's traces */
	struct error error;
};

/* daemon.c: starts the private daemon, and names its instance in the environment. */
int daemon_start(struct recording *recording);

/* Starts a successor to a daemon that has gone. Returns false if none can take over. */
bool daemon_replace(struct recording *recording);

/* Sends a request on the session, again to a successor if need be. @name may be NULL. */
json_t *daemon_call(struct recording *recording, const char *verb, const char *name);

/* session.c: makes the session that the options ask for, and starts it. */
int recording_start(struct recording *recording, pid_t pid);

/* Returns the path of the mark in the trace's folder. The caller frees it. */
char *mark_path(const struct recording *recording);

/* outcome.c: each prints what was recorded, and returns whether the trace is complete. */
bool recording_finish(struct recording *recording, const char *command);
bool flight_finish(struct recording *recording, const char *command);

/*
 * Takes a snapshot and returns the daemon's description of it, or prints why not and returns NULL.
 */
json_t *flight_snapshot(struct recording *recording, const char *name);

#endif
