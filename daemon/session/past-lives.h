/* SPDX-License-Identifier: MIT */
/* Keeps a bounded number of the lives of threads that have ended. The control lock guards them. */
#ifndef WEFTD_SESSION_PAST_LIVES_H
#define WEFTD_SESSION_PAST_LIVES_H

#include "daemon/base/process.h"

/*
 * A thread was alive at both times. Its ids are those of its own pid namespace. If @tid is 0, an
 * exec has replaced any program whose last event the process fired between those times.
 */
struct life {
	uint64_t first_ns, last_ns;
	pid_t tid, pid;
	uint32_t pid_ns;
	uint32_t uid, euid, gid;
	char name[WEFT_PROCNAME_BYTES];
};

/* Returns what the lives of all threads of the process have in common. */
static inline struct life life_of(const struct process_identity *identity)
{
	return (struct life){ .pid = identity->ids.pid,
			      .pid_ns = identity->namespaces.pid,
			      .uid = identity->credentials.uid,
			      .euid = identity->credentials.euid,
			      .gid = identity->credentials.gid };
}

typedef void life_visit_fn(const struct life *life, void *arg);

void past_lives_add(const struct life *life);
void past_lives_for_each(life_visit_fn *visit, void *arg);
void past_lives_forget(void);

#endif
