// SPDX-License-Identifier: MIT
#include "emit.h"

#include <string.h>

#include "arch/scalars.h"
#include "attach.h"
#include "binaries.h"
#include "gate.h"
#include "ring.h"
#include "seal.h"

/* No block holds a record of this size, and adding a header and contexts to it cannot wrap. */
#define OVERSIZE_BYTES WEFT_MAX_RING_BYTES

ALWAYS_INLINE uint64_t event_binding(const struct weft_event *event, enum weft_side side)
{
	return READ_ONCE(((const struct weft_entry *)(const void *)event->enabled)->binding[side]);
}

ALWAYS_INLINE uint32_t slots_of(uint64_t owner_binding, uint64_t system_binding)
{
	return (uint16_t)owner_binding | (uint32_t)system_binding << WEFT_SIDE_SLOTS;
}

/* Gives each part its final address and size, and returns the room that they take. */
ALWAYS_INLINE uint32_t parts_measure(struct weft_part *parts, size_t nr_parts)
{
	uint64_t total_bytes = 0;

	/* An event with no parts passes NULL, to which not even 0 may be added. */
	if (!nr_parts)
		return 0;
	for (struct weft_part *part = parts; part < parts + nr_parts; part++) {
		if (part->size_bytes == WEFT_PART_STRING) {
			part->data = part->data ? part->data : "(null)";
			part->size_bytes = strlen(part->data);
		} else if (!part->data) {
			*part = (struct weft_part){ "", 0 };
		}
		if (unlikely(part->size_bytes >= OVERSIZE_BYTES))
			return OVERSIZE_BYTES;
		total_bytes += sizeof(uint32_t) + ALIGN_UP(part->size_bytes, WEFT_PART_ALIGN);
	}
	if (unlikely(total_bytes >= OVERSIZE_BYTES))
		return OVERSIZE_BYTES;
	return (uint32_t)ALIGN_UP(total_bytes, WEFT_RECORD_ALIGN);
}

ALWAYS_INLINE struct weft_draft draft_of(const struct weft_event *event, const void *scalars,
					 const struct weft_part *parts, uint32_t parts_bytes,
					 const void *contexts, uint32_t contexts_bytes)
{
	return (struct weft_draft){
		.size_bytes = (uint32_t)sizeof(struct weft_record) + contexts_bytes +
			      event->scalars_bytes + parts_bytes,
		.id = event->id,
		.contexts = contexts,
		.contexts_bytes = contexts_bytes,
		.scalars = scalars,
		.scalars_bytes = event->scalars_bytes,
		.parts = parts,
		.nr_parts = event->nr_parts,
	};
}

int weft_event_persists(const struct weft_event *event)
{
	uint32_t slots = slots_of(event_binding(event, WEFT_SIDE_OWNER),
				  event_binding(event, WEFT_SIDE_SYSTEM));

	for (; slots; slots &= slots - 1) {
		if (weft_map_is_persistent(&weft_maps[__builtin_ctz(slots)]))
			return true;
	}
	return false;
}

static void slot_count_loss(unsigned int slot, enum weft_loss cause)
{
	weft_count_loss(&weft_view.state->channels[slot].lost[cause],
			READ_ONCE(weft_view_channel(&weft_view, slot)->generation));
}

static NOINLINE void slots_count_unregistered(uint32_t slots)
{
	for (; slots; slots &= slots - 1)
		slot_count_loss((unsigned int)__builtin_ctz(slots), WEFT_LOSS_UNREGISTERED);
}

/* After a channel's generation is read: this thread may have slept while its slot was reused. */
ALWAYS_INLINE bool still_wanted(const struct weft_event *event, unsigned int slot)
{
	return event_binding(event, slot / WEFT_SIDE_SLOTS) >> slot % WEFT_SIDE_SLOTS & 1;
}

static NOINLINE void emit_slowly(unsigned int slot, const struct weft_event *event,
				 const struct weft_firing *firing, uint32_t parts_bytes,
				 struct weft_staged_contexts *staged)
{
	int saved_errno = errno;
	struct weft_draft draft;
	struct weft_map map;
	enum weft_map_result result = weft_map_get(slot, &map);

	if (result == WEFT_MAP_FAILED) {
		slot_count_loss(slot, WEFT_LOSS_UNMAPPED);
	} else if (result != WEFT_MAP_GONE && still_wanted(event, slot)) {
		draft = draft_of(event, firing->subject.scalars, firing->subject.parts, parts_bytes,
				 staged, weft_contexts_stage(slot, &map.channel, firing, staged));
		if (weft_map_is_persistent(&map) && !weft_catalog_add(&map, event->id))
			weft_count_loss(&map.state->lost[WEFT_LOSS_UNREGISTERED], map.generation);
		else
			weft_binaries_note_write(slot, weft_ring_write(&map, &draft));
	}
	if (result == WEFT_MAP_PRIVATE)
		weft_map_drop(&map);
	errno = saved_errno;
}

