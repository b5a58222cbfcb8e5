/* SPDX-License-Identifier: MIT */
/*
 * A buffer whose rings did not outlive a killed daemon. Only its ledger is left. Opening and then
 * finishing it brings its streams and its counts into agreement.
 */
#ifndef WEFTD_DRAIN_REMAINS_H
#define WEFTD_DRAIN_REMAINS_H

#include "daemon/drain/buffer.h"

/* @saved is what the last daemon saved of the buffer. Returns NULL if its ledger has gone too. */
struct buffer *remains_create(struct channel_config *config, const json_t *saved);

/*
 * Call this once the buffer is open. It restores the writers' losses that the streams have already
 * reported, and returns the time before which no event is missing.
 */
uint64_t remains_settle(struct buffer *buffer);

#endif
