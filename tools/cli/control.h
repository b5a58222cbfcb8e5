/* SPDX-License-Identifier: MIT */
/* Flags, requests and messages for the commands that talk to a lasting daemon. */
#ifndef WEFT_CONTROL_H
#define WEFT_CONTROL_H

#include "tools/cli/flags.h"
#include "tools/client/client.h"

enum {
	FLAG_JSON = FLAG_LONG_ONLY,
	FLAG_OWN, /* a command's own keys start here */
};

/* clang-format off */
#define DOMAIN_FLAGS \
	{ "userspace", 'u', NULL, "for programs" }, \
	{ "kernel", 'k', NULL, "for the kernel" }
#define SESSION_FLAG { "session", 's', "NAME", "in this session (default: the current one)" }
#define CHANNEL_FLAG { "channel", 'c', "NAME", "in this channel" }
#define JSON_FLAG { "json", FLAG_JSON, NULL, "print JSON" }
#define NO_WAIT_FLAG { "no-wait", 'n', NULL, "the same: there is never a consumer to wait for" }
/* clang-format on */

struct control {
	const char *session;
	const char *channel;
	bool user;
	bool kernel;
	bool all;
	bool json;

	bool no_daemon;
	bool quiet;
	bool verbose;
	const char *daemon_path;
	const char *group;

	struct client client;
	struct error error;
};

extern struct control control;

/* Stores the flags above, and -a, in the global struct control. */
void control_take_flag(int key, const char *value);

/*
 * Builds a request for @verb that names the session and the channel, if the flags gave them. Takes
 * over @members, and adds them to the request.
 */
json_t *control_request(const char *verb, json_t *members);

/* As control_request(), and adds the domain. Exactly one of -u and -k must have been given. */
json_t *control_domain_request(const char *verb, json_t *members);

/*
 * Connects to the daemon, and starts one if none is running. The calls below start a daemon only to
 * resume the sessions of one that was killed.
 */
void control_need_daemon(void);

/*
 * Sends and frees @request, prints the reply's warnings, and returns the reply. On failure it sets
 * control.error and returns NULL.
 */
json_t *control_try(json_t *request);

/* As control_try(), but a failure calls control_fail(), which prints control.error and exits. */
json_t *control_call(json_t *request);
void control_fail(void) __attribute__((noreturn));

/* Returns the reply to "list". If no daemon is running, the reply has no sessions. */
json_t *control_sessions(void);

/* Prints "weft: " and the text to standard error, with its further lines indented. */
void say(const char *format, ...) PRINTF_LIKE(1);

/* Prints a line on standard output that says what was done, unless --quiet was given. */
void tell(const char *format, ...) PRINTF_LIKE(1);

/* Return the text of a member or an item, or "". The text lasts until the program exits. */
const char *text_of(const json_t *object, const char *key);
const char *item_text(const json_t *text);

/* Joins the items of @list with @separator. The text lasts until the program exits. */
const char *texts_join(const json_t *list, const char *separator);

void json_print(const json_t *value);

/* Returns @path as an absolute path, which the caller frees. */
char *path_absolute(const char *path);

/*
 * Returns the absolute folder that @url names, which the caller frees. @url is a path or a file://
 * URL; anything else is a usage error that names @flag.
 */
char *url_folder(const char *flag, const char *url);

#endif
