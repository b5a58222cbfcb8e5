// SPDX-License-Identifier: MIT
/*
 * Each copy of a ring is an unbroken run of its events, up to the moment of the copy. So the later
 * of two copies is read whole, and the earlier one up to the event with which the later begins.
 *
 * That event is not found by its time alone. The daemon thins its old readings of the clock, so two
 * copies may date it a little differently. The times between it and the next few stay as they were.
 */
#include "tools/decode/overlap.h"

#include <inttypes.h>

#include "tools/decode/dumps.h"

#define MAX_DRIFT_NS 1000000
#define SAMPLE_EVENTS 256

/* Times here are those of the machine's clock, since each snapshot has a date of its own. */
struct sighting {
	int64_t ns;
	uint64_t digest;
	struct event_place place;
};

/* One snapshot's copy of one ring. */
struct copy {
	struct direct_stream *events, *unplaced; /* either may be NULL */
	int64_t taken_ns;
	uint64_t nr_lost;
	int64_t loss_begin_ns, loss_end_ns;
	GArray *sample; /* its first events */
	bool has_damage; /* among those */
};

static const struct stream_file *file_of(const struct direct_stream *stream)
{
	return stream->files[0];
}

/*
 * Returns the events from @from_ns to @to_ns, and SAMPLE_EVENTS more. Sets @has_damage if it had to
 * leave any out.
 */
static GArray *sightings_read(const struct direct_stream *stream, int64_t from_ns, int64_t to_ns,
			      bool *has_damage)
{
	GArray *sightings = g_array_new(false, false, sizeof(struct sighting));
	int64_t offset_ns = file_of(stream)->metadata->epoch_offset_ns;
	unsigned int nr_more = SAMPLE_EVENTS;
	enum packet_result result;
	struct packets packets;

	packets_open(&packets, file_of(stream));
	while (nr_more && (result = packets_next(&packets)) != PACKET_NONE) {
		if (result == PACKET_SOUND)
			result = packets.head.end_ns - offset_ns < from_ns ?
					 packets_skip(&packets) :
					 packets_load(&packets);
		*has_damage |= result == PACKET_DAMAGED;
		for (size_t i = 0; nr_more && i < packets.body.nr_marks; i++) {
			const struct event_mark *mark = &packets.body.marks[i];
			struct sighting sighting = { .ns = mark->time_ns - offset_ns,
						     .place = { packets.head.sequence, i } };

			if (sighting.ns < from_ns)
				continue;
			sighting.digest =
				event_digest(packets.head.channel->layout.events[mark->id],
					     packets.body.events + mark->offset);
			g_array_append_val(sightings, sighting);
			nr_more -= sighting.ns > to_ns;
		}
	}
	packets_close(&packets);
	return sightings;
}

/* Whether the runs have the same events at the same distances, as far as both go. */
static bool runs_match(const struct sighting *a, const struct sighting *b, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int64_t apart_ns = i ? a[i].ns - a[i - 1].ns : 0;
		int64_t other_ns = i ? b[i].ns - b[i - 1].ns : 0;

		if (a[i].digest != b[i].digest || llabs(apart_ns - other_ns) > 2 + apart_ns / 512)
			return false;
	}
	return true;
}

/*
 * Finds in @copy the first event of @other. A match at the very same time is that event. Failing
 * that, a longer match is the better evidence, and then a nearer one.
 */
static bool start_find(const struct copy *copy, const struct copy *other, struct event_place *place)
{
	const struct sighting *wanted = (const void *)other->sample->data;
	int64_t least_ns = MAX_DRIFT_NS + 1;
	g_autoptr(GArray) near = NULL;
	bool has_damage = other->has_damage;
	guint longest = 0;

	/* An event that came after the copy was taken can only resemble one in it. */
	if (wanted->ns > copy->taken_ns)
		return false;
	near = sightings_read(copy->events, wanted->ns - MAX_DRIFT_NS, wanted->ns + MAX_DRIFT_NS,
			      &has_damage);
	for (guint i = 0; i < near->len; i++) {
		const struct sighting *run = &g_array_index(near, struct sighting, i);
		guint count = MIN(near->len - i, other->sample->len);
		int64_t drift_ns = llabs(run->ns - wanted->ns);

		if (drift_ns >= least_ns || (drift_ns && count < longest) ||
		    !runs_match(run, wanted, count))
			continue;
		least_ns = drift_ns;
		longest = count;
		*place = run->place;
	}
	/* If damage has broken a run, the time alone must do. */
	for (guint i = 0; has_damage && !longest && i < near->len; i++) {
		if (g_array_index(near, struct sighting, i).ns < wanted->ns)
			continue;
		*place = g_array_index(near, struct sighting, i).place;
		return true;
	}
	return longest;
}

static int64_t first_ns(const struct copy *copy)
{
	return g_array_index(copy->sample, struct sighting, 0).ns;
}

/* @copies are in order, the latest first. */
static void events_share(struct copy *copies, size_t count)
{
	const struct copy *later = NULL; /* from whose first event on all are accounted for */

	for (struct copy *copy = copies; copy < copies + count; copy++) {
		if (!copy->events || !copy->sample->len)
			continue;
		if (later && start_find(copy, later, &copy->events->stop)) {
			copy->events->facts.lineage = later->events->facts.lineage;
		} else if (later && first_ns(copy) > first_ns(later) &&
			   start_find(later, copy, &(struct event_place){ 0 })) {
			/* A limit on the earlier snapshot's size made it begin later. */
			copy->events->stop = (struct event_place){ 0 };
			copy->events->facts.lineage = later->events->facts.lineage;
		}
		if (!later || first_ns(copy) < first_ns(later))
			later = copy;
	}
}

