/* SPDX-License-Identifier: MIT */
/* The client's end of the control protocol. */
#ifndef WEFT_CLIENT_H
#define WEFT_CLIENT_H

#include <string.h>

#include "daemon/base/wire.h"
#include "tools/client/each-event.h"

struct client {
	FILE *connection;
	json_t *refusal; /* the latest reply, if it was an error */
	const struct event_visitor *visitor; /* if not NULL, it gets the events of a reply */
};

/* Connects to root's daemon, or else to this user's. The code is "no-daemon" if neither runs. */
int client_connect(struct client *client, struct error *error);

/*
 * Runs a daemon with @argv, and waits until it is ready or has failed. The error's code is
 * "running" if the user has another daemon. SIGCHLD must not be ignored.
 */
int client_start_daemon(const char *path, char *const *argv, struct error *error);

/* Returns the path of the weftd beside the running command. The caller frees it. */
char *client_daemon_path(void);

/* Returns $LTTNG_HOME, or else the user's home. */
const char *client_home(void);

/* Returns $WEFT_RUNDIR, or else the default instance's folder. */
const char *client_rundir(void);

/* Returns the path in a file:// URL, @url itself if it is a path, or NULL for any other URL. */
const char *client_url_folder(const char *url);

/*
 * Starts a private daemon with @flag, and connects to it. The daemon ends with the connection.
 * Returns its pid, or -1.
 */
pid_t client_start_private(struct client *client, char *flag, struct error *error);

/* Sends and frees @request. Returns the reply, or NULL if the daemon refused or is gone. */
json_t *client_call(struct client *client, json_t *request, struct error *error);

/* Whether the last call failed because the daemon is gone. */
static inline bool client_is_cut_off(const struct client *client)
{
	return feof(client->connection) || ferror(client->connection);
}

static inline bool error_is(const struct error *error, const char *code)
{
	return error->code && !strcmp(error->code, code);
}

/* Ends the connection, and waits until the daemon has closed its end. */
void client_close(struct client *client);

#endif
