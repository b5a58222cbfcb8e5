/* SPDX-License-Identifier: MIT */
#ifndef WEFTD_USER_BUFFER_H
#define WEFTD_USER_BUFFER_H

#include "daemon/drain/buffer.h"

/* Allocates the memory, which programs do not see until the buffer is opened. */
struct buffer *user_buffer_create(struct channel *channel, struct arena *arena,
				  struct error *error);

unsigned int user_buffer_slot(struct buffer *buffer);

#endif
