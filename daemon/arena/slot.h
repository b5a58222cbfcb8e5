/* SPDX-License-Identifier: MIT */
/* The life of a channel slot in an arena: given memory, published, withdrawn, retired. */
#ifndef WEFTD_SLOT_H
#define WEFTD_SLOT_H

#include "daemon/arena/arena.h"
#include "daemon/base/wire.h"

/* Returns what the next daemon needs to find the slot again. */
json_t *slot_save(const struct slot *slot);

/* Sets the saved slot aside, if its channel is still there. */
void slot_reserve(struct arena *arena, const json_t *saved);

/* Takes the slot that was set aside, or returns NULL. */
struct slot *slot_inherit(struct arena *arena, const json_t *saved);

/* Retires what an earlier daemon left in the slots, except in those that are set aside. */
void slots_take_over(struct arena *arena);

/* Retires the slots that were set aside and then not taken. */
void slots_retire_reserved(struct arena *arena);

/* Publishes an inherited slot's channel again as it was, whatever was written over it. */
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

/* Fills in the slot's part of @channel, resets its counts, and lets programs write. */
void slot_publish(struct slot *slot, struct weft_channel *channel);

/* From here on no new commit succeeds, though one in flight may. */
void slot_withdraw(struct slot *slot);

/* Frees the memory and the slot, in the background, once no writer can be using them. */
void slot_retire(struct slot *slot);

/* Waits a moment for retirements, which a program that holds a lock can put off for ever. */
void slots_settle(struct arena *arena);

#endif
