// SPDX-License-Identifier: MIT
/* The durations of one name of span, by the times at which they began, in bounded memory. */
#include <math.h>

#include "tools/report/span-stats.h"

#define MAX_BINS 128

/* A bin holds the spans that began in one step of time. Only bins that hold some are kept. */
struct bin {
	int64_t step;
	uint64_t count;
	int64_t least_ns, most_ns;
	double total_ns;
};

struct over_time {
	unsigned int shift; /* a step lasts 2 to this power of nanoseconds */
	unsigned int count, room;
	struct bin bins[]; /* in order */
};

static void bin_merge(struct bin *into, const struct bin *other)
{
	into->count += other->count;
	into->least_ns = MIN(into->least_ns, other->least_ns);
	into->most_ns = MAX(into->most_ns, other->most_ns);
	into->total_ns += other->total_ns;
}

static void steps_double(struct over_time *over_time)
{
	struct bin *bins = over_time->bins;
	unsigned int count = 0;

	over_time->shift++;
	for (unsigned int i = 0; i < over_time->count; i++) {
		bins[i].step >>= 1;
		if (count && bins[count - 1].step == bins[i].step)
			bin_merge(&bins[count - 1], &bins[i]);
		else
			bins[count++] = bins[i];
	}
	over_time->count = count;
}

static struct over_time *room_make(struct over_time *over_time)
{
	struct over_time head = over_time ? *over_time : (struct over_time){ 0 };

	if (head.count < head.room)
		return over_time;
	head.room = 2 * head.room + 1;
	over_time = g_realloc(over_time, sizeof(head) + head.room * sizeof(struct bin));
	*over_time = head;
	return over_time;
}

void over_time_add(struct over_time **place, int64_t at_ns, int64_t duration_ns)
{
	struct over_time *over_time = *place = room_make(*place);
	const struct bin added = { at_ns >> over_time->shift, 1, duration_ns, duration_ns,
				   (double)duration_ns };
	struct bin *bins = over_time->bins;
	unsigned int at = over_time->count;

	while (at && bins[at - 1].step > added.step)
		at--;
	if (at && bins[at - 1].step == added.step) {
		bin_merge(&bins[at - 1], &added);
		return;
	}
	memmove(&bins[at + 1], &bins[at], (over_time->count++ - at) * sizeof(*bins));
	bins[at] = added;
	while (bins[over_time->count - 1].step - bins[0].step >= MAX_BINS)
		steps_double(over_time);
}

json_t *over_time_describe(const struct over_time *over_time)
{
	const struct bin *first = over_time->bins;
	json_int_t step_ns = 1LL << over_time->shift;
	json_t *bins = json_array();

	for (const struct bin *bin = first; bin < first + over_time->count; bin++) {
		while ((int64_t)json_array_size(bins) < bin->step - first->step)
			json_array_append_new(bins, json_null());
		json_array_append_new(bins, json_pack("[IIII]", (json_int_t)bin->count,
						      (json_int_t)bin->least_ns,
						      llround(bin->total_ns / (double)bin->count),
						      (json_int_t)bin->most_ns));
	}
	return json_pack("{sI sI so}", "from_ns", first->step * step_ns, "step_ns", step_ns, "bins",
			 bins);
}
