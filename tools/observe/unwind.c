// SPDX-License-Identifier: MIT
#include "tools/observe/unwind.h"

#include <string.h>
#include <sys/uio.h>

#include "tools/observe/unwind-index.h"

/* A table is a program in a small language, and a damaged one may never end. */
#define MAX_READS_PER_FRAME 200000

#define MAX_STACK_BYTES (64 * MIB)
#define MAX_ENTRY_CODE_BYTES 64

#define NR_MEMOS 1024
#define MEMO_WAYS 4
#define MAX_INPUTS (3 * MAX_FRAMES)

/* A register's number or an address on the stack, and what was there. */
struct input {
	uint64_t place;
	uint64_t value;
};

/*
 * A thread blocks in the same few places again and again. The frames depend on nothing but the
 * words that unwinding has read, so if those are the same again, so are the frames.
 */
struct memo {
	struct frames frames;
	size_t stack_bytes;
	size_t nr_inputs;
	struct input inputs[];
};

struct unwinder {
	unw_addr_space_t addresses;
	struct memo *memos[NR_MEMOS];
};

struct walk {
	const struct space *space;
	struct thread_state state;
	const struct region *last_region;
	unsigned int reads_left;
	bool lacked_memory;
	bool lacked_table;
	size_t nr_inputs; /* more than MAX_INPUTS if they did not fit */
	struct input inputs[MAX_INPUTS];
	uint64_t addresses[MAX_FRAMES];
};

static bool input_read(const struct thread_state *state, uint64_t place, uint64_t *value)
{
	uint64_t offset = place - state->registers[REGISTER_SP];
	unsigned long word;

	if (place < NR_REGISTERS) {
		*value = state->registers[place];
		return state->known >> place & 1;
	}
	if (offset >= state->stack_bytes || state->stack_bytes - offset < sizeof(word))
		return false;
	memcpy(&word, state->stack + offset, sizeof(word));
	*value = word;
	return true;
}

static bool input_take(struct walk *walk, uint64_t place, unw_word_t *word)
{
	uint64_t value;

	if (!input_read(&walk->state, place, &value))
		return false;
	if (walk->nr_inputs < MAX_INPUTS)
		walk->inputs[walk->nr_inputs] = (struct input){ place, value };
	walk->nr_inputs++;
	*word = (unw_word_t)value;
	return true;
}

static bool region_read(const struct region *region, uint64_t address, unw_word_t *word)
{
	unsigned long value;

	if (!region || !region->image ||
	    !image_read_word(region->image, (unw_word_t)(address - region->bias), &value))
		return false;
	*word = value;
	return true;
}

/* It reads no more than unwinding needs, since other memory may be a file's or a device's. */
static bool sleeper_read(const struct thread_state *state, unw_word_t address, unw_word_t *word)
{
	return state->sleeper && address - state->registers[REGISTER_SP] < MAX_STACK_BYTES &&
	       process_vm_readv(state->sleeper, &(struct iovec){ word, sizeof(*word) }, 1,
				&(struct iovec){ (void *)(uintptr_t)address, sizeof(*word) }, 1,
				0) == sizeof(*word);
}

static int memory_access(unw_addr_space_t addresses, unw_word_t address, unw_word_t *word,
			 int writes, void *arg)
{
	struct walk *walk = arg;

	if (!writes && walk->reads_left && address >= NR_REGISTERS) {
		walk->reads_left--;
		if (input_take(walk, address, word) || unwind_index_read(address, word) ||
		    region_read(walk->last_region, address, word))
			return 0;
		for (size_t i = 0; i < walk->space->nr_regions; i++) {
			walk->last_region = &walk->space->regions[i];
			if (region_read(walk->last_region, address, word))
				return 0;
		}
		if (sleeper_read(&walk->state, address, word))
			return 0;
	}
	walk->lacked_memory = true;
	*word = 0;
	return -UNW_EINVAL;
}

static int register_access(unw_addr_space_t addresses, unw_regnum_t number, unw_word_t *word,
			   int writes, void *arg)
{
	struct walk *walk = arg;

	if (!writes && (unsigned int)number < NR_REGISTERS &&
	    input_take(walk, (uint64_t)number, word))
		return 0;
	walk->lacked_memory = true;
	*word = 0;
	return -UNW_EBADREG;
}

