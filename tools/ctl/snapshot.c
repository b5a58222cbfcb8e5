// SPDX-License-Identifier: MIT
#include "tools/ctl/call.h"

/* A session has one output. */
#define OUTPUT_ID 1

struct lttng_snapshot_output {
	uint32_t id;
	uint64_t most_bytes;
	char name[LTTNG_NAME_MAX];
	char url[LTTNG_PATH_MAX];
};

struct lttng_snapshot_output_list {
	struct lttng_snapshot_output output;
	bool has_next;
};

int lttng_create_session_snapshot(const char *name, const char *snapshot_url)
{
	AUTO_JSON *members = json_pack("{sb}", "snapshot", true);
	int err = snapshot_url ? ctl_folder_set(members, "output", snapshot_url) : 0;

	return err ? err : ctl_session_call(name, "create", json_incref(members), NULL);
}

struct lttng_snapshot_output *lttng_snapshot_output_create(void)
{
	return calloc(1, sizeof(struct lttng_snapshot_output));
}

void lttng_snapshot_output_destroy(struct lttng_snapshot_output *output)
{
	free(output);
}

uint32_t lttng_snapshot_output_get_id(const struct lttng_snapshot_output *output)
{
	return output->id;
}

uint64_t lttng_snapshot_output_get_maxsize(const struct lttng_snapshot_output *output)
{
	return output->most_bytes;
}

const char *lttng_snapshot_output_get_name(const struct lttng_snapshot_output *output)
{
	return output->name;
}

const char *lttng_snapshot_output_get_ctrl_url(const struct lttng_snapshot_output *output)
{
	return output->url;
}

int lttng_snapshot_output_set_id(uint32_t id, struct lttng_snapshot_output *output)
{
	if (!output || !id)
		return -LTTNG_ERR_INVALID;
	output->id = id;
	return 0;
}

int lttng_snapshot_output_set_size(uint64_t size, struct lttng_snapshot_output *output)
{
	if (!output)
		return -LTTNG_ERR_INVALID;
	output->most_bytes = size > INT64_MAX ? 0 : size;
	return 0;
}

static int text_set(char *place, size_t size_bytes, const char *text)
{
	if (!text || strlen(text) >= size_bytes)
		return ctl_fail(LTTNG_ERR_INVALID, "a snapshot's name or URL is NULL or too long.");
	memcpy(place, text, strlen(text) + 1);
	return 0;
}

int lttng_snapshot_output_set_name(const char *name, struct lttng_snapshot_output *output)
{
	return output ? text_set(output->name, sizeof(output->name), name) : -LTTNG_ERR_INVALID;
}

int lttng_snapshot_output_set_ctrl_url(const char *url, struct lttng_snapshot_output *output)
{
	return output ? text_set(output->url, sizeof(output->url), url) : -LTTNG_ERR_INVALID;
}

int lttng_snapshot_output_set_local_path(const char *path, struct lttng_snapshot_output *output)
{
	return lttng_snapshot_output_set_ctrl_url(path, output);
}

static int output_call(const char *session, const char *verb,
		       const struct lttng_snapshot_output *output)
{
	AUTO_JSON *members = json_object();
	int err = output && *output->url ? ctl_folder_set(members, "output", output->url) : 0;

	if (output && *output->name)
		json_object_set_new(members, "name", wire_text(output->name));
	if (output && output->most_bytes)
		json_object_set_new(members, "max_bytes",
				    json_integer((json_int_t)output->most_bytes));
	return err ? err : ctl_session_call(session, verb, json_incref(members), NULL);
}

int lttng_snapshot_add_output(const char *session_name, struct lttng_snapshot_output *output)
{
	int err = output ? output_call(session_name, "add-snapshot-output", output) :
			   -LTTNG_ERR_INVALID;

	if (!err)
		output->id = OUTPUT_ID;
	return err;
}

int lttng_snapshot_del_output(const char *session_name, struct lttng_snapshot_output *output)
{
	if (!output || (!*output->name && output->id != OUTPUT_ID))
		return -LTTNG_ERR_INVALID;
	return ctl_session_call(
		session_name, "del-snapshot-output",
		json_pack("{so*}", "name", *output->name ? wire_text(output->name) : NULL), NULL);
}

int lttng_snapshot_list_output(const char *session_name, struct lttng_snapshot_output_list **list)
{
	AUTO_JSON *reply = NULL;
	int err =
		list ? ctl_session_call(session_name, "status", NULL, &reply) : -LTTNG_ERR_INVALID;
	const json_t *snapshots = json_object_get(json_object_get(reply, "status"), "snapshots");

	if (err)
		return err;
	*list = NEW(struct lttng_snapshot_output_list);
	(*list)->has_next = json_is_string(json_object_get(snapshots, "output"));
	(*list)->output.id = OUTPUT_ID;
	(*list)->output.most_bytes = json_count(snapshots, "max_bytes");
	NAME_COPY((*list)->output.name, snapshots, "name");
	NAME_COPY((*list)->output.url, snapshots, "output");
	return 0;
}

struct lttng_snapshot_output *
lttng_snapshot_output_list_get_next(struct lttng_snapshot_output_list *list)
{
	if (!list || !list->has_next)
		return NULL;
	list->has_next = false;
	return &list->output;
}

void lttng_snapshot_output_list_destroy(struct lttng_snapshot_output_list *list)
{
	free(list);
}

int lttng_snapshot_record(const char *session_name, struct lttng_snapshot_output *output, int wait)
{
	return output_call(session_name, "snapshot", output);
}
