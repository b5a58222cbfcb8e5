// SPDX-License-Identifier: MIT
/* Sightings, and the messages that are made of them. */
#include "tools/align/clocks.h"

struct alignment *alignment;

struct link *link_find(const struct clock *a, const struct clock *b)
{
	for (guint i = 0; i < a->links->len; i++) {
		if (link_other(a->links->pdata[i], a) == b)
			return a->links->pdata[i];
	}
	return NULL;
}

void message_add(const struct sighting *send, const struct sighting *receipt)
{
	struct message message = { clock_at(send->clock), clock_at(receipt->clock), send->ns,
				   receipt->ns };
	struct link *link = link_find(message.from, message.to);

	if (!link) {
		link = g_new0(struct link, 1);
		link->ends[0] = message.from;
		link->ends[1] = message.to;
		link->messages = g_array_new(false, false, sizeof(message));
		g_ptr_array_add(alignment->links, link);
		g_ptr_array_add(message.from->links, link);
		g_ptr_array_add(message.to->links, link);
	}
	g_array_append_val(link->messages, message);
	link->nr_from[link->ends[1] == message.from]++;
	message.from->nr_sent++;
	message.to->nr_received++;
}

uint64_t hash_text(uint64_t hash, const char *text, size_t size_bytes)
{
	for (size_t i = 0; i < size_bytes; i++)
		hash = hash_add(hash, (uint8_t)text[i]);
	return hash;
}

static int sighting_compare(const void *left, const void *right)
{
	const struct sighting *a = left, *b = right;

	if (a->identity != b->identity)
		return a->identity < b->identity ? -1 : 1;
	return (a->ns > b->ns) - (a->ns < b->ns);
}

void sightings_sort(GArray *sightings)
{
	g_array_sort(sightings, sighting_compare);
}

struct sighting *sightings_next(const GArray *sightings, struct sighting *first)
{
	const struct sighting *end = &g_array_index(sightings, struct sighting, sightings->len);
	struct sighting *next = first;

	while (next < end && next->identity == first->identity)
		next++;
	return next;
}