static int procedure_find(unw_addr_space_t addresses, unw_word_t ip, unw_proc_info_t *info,
			  int needs_rules, void *arg)
{
	struct walk *walk = arg;
	const struct region *region = space_find(walk->space, ip);
	int result = region && region->image ?
			     unwind_index_search(region, addresses, ip, info, needs_rules, arg) :
			     -UNW_ENOINFO;

	walk->lacked_table |= result < 0;
	return result;
}

static void procedure_put(unw_addr_space_t addresses, unw_proc_info_t *info, void *arg)
{
}

static int dynamic_list_get(unw_addr_space_t addresses, unw_word_t *list, void *arg)
{
	return -UNW_ENOINFO;
}

static int float_access(unw_addr_space_t addresses, unw_regnum_t number, unw_fpreg_t *value,
			int writes, void *arg)
{
	return -UNW_EBADREG;
}

static struct unwinder *unwinder_create(void)
{
	static unw_accessors_t accessors = {
		.find_proc_info = procedure_find,
		.put_unwind_info = procedure_put,
		.get_dyn_info_list_addr = dynamic_list_get,
		.access_mem = memory_access,
		.access_reg = register_access,
		.access_fpreg = float_access,
	};
	struct unwinder *unwinder = NEW(struct unwinder);

	unwinder->addresses = must(unw_create_addr_space(&accessors, 0));
	unw_set_caching_policy(unwinder->addresses, UNW_CACHE_GLOBAL);
	return unwinder;
}

static void unwinder_free(struct unwinder *unwinder)
{
	for (size_t i = 0; i < NR_MEMOS; i++)
		free(unwinder->memos[i]);
	unw_destroy_addr_space(unwinder->addresses);
	free(unwinder);
}

/*
 * Not every linker describes its stubs. A stub leaves the return address where the call put it, so
 * the walk can start from the caller.
 */
static bool stub_leave(struct walk *walk)
{
#ifdef REGISTER_LINK
	uint64_t pc = walk->state.registers[REGISTER_PC];
	const struct region *region = space_find(walk->space, pc);
	unw_word_t link;

	if (region && region->image && unwind_index_is_stub(region->image, pc - region->bias) &&
	    input_take(walk, REGISTER_LINK, &link)) {
		walk->state.registers[REGISTER_PC] = link;
		walk->nr_inputs = MAX_INPUTS + 1;
		return true;
	}
#endif
	return false;
}

/* Steps to the caller, and tells whether a signal interrupted that. Returns as unw_step() does. */
static int step(unw_cursor_t *cursor, bool *was_interrupted)
{
	int result;

#ifdef REGISTER_LINK
	*was_interrupted = unw_is_signal_frame(cursor) > 0;
	result = unw_step(cursor);
#else
	result = unw_step(cursor);
	*was_interrupted = unw_is_signal_frame(cursor) > 0;
#endif
	return result;
}

/* ARM's tables end a walk in the same way at a thread's start and at code that has no table. */
static bool may_be_outermost(const struct region *region, uint64_t address)
{
#ifdef __arm__
	GElf_Ehdr header;

	return region->image && gelf_getehdr(region->image->elf, &header) &&
	       address - region->bias - header.e_entry < MAX_ENTRY_CODE_BYTES;
#else
	return true;
#endif
}

static uint64_t caller_address(uint64_t return_address)
{
#ifdef __arm__
	return_address &= ~1ULL; /* the mark of Thumb code */
#endif
	return return_address - 1;
}

/*
 * Where it has no table, libunwind guesses. On x86 it follows the frame pointer, which is the rule
 * in code that a program generates; but a binary that has tables may use the register for anything.
 * On ARM it takes the link register, which is right only in a function that has no frame, such as
 * those of the vDSO. That guess stands only if it leads to the thread's first frame.
 */
static struct frames walk_run(struct walk *walk, unw_addr_space_t addresses)
{
	struct frames frames = { .addresses = walk->addresses };
	size_t nr_certain = MAX_FRAMES;
	const struct region *region;
	unw_cursor_t cursor;

