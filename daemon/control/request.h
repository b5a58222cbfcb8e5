/* SPDX-License-Identifier: MIT */
/* Requests of the control protocol, which Documentation/reference/protocol.md describes. */
#ifndef WEFTD_CONTROL_REQUEST_H
#define WEFTD_CONTROL_REQUEST_H

#include "daemon/base/wire.h"
#include "daemon/session/channel.h"

struct verb;

struct request {
	const struct verb *const *verb_tables; /* the list ends with NULL */
	json_t *message;
	const struct rights *client;
	struct session *session;
	json_t *reply;
	struct event_list *events; /* a part of the reply, which is made as it is sent; or NULL */
	struct error error;
	struct follower **follower; /* the connection's; NULL in the daemon's own requests */
	bool loading; /* it is part of a load, so its session is hidden, and the load has the turn
		       */
	const struct request *load; /* the client's "load" that it is a step of; or NULL */
	const json_t *inheritance; /* if a new daemon replays it: the saved session or trigger */
};

enum verb_flag {
	VERB_SESSION = 1 << 0, /* it is about a session that exists */
	VERB_LOADABLE = 1 << 1,
	VERB_QUERY = 1 << 2, /* it changes nothing that the next daemon would need */
	VERB_NO_TURN = 1 << 3, /* it runs even while another command on its session is waiting */
};

struct verb {
	char name[24]; /* a pointer would cost a relocation */
	unsigned int flags;
	/*
	 * "NAME:TYPE ...", beside verb, session and home. The types are s for a string, b for a
	 * truth value, n for a number that is not negative and o for an object; in capitals, a list
	 * of them.
	 */
	const char *members;
	int (*run)(struct request *request);
};

/* Each of these tables ends with a verb that has no name. verbs.h lists them. */
extern const struct verb session_verbs[], channel_verbs[], event_verbs[], saving_verbs[],
	flight_verbs[], follow_verbs[], trigger_verbs[];

/*
 * It waits. Checks the message, and runs its verb in the turn of the session that it names. If
 * request->session is set, that is its session, and the caller has the turn.
 */
int request_dispatch(struct request *request);

/* Returns a request that the daemon makes of itself, on behalf of @parent's client. */
struct request request_step(const struct request *parent, json_t *message, struct session *session,
			    json_t *reply);

json_t *member(const struct request *request, const char *key);
bool member_is_true(const struct request *request, const char *key);
enum domain member_domain(const struct request *request);

/* Returns the member's text, for the caller to free, or NULL if the member is absent. */
char *member_text(const struct request *request, const char *key);

void reply_set(struct request *request, const char *key, json_t *value);
void reply_warn(struct request *request, const char *format, ...) PRINTF_LIKE(2);

/* Checks a name that will be a file's. @what is its kind, such as "session". */
int name_check(const char *what, const char *name, struct error *error);

/* Checks the path of a folder for output. */
int folder_check(const char *path, struct error *error);

/* Returns the requests that would make the session again. */
json_t *session_requests(struct session *session);

#define DEFAULT_SNAPSHOT_NAME "snapshot-1"

/* Takes the members name, output and max_bytes. */
int snapshot_output_parse(struct snapshot_output *output, const json_t *object,
			  struct error *error);
int snapshot_folder_make(const char *path, const struct rights *rights, struct error *error);

/* It waits. Fails if the path leads through a link of /proc. Any other fault may yet be mended. */
int snapshot_folder_vet(const char *path, const struct rights *rights, struct error *error);

/* Returns what the next daemon needs to add the triggers again. */
json_t *triggers_json(void);

/* Appends the requests that would add the client's triggers that act on the request's session. */
void triggers_save(struct request *request, json_t *requests);

/* It waits. Lets the triggers that a load has added take their places and act, or removes them. */
void triggers_end_load(struct request *load, bool succeeded);

/*
 * The channel that the request names, or else the default one. If @made is not NULL and there is no
 * such channel, it is made where LTTng would make it, and *@made says so.
 */
struct channel *request_channel(struct request *request, bool *made);

#endif
