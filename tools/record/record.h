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

/* record-session.c: makes the session that the options ask for, and starts it. */
int recording_start(struct recording *recording, pid_t pid);

/*
 * record-outcome.c: each says what was recorded, and returns whether the trace is all it should be.
 */
bool recording_finish(struct recording *recording, const char *command);
bool flight_finish(struct recording *recording, const char *command);

/* Returns the daemon's account of the snapshot, or NULL after saying why there is none. */
json_t *flight_snapshot(struct client *client, const char *name);

#endif
