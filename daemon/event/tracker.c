// SPDX-License-Identifier: MIT
#include "daemon/event/tracker.h"

#include <string.h>

void tracker_reset(struct tracker *tracker, bool all)
{
	free(tracker->values);
	*tracker = (struct tracker){ .narrowed = !all };
}

static size_t position(const struct tracker *tracker, uint32_t id)
{
	size_t i = 0;

	while (i < tracker->count && tracker->values[i] != id)
		i++;
	return i;
}

bool tracker_has(const struct tracker *tracker, uint32_t id)
{
	return !tracker->narrowed || position(tracker, id) < tracker->count;
}

int tracker_add(struct tracker *tracker, uint32_t id, struct error *error)
{
	if (position(tracker, id) < tracker->count)
		return 0;
	if (tracker->count == MAX_TRACKED)
		return fail(error, "a session tracks at most %d ids of one kind.", MAX_TRACKED);
	tracker->values = must(reallocarray(tracker->values, tracker->count + 1, sizeof(id)));
	tracker->values[tracker->count++] = id;
	tracker->narrowed = true;
	return 0;
}

int tracker_remove(struct tracker *tracker, uint32_t id, struct error *error)
{
	size_t i = position(tracker, id);

	if (!tracker->narrowed)
		return fail(
			error,
			"the session tracks all ids, and cannot leave out just %u.\nTrack those that you want, or use a filter such as '$ctx.vpid != %u'.",
			id, id);
	if (i == tracker->count)
		return fail(error, "the session does not track %u.", id);
	memmove(&tracker->values[i], &tracker->values[i + 1], (--tracker->count - i) * sizeof(id));
	return 0;
}

bool trackers_are_equal(const struct tracker *a, const struct tracker *b)
{
	return a->narrowed == b->narrowed && a->alone == b->alone && a->count == b->count &&
	       (!a->count || !memcmp(a->values, b->values, a->count * sizeof(*a->values)));
}

void tracker_copy(struct tracker *to, const struct tracker *from)
{
	*to = *from;
	to->values = must(calloc(from->count + 1, sizeof(*to->values)));
	for (size_t i = 0; i < from->count; i++)
		to->values[i] = from->values[i];
}
