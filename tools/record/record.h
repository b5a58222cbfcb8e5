/* SPDX-License-Identifier: MIT */
/* What the parts of "weft record" share. */
#ifndef WEFT_RECORD_H
#define WEFT_RECORD_H

#include "tools/client/client.h"
#include "tools/record/options.h"

#define SESSION "record"

struct recording {
	struct client client;
	json_t *hello;
	json_t *streaming; /* the members of "create", if the output is a relay */
	char *output;
	bool output_existed;
	bool created;
	struct error error;
};

/* session.c: makes the session that the options ask for, and starts it. */
int recording_start(struct recording *recording, pid_t pid);

/* outcome.c: each prints what was recorded, and returns whether the trace is complete. */
bool recording_finish(struct recording *recording, const char *command);
bool flight_finish(struct recording *recording, const char *command);

/*
 * Takes a snapshot and returns the daemon's description of it, or prints why not and returns NULL.
 */
json_t *flight_snapshot(struct client *client, const char *name);

#endif
