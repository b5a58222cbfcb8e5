// SPDX-License-Identifier: MIT
#include "tools/ctl/call.h"

#include <stdarg.h>

static const struct outcome {
	const char *name; /* in the control protocol */
	enum lttng_error_code code;
	enum lttng_error_code kernel_code; /* if it is another there */
	const char *text;
} outcomes[] = {
	{ NULL, LTTNG_OK, 0, "Success" },
	{ NULL, LTTNG_ERR_INVALID, 0, "An argument is not valid" },
	{ NULL, LTTNG_ERR_NOT_SUPPORTED, 0, "Weft does not support that" },
	{ NULL, LTTNG_ERR_UNKNOWN_DOMAIN, 0, "The domain is neither the kernel nor programs" },
	{ "no-daemon", LTTNG_ERR_NO_SESSIOND, 0, "No daemon is running" },
	{ "no-session", LTTNG_ERR_SESS_NOT_FOUND, 0, "There is no such session" },
	{ "session-exists", LTTNG_ERR_EXIST_SESS, 0, "There is already such a session" },
	{ "no-channel", LTTNG_ERR_UST_CHAN_NOT_FOUND, LTTNG_ERR_KERN_CHAN_NOT_FOUND,
	  "There is no such channel" },
	{ "channel-needed", LTTNG_ERR_NEED_CHANNEL_NAME, 0, "The channel must be named" },
	{ "rule-exists", LTTNG_ERR_UST_EVENT_ENABLED, LTTNG_ERR_KERN_EVENT_EXIST,
	  "The channel already has that rule" },
	{ "no-rule", LTTNG_ERR_UST_EVENT_NOT_FOUND, LTTNG_ERR_NO_EVENT,
	  "The channel has no such rule" },
	{ "started", LTTNG_ERR_TRACE_ALREADY_STARTED, 0, "The session has been started" },
	{ "stopped", LTTNG_ERR_TRACE_ALREADY_STOPPED, 0, "The session is not recording" },
	{ "not-snapshot", LTTNG_ERR_NOT_SNAPSHOT_SESSION, 0, "The session takes no snapshots" },
	{ "output-exists", LTTNG_ERR_SNAPSHOT_OUTPUT_EXIST, 0, "The session has an output" },
	{ "bad-filter", LTTNG_ERR_FILTER_INVAL, 0, "The filter is not valid" },
	{ "no-relay", LTTNG_ERR_RELAYD_CONNECT_FAIL, 0, "The relay cannot be reached" },
	{ "bad-url", LTTNG_ERR_INVALID, 0, "An argument is not valid" },
	{ "no-kernel", LTTNG_ERR_KERN_NA, 0, "Kernel events are not available" },
};

static __thread struct {
	enum lttng_error_code code;
	struct error error;
} latest;

int ctl_fail(enum lttng_error_code code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(latest.error.text, sizeof(latest.error.text), format, args);
	va_end(args);
	latest.code = code;
	return -(int)code;
}

const char *lttng_strerror(int code)
{
	enum lttng_error_code wanted = !code ? LTTNG_OK : code < 0 ? 0U - code : (unsigned int)code;

	if (wanted == latest.code)
		return latest.error.text;
	for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++) {
		if (outcomes[i].code == wanted || outcomes[i].kernel_code == wanted)
			return outcomes[i].text;
	}
	return "The request failed";
}

static int refusal_keep(const struct error *error, bool kernel)
{
	enum lttng_error_code code = LTTNG_ERR_UNK;

	for (const struct outcome *it = outcomes; it < outcomes + ARRAY_SIZE(outcomes); it++) {
		if (it->name && error_is(error, it->name))
			code = kernel && it->kernel_code ? it->kernel_code : it->code;
	}
	return ctl_fail(code, "%s", error->text);
}

int ctl_call(const char *verb, json_t *members, json_t **reply)
{
	bool kernel = json_flag(members, "kernel");
	AUTO_JSON *request = json_pack("{ss}", "verb", verb);
	AUTO_JSON *answer = NULL;
	struct client client = { 0 };
	struct error error;
	int result;

	json_object_update_new(request, members);
	if (client_connect(&client, &error))
		return refusal_keep(&error, kernel);
	answer = client_call(&client, json_incref(request), &error);
	result = answer ? 0 : refusal_keep(&error, kernel);
	client_close(&client);
	if (reply)
		*reply = json_incref(answer);
	return result;
}

int ctl_session_call(const char *session, const char *verb, json_t *members, json_t **reply)
{
	AUTO_JSON *all = members ? members : json_object();

	if (!session)
		return ctl_fail(LTTNG_ERR_INVALID, "the session's name is NULL.");
	json_object_set_new(all, "session", wire_text(session));
	return ctl_call(verb, json_incref(all), reply);
}

int ctl_domain_check(const struct lttng_handle *handle)
{
	if (!handle) {
		ctl_fail(LTTNG_ERR_INVALID, "the handle is NULL.");
		return -LTTNG_ERR_INVALID;
	}
	if (handle->domain.type != LTTNG_DOMAIN_KERNEL && handle->domain.type != LTTNG_DOMAIN_UST)
		return ctl_fail(LTTNG_ERR_UNKNOWN_DOMAIN,
				"the domain is %d, and Weft has only the kernel's and programs'.",
				handle->domain.type);
	return 0;
}

int ctl_domain_call(const struct lttng_handle *handle, const char *channel, const char *verb,
		    json_t *members)
{
	AUTO_JSON *all = members ? members : json_object();
	int err = ctl_domain_check(handle);

	if (err)
		return err;
	json_object_set_new(all, "session", NAME_JSON(handle->session_name));
	json_object_set_new(all, "kernel",
			    json_boolean(handle->domain.type == LTTNG_DOMAIN_KERNEL));
	if (channel && *channel)
		json_object_set_new(all, "channel", wire_text(channel));
	return ctl_call(verb, json_incref(all), NULL);
}

int ctl_folder_set(json_t *members, const char *key, const char *url)
{
	const char *folder = client_url_folder(url);

	if (!folder || *folder != '/')
		return ctl_fail(LTTNG_ERR_INVALID,
				"\"%s\" is neither an absolute path nor a file:// URL.", url);
	json_object_set_new(members, key, wire_text(folder));
	return 0;
}

json_t *ctl_name_json(const char *name, size_t most_bytes)
{
	AUTO_FREE char *copy = must(strndup(name, most_bytes));

	return wire_text(copy);
}

void ctl_name_copy(char *name, size_t size_bytes, const json_t *object, const char *key)
{
	AUTO_FREE char *text = wire_bytes(json_object_get(object, key));

	snprintf(name, size_bytes, "%s", text);
}
