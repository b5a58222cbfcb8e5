// SPDX-License-Identifier: MIT
#include "tools/decode/dumps.h"

/* How often one dump has had an event. With no dump, it is how often the event was given. */
struct tally {
	uint64_t digest;
	const void *dump;
	uint64_t count;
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

static guint tally_hash(const void *key)
{
	const struct tally *tally = key;

	return (guint)(tally->digest >> 32) ^ g_direct_hash(tally->dump);
}

static gboolean tally_equal(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	return a->digest == b->digest && a->dump == b->dump;
}

GHashTable *dumps_new(void)
{
	return g_hash_table_new_full(tally_hash, tally_equal, g_free, NULL);
}

static struct tally *tally_get(GHashTable *dumps, const void *dump, uint64_t digest)
{
	const struct tally wanted = { digest, dump, 0 };
	struct tally *tally = g_hash_table_lookup(dumps, &wanted);

	if (!tally) {
		tally = g_memdup2(&wanted, sizeof(wanted));
		g_hash_table_add(dumps, tally);
	}
	return tally;
}

bool dump_is_repeat(GHashTable *dumps, const void *dump, const struct event_layout *layout,
		    const uint8_t *bytes)
{
	uint64_t digest = event_digest(layout, bytes);
	struct tally *given = tally_get(dumps, NULL, digest);

	if (++tally_get(dumps, dump, digest)->count <= given->count)
		return true;
	given->count++;
	return false;
}
