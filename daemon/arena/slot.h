/* SPDX-License-Identifier: MIT */
/* The life of a channel slot in an arena: it gets memory, is published, withdrawn and retired. */
#ifndef WEFTD_ARENA_SLOT_H
#define WEFTD_ARENA_SLOT_H

#include "daemon/arena/arena.h"
#include "daemon/base/wire.h"

/* Returns what the next daemon needs to find the slot again. */
json_t *slot_save(const struct slot *slot);

/* Reserves the saved slot, if its channel is still in the arena. */
void slot_reserve(struct arena *arena, const json_t *saved);

/* Takes the saved slot if it was reserved, or returns NULL. */
struct slot *slot_inherit(struct arena *arena, const json_t *saved);

/* Retires what the last daemon left in the arena's slots, except in the reserved slots. */
void slots_take_over(struct arena *arena);

/* Retires the slots that were reserved and then not taken. */
void slots_retire_reserved(struct arena *arena);

/* Publishes an inherited slot's channel again, which repairs anything written over it. */
void slot_republish(struct slot *slot, struct weft_channel *channel);

/* Unmaps the control words, unless a slot is still taken or retiring. */
bool slots_give_up(struct arena *arena);

/*
 * Takes a slot, with control words and with @data_bytes of its zone that are still to be allocated.
 * Returns NULL with errno set, to EMFILE if every slot is in use.
 */
struct slot *slot_claim(struct arena *arena, uint64_t data_bytes);

/* The offset in the arena of the slot's rings. */
uint64_t slot_data_start(const struct slot *slot);
struct weft_channel_state *slot_state(const struct slot *slot);

/* Fills in the slot's part of @channel. */
void slot_describe(const struct slot *slot, struct weft_channel *channel);

/* Fills in the slot's part of @channel, resets its counts, and lets programs write. */
void slot_publish(struct slot *slot, struct weft_channel *channel);

/* After this call no new commit succeeds, though a commit that has begun may. */
void slot_withdraw(struct slot *slot);

/* Frees the memory and the slot, in the background, once no writer can be using them. */
void slot_retire(struct slot *slot);

/*
 * Waits briefly for slots to retire. A program that holds a spare ring's lock can delay a
 * retirement for ever.
 */
void slots_settle(struct arena *arena);

#endif
