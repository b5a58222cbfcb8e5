// SPDX-License-Identifier: MIT
#include "daemon/user/label.h"

#include <string.h>

#include "daemon/arena/arena.h"
#include "daemon/base/clock.h"

_Static_assert(MAX_CONTEXTS <= WEFT_LABEL_CONTEXTS, "a label has room for them all");
_Static_assert(MAX_GAPS <= WEFT_LABEL_GAPS, "and for all gaps");

#define TEXT_SET(member, text) snprintf(member, sizeof(member), "%s", text)

void label_refresh(struct weft_label *label)
{
	if (!label)
		return;
	label->epoch_offset_ns = (uint64_t)clock_epoch_offset_ns();
	clock_publish(&label->clock);
}

static struct weft_label_history *history_of(struct weft_label *label)
{
	return (void *)(label + 1);
}

static void mark_write(struct weft_label_mark *mark, const struct ring *ring, uint64_t nr_losses)
{
	WRITE_ONCE(mark->head, (uint64_t)ring->nr_records << 32 | ring->tail_pos);
	WRITE_ONCE(mark->nr_losses, nr_losses);
}

void label_note_ring(struct weft_label *label, const struct buffer *buffer, const struct ring *ring,
		     bool starts)
{
	/* A recovery finds only the writers' losses, and must add those that the daemon has seen.
	 */
	uint64_t nr_cleared = ring->cleared_losses - counts_lost(&ring->counts);
	struct weft_label_ring *noted;

	if (!label || ring->index >= WEFT_LABEL_RINGS)
		return;
	noted = &history_of(label)->rings[ring->index];
	/* Retained events outlast a clearing. */
	if (starts && buffer->open && buffer->config->settings.retain)
		WRITE_ONCE(noted->start.nr_losses, nr_cleared);
	else if (starts)
		mark_write(&noted->start, ring, nr_cleared);
	mark_write(&noted->written, ring, nr_cleared + ring->stream.done.discarded);
}

void label_note_gaps(struct weft_label *label, const struct buffer *buffer)
{
	struct gap_list list = gaps_select(buffer->config->notes, 0, 0);
	uid_t uid = buffer->arena->uid;
	uint32_t count = 0;

	for (size_t i = 0; i < list.count; i++) {
		struct weft_label_gap *noted = &history_of(label)->gaps[count];
		const struct gap *gap = &list.items[i];

		if (gap->domain != DOMAIN_USER || (gap->uid != uid && gap->uid != GAP_ANY_USER))
			continue;
		noted->begin_ns = gap->begin_ns;
		noted->end_ns = gap->end_ns;
		TEXT_SET(noted->cause, gap_causes[gap->cause].token);
		/* The arena's user can read this, and must not learn of other users' programs. */
		TEXT_SET(noted->subject,
			 gap->uid == uid || uid == geteuid() ? gap->subject : "any program");
		count++;
	}
	label->nr_gaps = count;
	free(list.items);
}

void label_write(struct weft_label *label, const struct buffer *buffer, uint32_t generation)
{
	const struct channel_config *config = buffer->config;
	struct machine machine;

	if (!label)
		return;
	machine_read(&machine);
	label->generation = generation;
	/* Only the daemon that made the rings can tell where they started. */
	label->flags =
		buffer->inherited ? label->flags & WEFT_LABEL_HAS_RINGS : WEFT_LABEL_HAS_RINGS;
	label->flags |= config->internal ? WEFT_LABEL_INTERNAL : 0;
	label->created_s = (uint64_t)config->session_created;
	label->uid = buffer->arena->uid;
	label->nr_contexts = config->contexts.count;
	TEXT_SET(label->boot_id, machine.boot_id);
	TEXT_SET(label->hostname, machine.hostname);
	TEXT_SET(label->session, config->session_name);
	TEXT_SET(label->channel, config->name);
	for (unsigned int i = 0; i < config->contexts.count; i++) {
		const struct context *context = config->contexts.items[i];
		const struct field *field = &context->field;

		label->contexts[i] = (struct weft_label_context){
			{ field->type, field->shape, (uint8_t)field->size_bytes,
			  (uint8_t)field->flags, field->length },
			context->group,
			(uint8_t)context->offset,
			"",
		};
		TEXT_SET(label->contexts[i].name, field->name);
	}
	label_refresh(label);
	label_note_gaps(label, buffer);
	label->magic = WEFT_LABEL_MAGIC;
}
