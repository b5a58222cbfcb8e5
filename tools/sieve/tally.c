// SPDX-License-Identifier: MIT
#include "tools/sieve/tally.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/base/wire.h"

#define MAX_TALLIES 4096

struct tally_bucket {
	uint64_t count, total_ns;
};

static struct tally *tallies;

struct tally *tally_get(const char *name)
{
	struct tally **link = &tallies;
	unsigned int count = 0;

	for (; *link; link = &(*link)->next, count++) {
		if (!strcmp((*link)->name, name))
			return *link;
	}
	if (count == MAX_TALLIES)
		return NULL;
	*link = NEW(struct tally);
	(*link)->name = must(strdup(name));
	return *link;
}

void tally_declare(struct tally *tally, bool begins, bool is_sure)
{
	*(begins ? &tally->has_beginnings : &tally->has_ends) = true;
	tally->is_span |= is_sure || (tally->has_beginnings && tally->has_ends);
}

void tally_count(struct tally *tally, uint64_t begin_ns, uint64_t ns, uint64_t own_ns)
{
	int octave = duration_octave(ns);
	struct tally_bucket *bucket;

	if (unlikely(tally->count < MAX_SINGLE_DURATIONS)) {
		if (!tally->singles)
			tally->singles = must(calloc(MAX_SINGLE_DURATIONS, sizeof(ns)));
		tally->singles[tally->count] = ns;
	}
	if (unlikely(!tally->octaves[octave]))
		tally->octaves[octave] = must(calloc(NR_BUCKETS, sizeof(*bucket)));
	bucket = &tally->octaves[octave][duration_bucket(ns, octave)];
	bucket->count++;
	bucket->total_ns += ns;
	tally->least_ns = tally->count ? MIN(tally->least_ns, ns) : ns;
	tally->most_ns = MAX(tally->most_ns, ns);
	tally->total_ns += own_ns;
	tally->recent_ns[tally->count++ % NR_RECENT] = begin_ns;
}

static void duration_append(json_t *durations, uint64_t count, uint64_t total_ns)
{
	if (count)
		json_array_append_new(durations,
				      json_pack("[II]", (json_int_t)count, (json_int_t)total_ns));
}

static json_t *durations_describe(const struct tally *tally)
{
	json_t *durations = json_array();

	if (tally->count <= MAX_SINGLE_DURATIONS) {
		for (uint64_t i = 0; i < tally->count; i++)
			duration_append(durations, 1, tally->singles[i]);
		return durations;
	}
	for (int octave = 0; octave < NR_OCTAVES; octave++) {
		const struct tally_bucket *buckets = tally->octaves[octave];

		for (int i = 0; buckets && i < NR_BUCKETS; i++)
			duration_append(durations, buckets[i].count, buckets[i].total_ns);
	}
	return durations;
}

json_t *tallies_describe(void)
{
	json_t *rows = json_array();

	for (const struct tally *tally = tallies; tally; tally = tally->next) {
		if (!tally->is_span)
			continue;
		json_array_append_new(
			rows,
			json_pack("{so sb sI sI sI sI sI sI sI sI sI so}", "name",
				  wire_text(tally->name), "unsure", tally->is_unsure, "count",
				  (json_int_t)tally->count, "total_ns", (json_int_t)tally->total_ns,
				  "min_ns", (json_int_t)tally->least_ns, "max_ns",
				  (json_int_t)tally->most_ns, "slow", (json_int_t)tally->nr_slow,
				  "unwound", (json_int_t)tally->nr_unwound, "open",
				  (json_int_t)tally->nr_open, "unpaired",
				  (json_int_t)tally->nr_unpaired, "near_loss",
				  (json_int_t)tally->nr_near_loss, "durations",
				  durations_describe(tally)));
	}
	return rows;
}
