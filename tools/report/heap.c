// SPDX-License-Identifier: MIT
/* Allocations that the trace never frees, by the place that made them. */
#include <inttypes.h>

#include "tools/report/analysis.h"

/* A trace may also claim that a process is its own ancestor. */
#define MAX_GENERATIONS 256

struct block {
	uint64_t address, size_bytes;
	int64_t made_ns;
	const struct symbol *site; /* or NULL, and then it has only an address */
	uint64_t site_address;
	const struct process *heir; /* a descendant that has freed its copy, or NULL */
	/*
	 * realloc() is reported once it is done, by when other threads may have used its old
	 * address many times. This many of those events are yet to come, and the block is kept for
	 * them.
	 */
	unsigned int nr_late_moves;
	bool is_freed;
};

/* The second of each pair is for blocks that may have been freed unseen. */
struct site {
	const char *place;
	uint64_t nr_blocks[2], nr_bytes[2];
};

/* In C++ the caller of malloc() is always the same, so a call stack is a better guide. */
static void site_find(struct analysis *analysis, const struct event *event, struct block *block)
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
	block->site = address ? maps_symbol(&analysis->maps, process, address) : NULL;
	block->site_address = address;
}

static struct block *block_find(const struct process *process, uint64_t address)
{
	const struct holdings *holdings = process->data;

	return holdings && holdings->blocks ? g_hash_table_lookup(holdings->blocks, &address) :
					      NULL;
}

/* A child has a copy of each block that its parent had made before the fork. */
static void inherited_free(const struct process *heir, uint64_t address)
{
	const struct process *child = heir;

	for (int i = 0; i < MAX_GENERATIONS && child->parent; i++, child = child->parent) {
		struct block *block = block_find(child->parent, address);

		if (block && block->made_ns <= child->first_ns) {
			block->heir = heir;
			return;
		}
	}
}

static void block_free(struct analysis *analysis, const struct event *event,
		       const struct process *process, int slot)
{
	uint64_t address = (uint64_t)event_integer(event, slot);
	struct block *block = address ? block_find(process, address) : NULL;

	if (!block) {
		if (address)
			inherited_free(process, address);
		return;
	}
	if (block->nr_late_moves && event->type->meaning != MEANING_FREE)
		block->nr_late_moves--;
	else
		block->is_freed = true;
	if (block->is_freed && !block->nr_late_moves) {
		analysis->nr_blocks--;
		g_hash_table_remove(holdings_of(process)->blocks, block);
	}
}

static void block_add(struct analysis *analysis, const struct event *event,
		      const struct process *process, uint64_t size_bytes)
{
	uint64_t address = (uint64_t)event_integer(event, NEW_ADDRESS);
	struct block *block = block_find(process, address);
	struct holdings *holdings = holdings_of(process);

	if (block) {
		/* After a loss, it is likelier that the old block's free is what is missing. */
		if (machine_was_blind(process->machine, false, block->made_ns))
			block->nr_late_moves = 0;
		else
			block->nr_late_moves += !block->is_freed;
	} else if (analysis->nr_blocks == MAX_BLOCKS) {
		analysis->nr_untracked_blocks++;
		return;
	} else {
		if (!holdings->blocks)
			holdings->blocks =
				g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
		block = g_new0(struct block, 1);
		block->address = address;
		g_hash_table_add(holdings->blocks, block);
		analysis->nr_blocks++;
	}
	site_find(analysis, event, block);
	block->size_bytes = size_bytes;
	block->made_ns = event->time_ns;
	block->heir = NULL;
	block->is_freed = false;
}

void heap_take(struct analysis *analysis, const struct event *event, const struct process *process)
{
	uint64_t size_bytes = (uint64_t)event_integer(event, NEW_SIZE) *
			      (uint64_t)field_integer(event_slot(event, NEW_COUNT), 1);
	bool succeeded = event_integer(event, NEW_ADDRESS) && !event_integer(event, NEW_RESULT);

	if (event->type->meaning == MEANING_FREE) {
		block_free(analysis, event, process, 0);
		return;
	}
	/* A realloc() that fails keeps the old block, and one to no bytes frees it. */
	if (succeeded || !size_bytes)
		block_free(analysis, event, process, OLD_ADDRESS);
	if (succeeded)
		block_add(analysis, event, process, size_bytes);
}

/* An exec releases all the memory. */
void heap_end_process(struct analysis *analysis, struct process *process)
{
	struct holdings *holdings = process->data;

	if (!holdings || !holdings->blocks || process->fate != FATE_EXECED)
		return;
	analysis->nr_blocks -= g_hash_table_size(holdings->blocks);
	g_clear_pointer(&holdings->blocks, g_hash_table_unref);
}

/* A process that ends with no exit() while its child goes on, as in daemon(), has handed over its
 * memory. */
static bool was_handed_over(const struct process *process, const struct process *heir)
{
	return heir && !process->has_exited && heir->alive_ns > process->alive_ns;
}

static void block_count(GHashTable *sites, const struct process *process, const struct block *block)
{
	const void *key = block->site;
	bool is_unsure = block->made_ns <= process->lost_until_ns ||
			 process->fate == FATE_REPLACED || process->is_confused || !process->pid;
	struct site *site;
	char hex[24];

	if (!key) {
		snprintf(hex, sizeof(hex), "0x%" PRIx64, block->site_address);
		key = g_intern_string(block->site_address ? hex : "(unknown)");
	}
	site = g_hash_table_lookup(sites, key);
	if (!site) {
		site = g_new0(struct site, 1);
		site->place = block->site ? symbol_place(block->site) : key;
		g_hash_table_insert(sites, (void *)key, site);
	}
	site->nr_blocks[is_unsure]++;
	site->nr_bytes[is_unsure] += MIN(block->size_bytes, INT64_MAX - site->nr_bytes[is_unsure]);
}

static bool process_is_chosen(struct analysis *analysis, const struct process *process)
{
	for (guint i = 0; i < process->threads->len; i++) {
		if (task_is_chosen(analysis, process->threads->pdata[i]))
			return true;
	}
	return !analysis->options.pids;
}

void heap_report(struct analysis *analysis)
{
	g_autoptr(GHashTable) sites = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	json_t *rows = json_array();
	GHashTableIter walk;
	void *item;

	for (guint i = 0; i < analysis->threads.processes->len; i++) {
		const struct process *process = analysis->threads.processes->pdata[i];
		const struct holdings *holdings = process->data;

		if (!holdings || !holdings->blocks || !process_is_chosen(analysis, process))
			continue;
		g_hash_table_iter_init(&walk, holdings->blocks);
		while (g_hash_table_iter_next(&walk, &item, NULL)) {
			const struct block *block = item;

			if (!block->is_freed && !was_handed_over(process, block->heir))
				block_count(sites, process, block);
		}
	}
	for (g_hash_table_iter_init(&walk, sites); g_hash_table_iter_next(&walk, NULL, &item);) {
		const struct site *site = item;

		json_array_append_new(rows,
				      json_pack("{so sI sI sI sI}", "site", wire_text(site->place),
						"count", (json_int_t)site->nr_blocks[0], "bytes",
						(json_int_t)site->nr_bytes[0], "unsure_count",
						(json_int_t)site->nr_blocks[1], "unsure_bytes",
						(json_int_t)site->nr_bytes[1]));
	}
	report_add_rows(analysis, "unfreed", rows, "bytes");
}
