// SPDX-License-Identifier: MIT
#include "tools/decode/seek.h"

static bool ids_meet(const uint8_t *a, const uint8_t *b)
{
	uint8_t common = 0;

	for (int i = 0; i < CTF_ID_SET_BYTES; i++)
		common |= a[i] & b[i];
	return common;
}

static void ids_collect(struct seek *seek, const struct channel_layout *channel)
{
	uint8_t other_ids[CTF_ID_SET_BYTES] = { 0 };

	for (uint32_t id = 0; id < channel->nr_ids; id++) {
		enum recall recall =
			channel->events[id] ? channel->events[id]->recall : RECALL_NONE;

		seek->recalls |= recall != RECALL_NONE;
		id_set_add(recall == RECALL_ALL	   ? seek->all_ids :
			   recall == RECALL_LATEST ? seek->latest_ids :
						     other_ids,
			   id);
	}
	/* If another event has the same bit, the last packet with that bit may lack the wanted one.
	 */
	for (int i = 0; i < CTF_ID_SET_BYTES; i++)
		seek->all_ids[i] |= seek->latest_ids[i] & (other_ids[i] | seek->all_ids[i]);
}

void seek_init(struct seek *seek, struct packets *packets, int64_t begin_ns)
{
	const struct packet_head *first = &packets->file->first;
	struct indexed_packet entry;

	*seek = (struct seek){ .begin_ns = begin_ns, .latest_number = UINT64_MAX };
	if (!first->channel || first->end_ns >= begin_ns)
		return;
	ids_collect(seek, &first->channel->layout);
	seek->has_index = true;
	if (!ids_meet(seek->latest_ids, seek->latest_ids))
		return;
	for (uint64_t number = 0;
	     index_get(packets_index(packets), number, &entry) && entry.head.end_ns < begin_ns;
	     number++) {
		if (ids_meet(entry.event_ids, seek->latest_ids))
			seek->latest_number = number;
	}
}

static bool entry_is_wanted(const struct seek *seek, const struct indexed_packet *entry,
			    uint64_t number)
{
	if (entry->head.end_ns >= seek->begin_ns || number == seek->latest_number)
		return true;
	return entry->has_ids ? ids_meet(entry->event_ids, seek->all_ids) :
				entry->head.events_bytes && seek->recalls;
}

/*
 * Jumps to the last of the packets that are not wanted. Its own header shows that all before it end
 * too early, whatever the index says.
 */
static bool unwanted_jump(struct seek *seek, struct packets *packets)
{
	struct packet_index *index = packets_index(packets);
	struct indexed_packet entry, last;
	uint64_t number;

	if (!index_find(index, input_place(&packets->input), &number, &last) ||
	    entry_is_wanted(seek, &last, number))
		return false;
	/* A loss has its true times only if the packets on both sides of it are seen. */
	while (last.head.nr_discarded == packets->previous.nr_discarded &&
	       index_get(index, ++number, &entry) && !entry_is_wanted(seek, &entry, number) &&
	       entry.head.nr_discarded == last.head.nr_discarded)
		last = entry;
	seek->has_index = packets_jump(packets, &last);
	return seek->has_index;
}

enum packet_result seek_next(struct seek *seek, struct packets *packets, bool *is_wanted)
{
	enum packet_result result;

	*is_wanted = !seek->has_index || !unwanted_jump(seek, packets);
	if (!*is_wanted)
		return PACKET_SOUND;
	result = packets_next(packets);
	if (result == PACKET_SOUND && packets->head.end_ns >= seek->begin_ns)
		seek->has_index = false;
	else
		*is_wanted = seek->recalls;
	return result;
}

int64_t seek_end_ns(const struct stream_file *file)
{
	int64_t end_ns = INT64_MIN;
	struct indexed_packet entry;
	struct packets packets;
	struct packet_index *index;

	packets_open(&packets, file);
	index = packets_index(&packets);
	if (index_get(index, index->nr_entries - 1, &entry) && packets_jump(&packets, &entry) &&
	    packets_skip(&packets) == PACKET_SOUND)
		end_ns = packets.head.end_ns;
	while (packets_next_sound(&packets, false))
		end_ns = packets.head.end_ns;
	packets_close(&packets);
	return end_ns;
}
