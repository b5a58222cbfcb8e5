// SPDX-License-Identifier: MIT
#include "tools/code/stack.h"

#include "tools/code/kernel-symbols.h"
#include "tools/read/maps.h"

/* Past the first, new stacks are cut short. Past the second, they all count as one. */
#define WHOLE_STACKS_BYTES (24 * MIB)
#define ALL_STACKS_BYTES (32 * MIB)
#define SHORT_STACK_DEPTH 4
#define MAX_SITES 250000

/* About what a hash table and the allocator add to a stack. */
#define STACK_OVERHEAD_BYTES 48

/* The names that one recording has given. */
struct recording {
	uint64_t id_space;
	GHashTable *images; /* by index */
	struct kernel_symbols *kernel;
};

struct stacks {
	enum stacks_brevity brevity;
	GHashTable *recordings, *sites, *kept;
	struct memo recent_sites;
	size_t kept_bytes;
	struct stack *scratch, *overflow;
};

static struct site unknown_code = { .name = "[JIT or unknown code]" };
static struct site other_code = { .name = "[other code]" };
static struct site tracing = { .name = "[tracing]", .kind = SITE_KERNEL };
static struct site scheduling = { .name = "[scheduler]", .kind = SITE_KERNEL };
static struct site crossing = { .name = "[entry or exit]", .kind = SITE_KERNEL };

static guint site_hash(const void *key)
{
	const struct site *site = key;

	return (guint)(((uintptr_t)site->image + site->offset) * 0x9e3779b97f4a7c15ULL >> 32);
}

static gboolean site_equal(const void *first, const void *second)
{
	const struct site *a = first, *b = second;

	return a->image == b->image && a->offset == b->offset;
}

static guint stack_hash(const void *stack)
{
	return ((const struct stack *)stack)->hash;
}

static size_t stack_bytes(unsigned int depth)
{
	return sizeof(struct stack) + depth * sizeof(struct site *);
}

static gboolean stack_equal(const void *first, const void *second)
{
	const struct stack *a = first, *b = second;

	return a->depth == b->depth && a->is_whole == b->is_whole &&
	       !memcmp(a->sites, b->sites, a->depth * sizeof(struct site *));
}

struct stacks *stacks_new(enum stacks_brevity brevity)
{
	struct stacks *stacks = g_new0(struct stacks, 1);

	stacks->brevity = brevity;
	stacks->recordings = g_hash_table_new(g_int64_hash, g_int64_equal);
	stacks->sites = g_hash_table_new(site_hash, site_equal);
	stacks->kept = g_hash_table_new(stack_hash, stack_equal);
	stacks->scratch = g_malloc0(stack_bytes(2 * MAX_STACK_DEPTH));
	stacks->overflow = g_malloc0(stack_bytes(1));
	stacks->overflow->sites[stacks->overflow->depth++] = &other_code;
	return stacks;
}

struct stack *stacks_overflow(struct stacks *stacks)
{
	return stacks->overflow;
}

static struct recording *recording_of(struct stacks *stacks, const struct event *event)
{
	uint64_t id_space = event->type->layout->id_space;
	struct recording *recording = g_hash_table_lookup(stacks->recordings, &id_space);

	if (recording)
		return recording;
	recording = g_new(struct recording, 1);
	*recording =
		(struct recording){ id_space, g_hash_table_new(NULL, NULL), kernel_symbols_new() };
	g_hash_table_insert(stacks->recordings, &recording->id_space, recording);
	return recording;
}

static uint64_t number_named(const struct event *event, const char *name)
{
	return (uint64_t)field_integer(event_member(event, name), 0);
}

static struct binary_facts facts_of(const struct event *event)
{
	const char *link = field_text(event_member(event, "debug_link"));
	struct binary_facts facts = {
		.debug_link = link && *link ? g_intern_string(link) : NULL,
		.path = g_intern_string(event_text(event, 1)),
		.build_id = build_id_text(event_member(event, "build_id")),
		.debug_crc = (uint32_t)number_named(event, "crc"),
		.size_bytes = number_named(event, "memsz"),
		.is_measured = true,
		.seen_ns = event->time_ns,
	};

