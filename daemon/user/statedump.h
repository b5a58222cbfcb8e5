/* SPDX-License-Identifier: MIT */
/*
 * The state dump of a program that is already running. A program that starts later dumps its own
 * state.
 */
#ifndef WEFTD_USER_STATEDUMP_H
#define WEFTD_USER_STATEDUMP_H

#include "daemon/base/survey.h"
#include "daemon/drain/buffer.h"
#include "lib/shared/subject.h"

struct statedump {
	struct description *descriptions[WEFT_NR_DUMP_EVENTS];
	uint64_t ns; /* the time of every event */
	/* Whether the buffer's channel records this event, with these values. */
	bool (*wants)(void *arg, const struct description *event,
		      const struct weft_subject *subject);
	void *arg;
};

/* Fills in the descriptions. The caller sets the rest. */
void statedump_init(struct statedump *statedump);
void statedump_free(struct statedump *statedump);

/* Writes a program's state to its arena's open buffer. The caller lacks the control lock. */
void statedump_write(const struct statedump *statedump, struct buffer *buffer,
		     const struct program *program);

#endif
