// SPDX-License-Identifier: MIT
#include "daemon/session/persistence.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/arena/arena.h"
#include "daemon/base/tracefs.h"
#include "daemon/drain/region.h"

static json_t *buffer_json(const struct buffer *buffer)
{
	json_t *starts = json_array();

	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		const struct ring *ring = &buffer->rings[i];

		json_array_append_new(
			starts,
			json_pack("[II]",
				  (json_int_t)(buffer->config->drained ? 0 : ring->nr_records),
				  (json_int_t)(ring->cleared_losses - counts_lost(&ring->counts))));
	}
	return json_pack("{sI so}", "seed", (json_int_t)buffer->seed, "starts", starts);
}

/* A file arena outlasts its programs, each of which has a lock on it while it runs. */
static bool is_used(const struct buffer *buffer)
{
	struct flock lock = { .l_type = F_WRLCK };
	bool used = buffer->arena->module || fcntl(buffer->arena->fd, F_OFD_GETLK, &lock) ||
		    lock.l_type != F_UNLCK;

	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		used |= ring_head(&buffer->rings[i]).nr_records != 0;
	return used && READ_ONCE(buffer->arena->view.state->nr_programs);
}

/* The gap stays open, since the buffer never moves into the region. */
static void outsider_note(const struct buffer *buffer)
{
	const struct arena *arena = buffer->arena;

	if (buffer->open && is_used(buffer))
		gap_note(buffer->config->notes,
			 &(struct gap){ .cause = buffer->memory_bytes ? GAP_NOT_PERSISTENT :
									GAP_REGION_FULL,
					.domain = DOMAIN_USER,
					.uid = arena->uid,
					.begin_ns = MIN(READ_ONCE(arena->view.state->began_ns),
							clock_now_ns()),
					.end_ns = GAP_OPEN },
			 "programs of user %u", (unsigned int)arena->uid);
}

static json_t *channel_json(const struct channel *channel)
{
	const struct channel_config *config = channel->config;
	json_t *contexts = json_array(), *buffers = json_array();
	const struct buffer *buffer;

	for (unsigned int i = 0; i < config->contexts.count; i++)
		json_array_append_new(contexts,
				      json_pack("[si]", config->contexts.items[i]->field.name,
						config->contexts.items[i]->group));
	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (buffer->seed)
			json_array_append_new(buffers, buffer_json(buffer));
		else if (buffer->arena)
			outsider_note(buffer);
	}
	return json_pack("{so sb so so}", "name", wire_text(config->name), "retain",
			 config->settings.retain, "contexts", contexts, "buffers", buffers);
}

void persistence_save(struct session *session)
{
	struct persistence *persistence = &session->persistence;
	const struct channel *channel;
	json_t *pauses = session->lives.pause_times;
	size_t nr_times = json_array_size(pauses);
	struct machine machine;
	json_t *channels, *note;
	char *text;

	if (!persistence->recording || session->phase != SESSION_LIVE)
		return;
	channels = json_array();
	cds_list_for_each_entry(channel, &session->channels, link)
		json_array_append_new(channels, channel_json(channel));
	machine_read(&machine);
	note = json_pack("{so sI ss si sI sO* so so}", "name", wire_text(session->name), "created",
			 (json_int_t)session->created, "boot_id", machine.boot_id, "long_bytes",
			 (int)kernel_long_bytes(), "since_ns", (json_int_t)session->lives.since_ns,
			 "paused_ns", nr_times % 2 ? json_array_get(pauses, nr_times - 1) : NULL,
			 "gaps", gaps_save(&session->notes), "channels", channels);
	text = wire_encode(note);
	json_decref(note);
	/* A failure adds a gap, and so changes the text for another try. */
	if (!persistence->stored || strcmp(text, persistence->stored) != 0)
		region_note(&session->notes, NOTE_SESSION, 0, text, strlen(text));
	free(persistence->stored);
	persistence->stored = text;
}