	facts.has_build_id = facts.build_id;
	facts.was_gone = !number_named(event, "loaded");
	if (number_named(event, "loaded") > WEFT_FINGERPRINT_EMPTY)
		facts.fingerprint = (struct weft_fingerprint){ number_named(event, "loaded"),
							       number_named(event, "names") };
	return facts;
}

/* Each part of a recording may give the same names again. */
static void image_add(struct recording *recording, const struct event *event)
{
	void *index = GUINT_TO_POINTER((uint16_t)event_integer(event, 0));
	const struct image *known = g_hash_table_lookup(recording->images, index);
	struct image image = { .facts = facts_of(event) };

	if (!index || (known && known->facts.path == image.facts.path &&
		       known->facts.build_id == image.facts.build_id &&
		       known->facts.fingerprint.loaded == image.facts.fingerprint.loaded))
		return;
	g_hash_table_insert(recording->images, index, g_memdup2(&image, sizeof(image)));
}

void stacks_take_name(struct stacks *stacks, const struct event *event)
{
	struct recording *recording = recording_of(stacks, event);

	if (event->type->meaning == MEANING_KERNEL_SYMBOL) {
		kernel_symbols_take(recording->kernel, event);
		return;
	}
	image_add(recording, event);
	memo_forget(&stacks->recent_sites);
}

static struct site *site_seek(struct stacks *stacks, const struct recording *recording,
			      uint16_t index, uint64_t offset)
{
	const struct site wanted = {
		.image = g_hash_table_lookup(recording->images, GUINT_TO_POINTER(index)),
		.offset = offset,
	};
	struct site *site =
		wanted.image ? g_hash_table_lookup(stacks->sites, &wanted) : &unknown_code;

	if (site)
		return site;
	if (g_hash_table_size(stacks->sites) >= MAX_SITES)
		return &other_code;
	site = g_memdup2(&wanted, sizeof(wanted));
	g_hash_table_add(stacks->sites, site);
	return site;
}

static struct site *site_get(struct stacks *stacks, const struct recording *recording,
			     uint16_t index, uint64_t offset)
{
	uint64_t key = (uint64_t)(uintptr_t)recording << 16 | index;
	const struct memo_entry *known = memo_find(&stacks->recent_sites, offset, key);

	return known ? known->answer :
		       memo_keep(&stacks->recent_sites, offset, key,
				 site_seek(stacks, recording, index, offset));
}

/* Returns how many there are, which may be more than the MAX_STACK_DEPTH that it stores. */
static uint64_t numbers_read(struct field_ref array, uint64_t *numbers)
{
	struct field_ref number = { 0 };
	uint64_t count = field_is(array, FIELD_ARRAY) ? field_elements(array, &number) : 0;

	if (!count || !field_is_integer(number))
		return 0;
	for (uint64_t i = 0; i < MIN(count, MAX_STACK_DEPTH); i++, number.at = field_end(number))
		numbers[i] = field_bits(number);
	return count;
}

unsigned int recursion_fold(const void *const *keys, unsigned int count, unsigned int *kept)
{
	unsigned int depth = 0,
		     newest = 0; /* the place of the last key that came for the first time */

	for (unsigned int i = 0; i < count; i++) {
		unsigned int above = depth;

		while (above && keys[kept[above - 1]] != keys[i])
			above--;
		if (!above)
			newest = depth;
		else if (above > newest)
			depth = above - 1;
		kept[depth++] = i;
	}
	return depth;
}