/* Reads the head and then the clock, and commits @draft if it fits in the current block. */
ALWAYS_INLINE bool commit_once(const struct weft_map *map, struct weft_commit *commit,
			       const struct weft_draft *draft, bool has_parts, bool direct)
{
	uint32_t ring_bytes;

	commit->head = &map->controls[commit->cpu].head_pos;
	commit->head_pos = load_acquire(commit->head);
	commit->nr_records = READ_ONCE(commit->head[1]) + 1;
	commit->ticks = direct ? weft_arch_ticks(false) : weft_map_ticks(map);
	if (unlikely(!weft_record_fits(commit->head_pos, draft->size_bytes,
				       map->channel.block_bytes)))
		return false;

	ring_bytes = map->channel.ring_bytes;
	commit->live_generation = map->live_generation;
	commit->destination = map->data + (size_t)commit->cpu * ring_bytes +
			      (commit->head_pos & (ring_bytes - 1));
	commit->end_pos = commit->head_pos + draft->size_bytes;
	return weft_arch_commit(weft_thread.rseq, commit, draft, has_parts);
}

/* After the map's generation is read. */
ALWAYS_INLINE bool cpu_is_mapped(struct weft_commit *commit, const uint32_t *nr_cpus)
{
	commit->cpu = READ_ONCE(weft_thread.rseq->cpu);
	return likely(commit->cpu < load_acquire(nr_cpus));
}

static NOINLINE void emit_to_each(const struct weft_event *event, const struct weft_firing *firing,
				  struct weft_part *parts, uint32_t slots)
{
	uint32_t parts_bytes = parts_measure(parts, event->nr_parts);
	struct weft_staged_contexts staged;
	uint32_t urgent = 0;

	for (; slots; slots &= slots - 1) {
		unsigned int slot = (unsigned int)__builtin_ctz(slots);
		const struct weft_map *map = &weft_maps[slot];
		struct weft_commit commit;
		struct weft_draft draft;

		if (unlikely(READ_ONCE(weft_view_channel(&weft_view, slot)->flags) &
			     WEFT_CHANNEL_URGENT)) {
			urgent |= 1U << slot;
			continue;
		}
		commit.generation = load_acquire(&map->generation);
		if (cpu_is_mapped(&commit, &map->rseq_cpus) && still_wanted(event, slot)) {
			bool cached = weft_contexts_are_cached(&map->channel);

			draft = draft_of(
				event, firing->subject.scalars, parts, parts_bytes,
				cached ? (void *)&weft_thread.ids : &staged,
				cached ? map->channel.context_bytes :
					 weft_contexts_stage(slot, &map->channel, firing, &staged));
			if (likely(commit_once(map, &commit, &draft, true, false)))
				continue;
		}
		emit_slowly(slot, event, firing, parts_bytes, &staged);
	}
	/* Last, so that a snapshot which this event sets off finds it in the other channels. */
	for (; urgent; urgent &= urgent - 1)
		emit_slowly((unsigned int)__builtin_ctz(urgent), event, firing, parts_bytes,
			    &staged);
}

NOINLINE void weft_thread_introduce(void)
{
	int saved_errno = errno;

	weft_identity_refresh();
	weft_binaries_dump_once();
	errno = saved_errno;
}

/* Returns 0 if the side's binding is a tally, which has then taken this firing; or the binding. */
static uint64_t tally_add(const struct weft_event *event, enum weft_side side)
{
	__u64 *binding = &((struct weft_entry *)(uintptr_t)event->enabled)->binding[side];
	__u64 old = READ_ONCE(*binding);

	while (weft_binding_is_tally(old)) {
		if (old / WEFT_TALLY_ONE == WEFT_TALLY_MAX ||
		    compare_and_swap(binding, &old, old + WEFT_TALLY_ONE))
			return 0;
	}
	return old;
}

/* For a binding with no gate in reach. If it was a tally, the daemon may just have replaced it. */
static NOINLINE uint16_t side_slots_again(const struct weft_event *event, enum weft_side side,
					  const struct weft_subject *subject)
{
	uint64_t binding = tally_add(event, side);
	uint16_t slots = (uint16_t)binding, undecided = 0;

	if (binding >> 32)
		slots = weft_gate_pass(&weft_view, side, binding, subject, &undecided);
	slots_count_unregistered((uint32_t)undecided << side * WEFT_SIDE_SLOTS);
	return slots;
}

ALWAYS_INLINE uint32_t side_slots(const struct weft_event *event, enum weft_side side,
				  const struct weft_subject *subject)
{
	uint64_t binding = event_binding(event, side);
	uint16_t slots = (uint16_t)binding, undecided = 0;

	if (binding >> 32)
		slots = weft_gate_pass(&weft_view, side, binding, subject, &undecided);
	if (unlikely(undecided))
		slots = side_slots_again(event, side, subject);
	return (uint32_t)slots << side * WEFT_SIDE_SLOTS;
}

