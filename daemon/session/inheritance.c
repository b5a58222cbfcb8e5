// SPDX-License-Identifier: MIT
#include "daemon/session/inheritance.h"

#include <string.h>

const json_t *inheritance_channel(const json_t *session, const struct channel_config *config)
{
	json_t *channel;
	size_t i;

	json_array_foreach(json_object_get(session, "channels"), i, channel) {
		AUTO_FREE char *name = wire_bytes(json_object_get(channel, "name"));

		if (!strcmp(name, config->name) &&
		    json_flag(channel, "kernel") == (config->domain == DOMAIN_KERNEL))
			return channel;
	}
	return NULL;
}

const json_t *inheritance_buffer(const json_t *channel, const struct arena *arena)
{
	json_t *buffer;
	size_t i;

	json_array_foreach(json_object_get(channel, "buffers"), i, buffer) {
		if (!arena || (json_count(buffer, "uid") == arena->uid &&
			       json_count(buffer, "inode") == (arena->module ? 0 : arena->inode)))
			return buffer;
	}
	return NULL;
}