static void program_read(struct stacks *stacks, const struct recording *recording,
			 const struct event *event)
{
	uint64_t indexes[MAX_STACK_DEPTH], offsets[MAX_STACK_DEPTH];
	uint64_t nr_indexes = numbers_read(event_slot(event, STACK_BINARIES), indexes);
	uint64_t nr_offsets = numbers_read(event_slot(event, STACK_OFFSETS), offsets);
	unsigned int depth = (unsigned int)MIN(MIN(nr_indexes, nr_offsets), MAX_STACK_DEPTH);
	unsigned int kept[MAX_STACK_DEPTH];
	struct stack *stack = stacks->scratch;

	stack->is_whole = event_integer(event, STACK_WHOLE) && depth == nr_offsets;
	stack->depth = depth;
	for (unsigned int i = 0; i < depth; i++)
		stack->sites[depth - 1 - i] =
			site_get(stacks, recording, (uint16_t)indexes[i], offsets[i]);
	if (stacks->brevity < STACKS_FOLDED)
		return;
	stack->depth = recursion_fold((const void *const *)stack->sites, depth, kept);
	for (unsigned int i = 0; i < stack->depth; i++)
		stack->sites[i] = stack->sites[kept[i]];
}

/* A sample says that its time went to the scheduler or a tracer. A wait is always in those. */
static void kernel_read(struct stacks *stacks, const struct recording *recording,
			const struct event *event)
{
	bool is_sample = event->type->meaning == MEANING_STACK_RUNNING;
	uint64_t addresses[MAX_STACK_DEPTH];
	uint64_t count = numbers_read(event_slot(event, STACK_KERNEL), addresses);
	struct stack *stack = stacks->scratch;
	unsigned int first = stack->depth;

	for (uint64_t i = MIN(count, MAX_STACK_DEPTH); i--;) {
		struct site *site = kernel_symbols_find(recording->kernel, addresses[i]);

		if (site->kind == SITE_KERNEL || stacks->brevity == STACKS_FULL) {
			stack->sites[stack->depth++] = site;
		} else if (site->kind != SITE_ENTRY) {
			if (is_sample)
				stack->sites[stack->depth++] =
					site->kind == SITE_TRACER ? &tracing : &scheduling;
			return;
		}
	}
	if (is_sample && count && stack->depth == first)
		stack->sites[stack->depth++] = &crossing;
}

struct stack *stacks_read(struct stacks *stacks, const struct event *event)
{
	const struct recording *recording = recording_of(stacks, event);
	struct stack *stack = stacks->scratch;

	program_read(stacks, recording, event);
	kernel_read(stacks, recording, event);
	if (!stack->depth)
		stack->sites[stack->depth++] = &unknown_code;
	return stack;
}

static struct stack *kept_find(const struct stacks *stacks, struct stack *stack)
{
	uint64_t sum = stack->is_whole;

	for (unsigned int i = 0; i < stack->depth; i++)
		sum = (sum ^ sum >> 32 ^ (uintptr_t)stack->sites[i]) * 0x9e3779b97f4a7c15ULL;
	stack->hash = (guint)(sum >> 32);
	return g_hash_table_lookup(stacks->kept, stack);
}

/* Leaves the innermost frames of the program, and the outermost one of the kernel. */
static void stack_shorten(struct stack *stack)
{
	unsigned int end = 0, first;

	while (end < stack->depth && stack->sites[end]->kind == SITE_PROGRAM)
		end++;
	first = end - MIN(end, SHORT_STACK_DEPTH);
	stack->depth = MIN(end + 1, stack->depth) - first;
	stack->is_whole &= !first;
	memmove(stack->sites, stack->sites + first, stack->depth * sizeof(struct site *));
}

struct stack *stacks_keep(struct stacks *stacks, const struct event *event)
{
	struct stack *stack = stacks_read(stacks, event), *kept = kept_find(stacks, stack);

	if (!kept && stacks->kept_bytes > WHOLE_STACKS_BYTES) {
		stack_shorten(stack);
		kept = kept_find(stacks, stack);
	}
	if (kept)
		return kept;
	if (stacks->kept_bytes > ALL_STACKS_BYTES)
		return stacks->overflow;
	kept = g_memdup2(stack, stack_bytes(stack->depth));
	stacks->kept_bytes += stack_bytes(stack->depth) + STACK_OVERHEAD_BYTES;
	g_hash_table_add(stacks->kept, kept);
	kept->serial = g_hash_table_size(stacks->kept);
	return kept;
}
