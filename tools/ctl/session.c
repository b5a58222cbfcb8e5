// SPDX-License-Identifier: MIT
#include "daemon/base/relay-url.h"
#include "tools/ctl/call.h"

struct lttng_clear_handle {
	enum lttng_error_code result;
};

int lttng_session_daemon_alive(void)
{
	int err = ctl_call("hello", NULL, NULL);

	return err == -LTTNG_ERR_NO_SESSIOND ? 0 : err ? err : 1;
}

struct lttng_handle *lttng_create_handle(const char *session_name, struct lttng_domain *domain)
{
	struct lttng_handle *handle;

	if (session_name && strlen(session_name) >= sizeof(handle->session_name))
		return NULL;
	handle = calloc(1, sizeof(*handle));
	if (handle && session_name)
		memcpy(handle->session_name, session_name, strlen(session_name));
	if (handle && domain)
		handle->domain = *domain;
	return handle;
}

void lttng_destroy_handle(struct lttng_handle *handle)
{
	free(handle);
}

int lttng_create_session(const char *name, const char *url)
{
	AUTO_JSON *members = json_object();
	int err = 0;

	if (url && *url != '/' && !client_url_folder(url))
		json_object_set_new(members, "url", wire_text(url));
	else if (url)
		err = ctl_folder_set(members, "output", url);
	return err ? err : ctl_session_call(name, "create", json_incref(members), NULL);
}

int lttng_create_session_live(const char *name, const char *url, unsigned int timer_interval)
{
	if (!timer_interval)
		return ctl_fail(LTTNG_ERR_INVALID, "the live timer is 0.");
	return ctl_session_call(name, "create",
				json_pack("{so sI}", "url", wire_text(url ? url : RELAY_LOCAL_URL),
					  "live_us", (json_int_t)timer_interval),
				NULL);
}

int lttng_destroy_session(const char *name)
{
	return ctl_session_call(name, "destroy", NULL, NULL);
}

int lttng_destroy_session_no_wait(const char *name)
{
	return lttng_destroy_session(name);
}

int lttng_list_sessions(struct lttng_session **sessions)
{
	AUTO_JSON *reply = NULL;
	int err = sessions ? ctl_call("list", NULL, &reply) : -LTTNG_ERR_INVALID;
	json_t *list = json_object_get(reply, "sessions"), *status;
	size_t i;

	if (err)
		return err;
	*sessions = must(calloc(json_array_size(list) + 1, sizeof(**sessions)));
	json_array_foreach(list, i, status) {
		struct lttng_session *session = *sessions + i;

		NAME_COPY(session->name, status, "name");
		NAME_COPY(session->path, status, "output");
		session->snapshot_mode = json_is_object(json_object_get(status, "snapshots"));
		session->enabled = json_flag(status, "recording");
		session->live_timer_interval = (unsigned int)json_integer_value(
			json_object_get(json_object_get(status, "relay"), "live_us"));
	}
	return (int)i;
}

int lttng_start_tracing(const char *session_name)
{
	int err = ctl_session_call(session_name, "start", NULL, NULL);

	if (err == -LTTNG_ERR_UST_CHAN_NOT_FOUND)
		return ctl_fail(LTTNG_ERR_NO_CHANNEL, "session \"%s\" has no channel.",
				session_name);
	return err;
}

int lttng_stop_tracing(const char *session_name)
{
	return ctl_session_call(session_name, "stop", NULL, NULL);
}

int lttng_stop_tracing_no_wait(const char *session_name)
{
	return lttng_stop_tracing(session_name);
}

int lttng_data_pending(const char *session_name)
{
	return ctl_session_call(session_name, "status", NULL, NULL);
}

int lttng_regenerate_metadata(const char *session_name)
{
	return ctl_session_call(session_name, "regenerate", json_pack("{ss}", "what", "metadata"),
				NULL);
}

int lttng_regenerate_statedump(const char *session_name)
{
	return ctl_session_call(session_name, "regenerate", json_pack("{ss}", "what", "statedump"),
				NULL);
}

enum lttng_error_code lttng_clear_session(const char *session_name,
					  struct lttng_clear_handle **handle)
{
	int err = ctl_session_call(session_name, "clear", NULL, NULL);
	enum lttng_error_code result = err ? (enum lttng_error_code)(-err) : LTTNG_OK;

	if (!handle)
		return result;
	*handle = NEW(struct lttng_clear_handle);
	(*handle)->result = result;
	return result == LTTNG_ERR_INVALID || result == LTTNG_ERR_NO_SESSIOND ? result : LTTNG_OK;
}

void lttng_clear_handle_destroy(struct lttng_clear_handle *handle)
{
	free(handle);
}

enum lttng_clear_handle_status
lttng_clear_handle_wait_for_completion(struct lttng_clear_handle *handle, int timeout_ms)
{
	return handle ? LTTNG_CLEAR_HANDLE_STATUS_COMPLETED : LTTNG_CLEAR_HANDLE_STATUS_INVALID;
}

enum lttng_clear_handle_status
lttng_clear_handle_get_result(const struct lttng_clear_handle *handle,
			      enum lttng_error_code *result)
{
	if (!handle || !result)
		return LTTNG_CLEAR_HANDLE_STATUS_INVALID;
	*result = handle->result;
	return LTTNG_CLEAR_HANDLE_STATUS_OK;
}
