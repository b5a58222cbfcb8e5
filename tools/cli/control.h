/* SPDX-License-Identifier: MIT */
/* What the commands that talk to a lasting daemon have in common. */
#ifndef WEFT_CONTROL_H
#define WEFT_CONTROL_H

#include "tools/client/client.h"
#include "tools/cli/flags.h"

enum {
	FLAG_JSON = FLAG_LONG_ONLY,
	FLAG_OWN, /* the first key that is a command's to use */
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

/* Takes the flags above, and -a. */
void control_take_flag(int key, const char *value);

/* A request for @verb, with the session and the channel if they were named. Takes @members. */
json_t *control_request(const char *verb, json_t *members);

/* The same in the domain that was named, which must be one. */
json_t *control_domain_request(const char *verb, json_t *members);

/* Connects, and starts a daemon if there is none. The calls below otherwise only connect. */
void control_need_daemon(void);

/* Takes over @request, and prints the reply's warnings. Returns NULL with control.error set. */
json_t *control_try(json_t *request);

/* The same, but a failure ends the command. */
json_t *control_call(json_t *request);
void control_fail(void) __attribute__((noreturn));

/* The statuses of all sessions, or with no daemon an empty list. */
json_t *control_sessions(void);

/* Prints "weft: " and the text to standard error, with its further lines indented. */
void say(const char *format, ...) PRINTF_LIKE(1);

/* Says on standard output what was done. */
void tell(const char *format, ...) PRINTF_LIKE(1);

/* A member's text, or "". It lasts until the command ends. */
const char *text_of(const json_t *object, const char *key);
const char *item_text(const json_t *text);

/* Texts with @separator between them. It lasts as long. */
const char *texts_join(const json_t *list, const char *separator);

void json_print(const json_t *value);

/* The caller frees it. */
char *path_absolute(const char *path);

/* The folder that a path or a file:// URL names, which @flag gave. The caller frees it. */
char *url_folder(const char *flag, const char *url);

#endif