	walk->addresses[frames.count++] = walk->state.registers[REGISTER_PC];
	if (stub_leave(walk))
		walk->addresses[frames.count++] =
			caller_address(walk->state.registers[REGISTER_PC]);
	region = space_find(walk->space, walk->addresses[frames.count - 1]);
	walk->reads_left = MAX_READS_PER_FRAME;
	if (!region || unw_init_remote(&cursor, addresses, walk))
		return frames;
	while (frames.count < MAX_FRAMES) {
		bool was_interrupted;
		unw_word_t ip;
		int result;

		walk->reads_left = MAX_READS_PER_FRAME;
		walk->lacked_memory = walk->lacked_table = false;
		result = step(&cursor, &was_interrupted);
		unwind_index_forget();
		frames.is_cut = walk->lacked_memory;
		if (result <= 0 ||
		    (walk->lacked_table && region->image && unwind_index_exists(region->image))) {
			frames.is_whole =
				!result && !walk->lacked_memory && !walk->lacked_table &&
				may_be_outermost(region, walk->addresses[frames.count - 1]);
			break;
		}
#ifdef REGISTER_LINK
		if (walk->lacked_table && frames.count < nr_certain)
			nr_certain = frames.count;
#endif
		if (unw_get_reg(&cursor, UNW_REG_IP, &ip))
			break;
		ip = was_interrupted ? ip : caller_address(ip);
		region = space_find(walk->space, ip);
		if (!region)
			break;
		walk->addresses[frames.count++] = ip;
	}
	if (!frames.is_whole && frames.count > nr_certain)
		frames.count = nr_certain;
	return frames;
}

static bool memo_holds(const struct memo *memo, const struct thread_state *state)
{
	if (!memo || (!memo->frames.is_whole && memo->stack_bytes != state->stack_bytes))
		return false;
	for (size_t i = 0; i < memo->nr_inputs; i++) {
		uint64_t value;

		if (!input_read(state, memo->inputs[i].place, &value) ||
		    value != memo->inputs[i].value)
			return false;
	}
	return true;
}

/* Puts a new memo first among @ways, and drops the oldest. */
static void memo_add(struct memo **ways, const struct walk *walk, struct frames frames)
{
	size_t input_bytes = walk->nr_inputs * sizeof(struct input);
	size_t address_bytes = frames.count * sizeof(*frames.addresses);
	struct memo *memo = must(malloc(sizeof(*memo) + input_bytes + address_bytes));

	memo->frames = frames;
	memo->stack_bytes = walk->state.stack_bytes;
	memo->nr_inputs = walk->nr_inputs;
	memo->frames.addresses = memcpy(mempcpy(memo->inputs, walk->inputs, input_bytes),
					frames.addresses, address_bytes);
	free(ways[MEMO_WAYS - 1]);
	memmove(&ways[1], &ways[0], (MEMO_WAYS - 1) * sizeof(*ways));
	ways[0] = memo;
}

struct frames unwind(struct space *space, const struct thread_state *state)
{
	uint64_t hash = (state->registers[REGISTER_PC] * 31 + state->registers[REGISTER_SP]) *
			0x9e3779b97f4a7c15;
	static struct walk walk;
	struct frames frames;
	struct memo **ways;
	unw_word_t unused;

	space->unwinder = space->unwinder ? space->unwinder : unwinder_create();
	space->unwinder_free = unwinder_free;
	ways = &space->unwinder->memos[(hash >> 32) % (NR_MEMOS / MEMO_WAYS) * MEMO_WAYS];
	for (size_t i = 0; !state->sleeper && i < MEMO_WAYS; i++) {
		if (memo_holds(ways[i], state))
			return ways[i]->frames;
	}
	walk.space = space;
	walk.state = *state;
	walk.last_region = NULL;
	walk.nr_inputs = 0;
	input_take(&walk, REGISTER_PC, &unused);
	input_take(&walk, REGISTER_SP, &unused);
	frames = walk_run(&walk, space->unwinder->addresses);
	if (walk.nr_inputs <= MAX_INPUTS && !state->sleeper)
		memo_add(ways, &walk, frames);
	return frames;
}
