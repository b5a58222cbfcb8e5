// SPDX-License-Identifier: MIT
#include "daemon/session/inheritance.h"

#include <string.h>

#include "daemon/arena/served.h"

const json_t *inheritance_channel(const json_t *session, const struct channel_config *config)
{
	json_t *channel;
	size_t i;

	json_for_each(json_object_get(session, "channels"), i, channel) {
		AUTO_FREE char *name = wire_bytes(json_object_get(channel, "name"));

		if (!strcmp(name, config->name) &&
		    json_flag(channel, "kernel") == (config->domain == DOMAIN_KERNEL))
			return channel;
	}
	return NULL;
}

static bool buffer_is_in(const json_t *buffer, const struct arena *arena)
{
	/* The module of an earlier release tells no inode. */
	bool module = json_flag(buffer, "module") || !json_count(buffer, "inode");
	/* A daemon of an earlier release saved no device. */
	uint64_t device = json_count(buffer, "device");

	return json_count(buffer, "uid") == arena->uid && module == arena->module &&
	       (!device || device == arena->device) && json_count(buffer, "inode") == arena->inode;
}

const json_t *inheritance_buffer(const json_t *channel, const struct arena *arena)
{
	json_t *buffer;
	size_t i;

	json_for_each(json_object_get(channel, "buffers"), i, buffer) {
		if (!arena || buffer_is_in(buffer, arena))
			return buffer;
	}
	return NULL;
}

static bool channel_lacks_arena(const json_t *channel)
{
	size_t nr_found = 0;
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link)
		nr_found += inheritance_buffer(channel, arena) != NULL;
	return nr_found < json_array_size(json_object_get(channel, "buffers"));
}

bool inheritance_lacks_arena(const json_t *saved_sessions)
{
	json_t *session, *channel;
	size_t i, j;

	json_for_each(saved_sessions, i, session) {
		json_for_each(json_object_get(session, "channels"), j, channel) {
			if (!json_flag(channel, "kernel") && channel_lacks_arena(channel))
				return true;
		}
	}
	return false;
}
