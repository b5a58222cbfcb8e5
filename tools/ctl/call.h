/* SPDX-License-Identifier: MIT */
/* How liblttng-ctl's functions reach the daemon. Each call has a connection of its own. */
#ifndef WEFT_CTL_CALL_H
#define WEFT_CTL_CALL_H

#pragma GCC visibility push(default)
#include <lttng/lttng.h>
#pragma GCC visibility pop

#include "tools/client/client.h"

/* These take over @members, which may be NULL, as @reply may. They return 0 or a negated code. */
int ctl_call(const char *verb, json_t *members, json_t **reply);
int ctl_session_call(const char *session, const char *verb, json_t *members, json_t **reply);
int ctl_domain_call(const struct lttng_handle *handle, const char *channel, const char *verb,
		    json_t *members);

/* Keeps the text for lttng_strerror(), and returns the code, negated. */
int ctl_fail(enum lttng_error_code code, const char *format, ...) PRINTF_LIKE(2);

int ctl_domain_check(const struct lttng_handle *handle);

/* Sets @key of @members to the folder that @url names. */
int ctl_folder_set(json_t *members, const char *key, const char *url);

/* Callers fill names themselves, and may leave no NUL. */
#define NAME_JSON(array) ctl_name_json(array, sizeof(array))
json_t *ctl_name_json(const char *name, size_t most_bytes);

#define NAME_COPY(array, object, key) ctl_name_copy(array, sizeof(array), object, key)
void ctl_name_copy(char *name, size_t size_bytes, const json_t *object, const char *key);

#endif
