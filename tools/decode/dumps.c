// SPDX-License-Identifier: MIT
#include "tools/decode/dumps.h"

struct dumped_event {
	uint64_t digest;
	const void *dump; /* the latest that had it */
	uint64_t nr_in_dump, nr_given;
};

/* This is FNV-1a. A name is interned, so its address stands for it. */
uint64_t event_digest(const struct event_layout *layout, const uint8_t *bytes)
{
	const uint8_t *payload = field_end((struct field_ref){ layout->context, bytes });
	const uint8_t *end = field_end((struct field_ref){ layout->payload, payload });
	uint64_t digest = (uintptr_t)layout->name * 0x9e3779b97f4a7c15ULL;

	for (; bytes != end; bytes++)
		digest = (digest ^ *bytes) * 0x100000001b3ULL;
	return digest;
}

GHashTable *dumps_new(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

bool dump_is_repeat(GHashTable *dumps, const void *dump, const struct event_layout *layout,
		    const uint8_t *bytes)
{
	uint64_t digest = event_digest(layout, bytes);
	struct dumped_event *event = g_hash_table_lookup(dumps, &digest);

	if (!event) {
		event = g_new0(struct dumped_event, 1);
		event->digest = digest;
		g_hash_table_add(dumps, event);
	}
	if (event->dump != dump)
		event->nr_in_dump = 0;
	event->dump = dump;
	if (++event->nr_in_dump <= event->nr_given)
		return true;
	event->nr_given++;
	return false;
}
