// SPDX-License-Identifier: MIT
#include "tools/sieve/losses.h"

#include <string.h>
#include <sys/param.h>

#include "tools/sieve/pieces.h"
#include "tools/sieve/store.h"

#define MAX_LOSSES 256

struct losses {
	bool has_changed;
	unsigned int count;
	struct loss {
		struct interval interval;
		uint64_t nr_events;
	} items[MAX_LOSSES];
};

static struct interval between(const struct loss *loss)
{
	return (struct interval){ loss[0].interval.to_ns, loss[1].interval.from_ns };
}

/* Joins the two nearest losses. It prefers two with nothing between them that is or may be kept. */
static void losses_join(struct losses *losses)
{
	struct loss *best = losses->items, *last = losses->items + losses->count - 1;
	uint64_t least_cost = UINT64_MAX;

	for (struct loss *loss = losses->items; loss < last; loss++) {
		struct interval gap = between(loss);
		uint64_t cost = gap.to_ns - gap.from_ns;

		if (gap.to_ns >= backlog.from_ns || pieces_bytes(gap))
			cost += UINT64_MAX / 2;
		if (cost < least_cost) {
			least_cost = cost;
			best = loss;
		}
	}
	best[1].interval.from_ns = best[0].interval.from_ns;
	best[1].nr_events += best[0].nr_events;
	memmove(best, best + 1, (size_t)(last - best) * sizeof(*best));
	losses->count--;
}

void losses_add(struct held_stream *stream, struct interval interval, uint64_t count)
{
	struct losses *losses = stream->losses ? stream->losses : NEW(struct losses);
	struct loss *last;

	stream->losses = losses;
	if (losses->count == MAX_LOSSES)
		losses_join(losses);
	last = losses->count ? &losses->items[losses->count - 1] : NULL;
	/* Readers need the packets that mark the ends to differ in time. */
	interval.to_ns = MAX(interval.to_ns, interval.from_ns + 1);
	if (last && interval.from_ns <= last->interval.to_ns) {
		last->interval.to_ns = MAX(last->interval.to_ns, interval.to_ns);
		last->nr_events += count;
	} else {
		losses->items[losses->count++] = (struct loss){ interval, count };
	}
	losses->has_changed = true;
	if (stream->has_spans)
		stream->trace->lost_until_ns = MAX(stream->trace->lost_until_ns, interval.to_ns);
}

bool losses_touch(const struct held_trace *trace, struct interval interval)
{
	if (likely(trace->lost_until_ns < interval.from_ns))
		return false;
	for (const struct held_stream *stream = backlog.streams; stream; stream = stream->next) {
		const struct losses *losses = stream->losses;

		if (stream->trace != trace || !stream->has_spans || !losses)
			continue;
		for (unsigned int i = losses->count;
		     i-- && losses->items[i].interval.to_ns >= interval.from_ns;) {
			if (losses->items[i].interval.from_ns <= interval.to_ns)
				return true;
		}
	}
	return false;
}

uint64_t losses_write(const struct held_stream *stream, struct interval interval)
{
	AUTO_FREE char *path = format_text("%s/%s_lost", stream->trace->folder, stream->name);
	struct draft draft = { .path = path,
			       .instance_id =
				       stream->last.stream_instance_id + CTF_FIRST_UNPLACED_ID };
	uint64_t total = 0;

	for (unsigned int i = 0; stream->losses && i < stream->losses->count; i++) {
		const struct loss *loss = &stream->losses->items[i];

		if (loss->interval.to_ns < interval.from_ns ||
		    loss->interval.from_ns > interval.to_ns)
			continue;
		draft_mark(&draft, stream, loss->interval.from_ns, total);
		total += loss->nr_events;
		draft_mark(&draft, stream, loss->interval.to_ns, total);
	}
	draft_finish(&draft);
	return total;
}

void losses_store(void)
{
	for (struct held_stream *stream = backlog.streams; stream; stream = stream->next) {
		if (!stream->losses || !stream->losses->has_changed)
			continue;
		stream->losses->has_changed = false;
		losses_write(stream, (struct interval){ 0, UINT64_MAX });
	}
}
