/* SPDX-License-Identifier: MIT */
/* Requests of the control protocol, which Documentation/reference/protocol.md describes. */
#ifndef WEFTD_REQUEST_H
#define WEFTD_REQUEST_H

#include "daemon/session/session.h"
#include "daemon/base/wire.h"

struct request {
	json_t *message;
	const struct rights *client;
	struct session *session;
	json_t *reply;
	struct error error;
	bool loading; /* part of a load: its session is not yet there for anyone else */
};

enum verb_flag {
	VERB_SESSION = 1 << 0, /* it is about a session that exists */
	VERB_LOADABLE = 1 << 1,
	VERB_QUERY = 1 << 2, /* it changes nothing that a successor would need */
};

struct verb {
	const char *name;
	unsigned int flags;
	/*
	 * "NAME:TYPE ...", beside verb, session and home. The types are s for a string, b for a
	 * truth value, n for a number that is not negative and o for an object; in capitals, a list
	 * of them.
	 */
	const char *members;
	int (*run)(struct request *request);
};

/* Each ends with a verb that has no name. */
extern const struct verb session_verbs[], channel_verbs[], event_verbs[], saving_verbs[],
	flight_verbs[], follow_verbs[], trigger_verbs[];

/* All of those, up to a NULL. */
extern const struct verb *const verb_tables[];

/* Returns the reply, which has the member "error" if the request failed. */
json_t *request_run(json_t *message, const struct rights *client);

/* For the verbs. */

/* Checks the message and runs its verb. If request->session is set, that is its session. */
int request_dispatch(struct request *request);

json_t *member(const struct request *request, const char *key);
bool member_is_true(const struct request *request, const char *key);
enum domain member_domain(const struct request *request);

/* NULL if it is absent. The caller frees it. */
char *member_text(const struct request *request, const char *key);

void reply_set(struct request *request, const char *key, json_t *value);
void reply_warn(struct request *request, const char *format, ...) PRINTF_LIKE(2);

/* A name that will be a file's. @what is its kind, such as "session". */
int name_check(const char *what, const char *name, struct error *error);

/* A folder for output. */
int folder_check(const char *path, struct error *error);

/* The requests that would make the session again. */
json_t *session_requests(struct session *session);

#define DEFAULT_SNAPSHOT_NAME "snapshot-1"

/* Takes the members name, output and max_bytes. */
int snapshot_output_parse(struct snapshot_output *output, const json_t *object,
			  struct error *error);
int snapshot_folder_make(const char *path, const struct rights *rights, struct error *error);

bool session_is_visible(const struct session *session, const struct rights *client);

/* The oldest session of that name, whoever's it is; or NULL. */
struct session *session_find(const char *name);

/*
 * The channel that the request names, or else the default one. If @made is not NULL and there is no
 * such channel, it is made where LTTng would make it, and *@made says so.
 */
struct channel *request_channel(struct request *request, bool *made);

#endif