/* Filters come first: an event that they reject reads no clock, and measures no string. */
static NOINLINE void emit_generally(const struct weft_event *event, const void *scalars,
				    struct weft_part *parts, const void *ip)
{
	const struct weft_firing firing = {
		{ scalars, event->scalars_bytes, parts, event->nr_parts, weft_thread_context },
		ip,
		__builtin_frame_address(0),
	};
	uint32_t slots;

	if (unlikely(!weft_identity_is_fresh()))
		weft_thread_introduce();
	slots = side_slots(event, WEFT_SIDE_OWNER, &firing.subject) |
		side_slots(event, WEFT_SIDE_SYSTEM, &firing.subject);
	if (slots)
		emit_to_each(event, &firing, parts, slots);
}

/* Most firings of a filtered event end here, before any call. */
ALWAYS_INLINE bool screened_out(const struct weft_event *event, const void *scalars, uint64_t owner,
				uint64_t system)
{
	const struct weft_gate *gate = weft_gate_find(&weft_view, (uint16_t)owner ? owner : system);

	return !((uint16_t)owner && (uint16_t)system) && gate &&
	       weft_screen_rejects(&gate->screen, scalars, event->scalars_bytes);
}

/* The usual case has a path to itself, with no loop and no call: one channel, on the counter. */
ALWAYS_INLINE bool emit_directly(const struct weft_event *event, const void *scalars,
				 struct weft_part *parts, bool has_parts, uint64_t owner,
				 uint64_t system)
{
	bool in_one_go = WEFT_ARCH_HAS_COMMIT_SCALARS && !has_parts;
	uint32_t slots = slots_of(owner, system), parts_bytes;
	const struct weft_map *map;
	struct weft_commit commit;
	struct weft_draft draft;

	if (unlikely(!IS_POWER_OF_2(slots)))
		return false;
	parts_bytes = has_parts ? parts_measure(parts, event->nr_parts) : 0;
	/* Only the caller's loads must come before the counter, so ours can overlap with it. */
	if (!in_one_go && likely(!(slots & READ_ONCE(weft_unordered_slots))))
		weft_arch_fence();
	map = &weft_maps[__builtin_ctz(slots)];
	commit.generation = load_acquire(&map->generation);
	if (unlikely(!weft_identity_is_fresh() || event_binding(event, WEFT_SIDE_OWNER) != owner ||
		     event_binding(event, WEFT_SIDE_SYSTEM) != system))
		return false;
	/* Also keeps the counter unread where it is not the clock, and a shared area unwritten. */
	if (unlikely(!cpu_is_mapped(&commit, &map->direct_cpus)))
		return false;
	if (in_one_go)
		return weft_arch_commit_scalars(map, commit.generation, event, scalars);
	draft = draft_of(event, scalars, parts, parts_bytes, &weft_thread.ids,
			 map->channel.context_bytes);
	return commit_once(map, &commit, &draft, has_parts, true);
}

void weft_emit_scalars(const struct weft_event *event, void *scalars, struct weft_part *parts,
		       const void *ip)
{
	uint64_t owner = event_binding(event, WEFT_SIDE_OWNER);
	uint64_t system = event_binding(event, WEFT_SIDE_SYSTEM);

	if (unlikely((owner | system) >> 32) ?
		    !screened_out(event, scalars, owner, system) :
		    unlikely(!emit_directly(event, scalars, NULL, false, owner, system)))
		emit_generally(event, scalars, NULL, ip ? ip : __builtin_return_address(0));
}

void weft_emit_parts(const struct weft_event *event, void *scalars, struct weft_part *parts,
		     const void *ip)
{
	uint64_t owner = event_binding(event, WEFT_SIDE_OWNER);
	uint64_t system = event_binding(event, WEFT_SIDE_SYSTEM);

	if (unlikely((owner | system) >> 32) ?
		    !screened_out(event, scalars, owner, system) :
		    unlikely(!emit_directly(event, scalars, parts, true, owner, system)))
		emit_generally(event, scalars, parts, ip ? ip : __builtin_return_address(0));
}

/* Leaves out the slots that did not want the event as it was registered, if their rules stand. */
static uint64_t binding_narrow(const struct weft_event *event, enum weft_side side,
			       uint16_t generation)
{
	uint64_t binding = tally_add(event, side);
	uint16_t unwanted = (uint16_t)(event->id >> side * WEFT_SIDE_SLOTS);

	return (uint16_t)(binding >> 16) == generation ? binding & ~(uint64_t)unwanted : binding;
}

void weft_emit_unregistered(const struct weft_event *event, void *scalars, struct weft_part *parts,
			    const void *ip)
{
	slots_count_unregistered(
		slots_of(binding_narrow(event, WEFT_SIDE_OWNER, event->scalars_bytes),
			 binding_narrow(event, WEFT_SIDE_SYSTEM, event->nr_parts)));
}