/* A later copy whose losses reach back to these includes them. One after "weft clear" does not. */
static void losses_share(struct copy *copies, size_t count)
{
	const struct copy *later = NULL;

	for (struct copy *copy = copies; copy < copies + count; copy++) {
		bool is_included = later && later->nr_lost >= copy->nr_lost &&
				   later->loss_begin_ns - MAX_DRIFT_NS < copy->loss_end_ns;

		if (copy->events)
			copy->events->hides_losses = is_included;
		if (copy->unplaced)
			copy->unplaced->hides_losses = is_included;
		if (copy->nr_lost && !is_included)
			later = copy;
	}
}

static void copy_survey(struct copy *copy, const struct direct_stream *stream)
{
	int64_t offset_ns = file_of(stream)->metadata->epoch_offset_ns;
	struct packet_head last = { .end_ns = file_of(stream)->first.begin_ns };
	struct packets packets;

	packets_open(&packets, file_of(stream));
	for (; packets_next_sound(&packets, false); last = packets.head) {
		if (packets.head.nr_discarded == last.nr_discarded)
			continue;
		copy->loss_begin_ns = MIN(copy->loss_begin_ns, last.end_ns - offset_ns);
		copy->loss_end_ns = MAX(copy->loss_end_ns, packets.head.end_ns - offset_ns);
	}
	packets_close(&packets);
	copy->nr_lost += last.nr_discarded;
	copy->taken_ns = MAX(copy->taken_ns, last.end_ns - offset_ns);
}

static int latest_first(const void *left, const void *right)
{
	const struct copy *a = left, *b = right;

	return (a->taken_ns < b->taken_ns) - (a->taken_ns > b->taken_ns);
}

static void ring_share(GArray *ring)
{
	struct copy *copies = (void *)ring->data;
	g_autoptr(GHashTable) dumps = dumps_new();

	g_assert(copies);
	for (struct copy *copy = copies; copy < copies + ring->len; copy++) {
		if (copy->unplaced) {
			copy_survey(copy, copy->unplaced);
			copy->unplaced->facts.lineage = copies[0].unplaced ?: copies[0].events;
		}
		if (!copy->events)
			continue;
		copy_survey(copy, copy->events);
		if (copy->events->facts.is_dump) {
			copy->events->dumped = g_hash_table_ref(dumps);
			copy->sample = g_array_new(false, false, sizeof(struct sighting));
		} else {
			copy->sample = sightings_read(copy->events, INT64_MIN, INT64_MIN,
						      &copy->has_damage);
		}
	}
	g_array_sort(ring, latest_first);
	events_share(copies, ring->len);
	losses_share(copies, ring->len);
	for (guint i = 0; i < ring->len; i++)
		g_clear_pointer(&copies[i].sample, g_array_unref);
}

/* Returns a text that all copies of one ring share. The texts of the facts are interned. */
static char *ring_key(const struct stream_file *file)
{
	const struct trace_facts *facts = &file->metadata->facts;

	return g_strdup_printf("%p %p %p %p %d %d %" PRId64 " %" PRIu32 " %" PRIu64, facts->host,
			       facts->boot_id, facts->session, facts->created, facts->kernel,
			       strstr(file->path, "/observed/") != NULL, facts->uid,
			       file->first.channel->id,
			       file->first.instance_id % CTF_FIRST_UNPLACED_ID);
}

/* The streams of one snapshot come together. */
static void copy_add(GArray *ring, struct direct_stream *stream)
{
	const struct stream_file *file = file_of(stream);
	bool is_unplaced = file->first.instance_id >= CTF_FIRST_UNPLACED_ID;
	struct copy *copy = ring->len ? &g_array_index(ring, struct copy, ring->len - 1) : NULL;
	const struct direct_stream *other = !copy	? NULL :
					    is_unplaced ? copy->events :
							  copy->unplaced;

	if (!other || (copy->events && copy->unplaced) ||
	    file_of(other)->metadata != file->metadata) {
		struct copy added = { .taken_ns = file->metadata->facts.window_end_ns,
				      .loss_begin_ns = INT64_MAX,
				      .loss_end_ns = INT64_MIN };

		g_array_append_val(ring, added);
		copy = &g_array_index(ring, struct copy, ring->len - 1);
	}
	*(is_unplaced ? &copy->unplaced : &copy->events) = stream;
}

static void ring_free(void *ring)
{
	g_array_unref(ring);
}

void overlaps_remove(struct direct_stream *const *streams, size_t count)
{
	g_autoptr(GHashTable) rings =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, ring_free);
	GHashTableIter walk;
	void *ring;

	for (size_t i = 0; i < count; i++) {
		const struct stream_file *file = file_of(streams[i]);
		g_autofree char *key = NULL;

		if (!file->first.channel || !file->metadata->facts.is_snapshot)
			continue;
		key = ring_key(file);
		ring = g_hash_table_lookup(rings, key);
		if (!ring) {
			ring = g_array_new(false, false, sizeof(struct copy));
			g_hash_table_insert(rings, g_steal_pointer(&key), ring);
		}
		copy_add(ring, streams[i]);
	}
	for (g_hash_table_iter_init(&walk, rings); g_hash_table_iter_next(&walk, NULL, &ring);) {
		if (((GArray *)ring)->len > 1)
			ring_share(ring);
	}
}
