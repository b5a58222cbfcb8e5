/* SPDX-License-Identifier: MIT */
/* The state dump of programs that are already running. Others dump their own as they start. */
#ifndef WEFTD_STATEDUMP_H
#define WEFTD_STATEDUMP_H

#include "daemon/base/process.h"
#include "daemon/session/session.h"

#define STATEDUMP_START "lttng_ust_statedump:start"

/* The events that make up the map of binaries, up to a NULL; and whether a name is one of them. */
extern const char *const statedump_globs[];
bool statedump_has(const char *name);

/* Visits each running program that uses the arena, as far as /proc shows them. */
typedef void program_fn(const struct process *process, const struct process_identity *identity,
			void *arg);
void programs_for_each(const struct arena *arena, program_fn *visit, void *arg);

/* Into each channel whose rules want it, dated when the session's rules were last applied. */
void statedump_session(struct session *session);

/* The same, for the channels that have not had one. */
void statedump_new_channels(struct session *session);

#endif
