// SPDX-License-Identifier: MIT
#include "tools/observe/stack-events.h"

#include <string.h>

#include "tools/observe/names.h"

static struct {
	uint32_t ids[NR_OCCASIONS];
	uint64_t count, nr_whole;
} stacks;

void stack_events_declare(void)
{
	static const char *const names[] = { "weft_stack:running", "weft_stack:leaving",
					     "weft_stack:waiting" };
	static const struct field fields[] = {
		UNSIGNED_FIELD("period_ns", 4),
		UNSIGNED_FIELD("whole", 1),
		FIELD("kernel", UNSIGNED, SEQUENCE, 8, WEFT_FIELD_HEX, 0),
		FIELD("binaries", UNSIGNED, SEQUENCE, 2, 0, 0),
		FIELD("offsets", UNSIGNED, SEQUENCE, 8, WEFT_FIELD_HEX, 0),
	};

	for (enum occasion occasion = 0; occasion < NR_OCCASIONS; occasion++) {
		unsigned int skipped = occasion != OCCASION_RUNNING;

		stacks.ids[occasion] =
			writer_declare(LANE_STACKS, names[occasion], fields + skipped,
				       (unsigned int)ARRAY_SIZE(fields) - skipped);
	}
	names_start();
}

static uint8_t *user_frames_encode(uint8_t *end, struct frames frames, const struct task *task,
				   struct moment at)
{
	uint32_t count = (uint32_t)frames.count;
	uint8_t *indexes = mempcpy(end, &count, sizeof(count));

	end = mempcpy(indexes + count * sizeof(uint16_t), &count, sizeof(count));
	for (uint32_t i = 0; i < count; i++) {
		uint64_t offset = frames.addresses[i];
		const struct region *region = space_find(task->space, offset);
		uint16_t index =
			region && region->image ? names_binary(region->image, task, at) : 0;

		if (index)
			offset -= region->bias + region->image->first_address;
		indexes = mempcpy(indexes, &index, sizeof(index));
		end = mempcpy(end, &offset, sizeof(offset));
	}
	return end;
}

void stack_put(enum occasion occasion, const struct task *task, struct moment at,
	       const struct kernel_frames *kernel, struct frames frames)
{
	static uint8_t payload[64 + sizeof(*kernel) + MAX_FRAMES * 2 * sizeof(uint64_t)];
	uint8_t *end = payload;

	for (uint32_t i = 0; i < kernel->count; i++)
		names_kernel_address(kernel->addresses[i], task, at);
	if (occasion == OCCASION_RUNNING)
		end = mempcpy(end, &(uint32_t){ STACK_PERIOD_NS }, sizeof(uint32_t));
	*end++ = frames.is_whole;
	end = mempcpy(end, &kernel->count, sizeof(kernel->count));
	end = mempcpy(end, kernel->addresses, kernel->count * sizeof(*kernel->addresses));
	end = user_frames_encode(end, frames, task, at);
	writer_put(LANE_STACKS, stacks.ids[occasion], at, &task->ids, payload,
		   (size_t)(end - payload));
	stacks.count++;
	stacks.nr_whole += frames.is_whole;
}

void stack_events_count(struct observer_totals *totals)
{
	totals->stacks = stacks.count;
	totals->whole_stacks = stacks.nr_whole;
}
