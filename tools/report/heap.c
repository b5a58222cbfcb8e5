// SPDX-License-Identifier: MIT
/* Allocations that the trace never frees, by the place that made them. */
#include <string.h>

#include "tools/report/analysis.h"

#define MAX_BLOCKS 2000000

struct site {
	uint64_t nr_blocks, nr_bytes;
};

struct block {
	struct object object;
	uint64_t size_bytes;
	struct site *site;
	/* realloc() is reported once it is done, by when another thread may have its old block. */
	bool replaced_another;
};

/* In C++ the caller of malloc() is always the same, so a call stack is a better guide. */
static const char *site_place(struct analysis *analysis, const struct event *event)
{
	struct field_ref frame, stack = event_context(event, CONTEXT_STACK);
	uint64_t address = (uint64_t)event_context_integer(event, CONTEXT_IP, 0);
	uint64_t process = event_process(event), depth = 0;

	if (field_is(stack, FIELD_ARRAY))
		depth = field_elements(stack, &frame);
	for (; depth; depth--, frame.at = field_end(frame)) {
		const struct symbol *symbol = maps_symbol(&analysis->maps, process, address);

		if (address && !(symbol && g_str_has_prefix(symbol->name, "operator new")))
			break;
		address = (uint64_t)field_integer(frame, 0);
	}
	analysis->lacked_block_site |= !address;
	return address ? maps_place(&analysis->maps, process, address) : "(unknown)";
}

static void block_uncount(const struct block *block)
{
	block->site->nr_blocks--;
	block->site->nr_bytes -= block->size_bytes;
}

static void block_free(struct analysis *analysis, const struct event *event, int slot)
{
	struct object object = { event_process(event), (uint64_t)event_integer(event, slot) };
	struct block *block =
		object.address ? g_hash_table_lookup(analysis->blocks, &object) : NULL;

	if (block && block->replaced_another && slot == OLD_ADDRESS) {
		block->replaced_another = false;
	} else if (block) {
		block_uncount(block);
		g_hash_table_remove(analysis->blocks, block);
	}
}

static void block_add(struct analysis *analysis, const struct event *event, uint64_t size_bytes)
{
	struct object object = { event_process(event),
				 (uint64_t)event_integer(event, NEW_ADDRESS) };
	struct block *block = g_hash_table_lookup(analysis->blocks, &object);
	const char *place = site_place(analysis, event);

	if (block) {
		block_uncount(block);
		block->replaced_another = true;
	} else if (g_hash_table_size(analysis->blocks) == MAX_BLOCKS) {
		analysis->nr_untracked_blocks++;
		return;
	} else {
		block = g_new0(struct block, 1);
		block->object = object;
		g_hash_table_add(analysis->blocks, block);
	}
	block->site = g_hash_table_lookup(analysis->sites, place);
	if (!block->site) {
		block->site = g_new0(struct site, 1);
		g_hash_table_insert(analysis->sites, (void *)place, block->site);
	}
	block->size_bytes = size_bytes;
	block->site->nr_blocks++;
	block->site->nr_bytes += size_bytes;
}

void heap_take(struct analysis *analysis, const struct event *event)
{
	uint64_t size_bytes = (uint64_t)event_integer(event, NEW_SIZE) *
			      (uint64_t)field_integer(event_slot(event, NEW_COUNT), 1);
	bool succeeded = event_integer(event, NEW_ADDRESS) && !event_integer(event, NEW_RESULT);

	if (event->type->meaning == MEANING_FREE) {
		block_free(analysis, event, 0);
		return;
	}
	/* A realloc() that fails keeps the old block, and one to no bytes frees it. */
	if (succeeded || !size_bytes)
		block_free(analysis, event, OLD_ADDRESS);
	if (succeeded)
		block_add(analysis, event, size_bytes);
}

void heap_report(struct analysis *analysis)
{
	json_t *rows = json_array();
	GHashTableIter sites;
	void *place, *value;

	g_hash_table_iter_init(&sites, analysis->sites);
	while (g_hash_table_iter_next(&sites, &place, &value)) {
		const struct site *site = value;

		if (site->nr_blocks)
			json_array_append_new(rows,
					      json_pack("{so sI sI}", "site", wire_text(place),
							"count", (json_int_t)site->nr_blocks,
							"bytes", (json_int_t)site->nr_bytes));
	}
	report_add_rows(analysis, "unfreed", rows, "bytes");
}
