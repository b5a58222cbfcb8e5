// SPDX-License-Identifier: MIT
#include "context.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

#include <uapi/counter.h>

#include "counters.h"
#include "identity.h"
#include "lib/shared/namespace.h"

/* Each is read at the first event of a thread that needs it. */
static COLD NOINLINE void group_read(unsigned int group)
{
	struct weft_context_credentials *ids = &weft_thread.credentials;
	int saved_errno = errno;

	if (group == WEFT_CONTEXT_NAMESPACES)
		weft_namespaces_read("/proc/thread-self", &weft_thread.namespaces);
	else if (getresuid(&ids->uid, &ids->euid, &ids->suid) ||
		 getresgid(&ids->gid, &ids->egid, &ids->sgid))
		*ids = (struct weft_context_credentials){ ~0U, ~0U, ~0U, ~0U, ~0U, ~0U };
	/* Last, so that a signal handler that fires a probe before this reads them itself. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	weft_thread.known_groups |= 1U << group;
	errno = saved_errno;
}

static uint32_t cpu_read(void)
{
	int saved_errno = errno, cpu = sched_getcpu();

	errno = saved_errno;
	return (uint32_t)cpu;
}

const void *weft_thread_context(const struct weft_subject *subject, unsigned int group,
				uint64_t *scratch)
{
	switch (group) {
	case WEFT_CONTEXT_VIDS:
		return &weft_thread.ids;
	case WEFT_CONTEXT_PROCNAME:
		return weft_thread.procname;
	case WEFT_CONTEXT_PTHREAD_ID:
		*scratch = (uintptr_t)pthread_self();
		return scratch;
	case WEFT_CONTEXT_IP:
		*scratch = (uintptr_t)((const struct weft_firing *)subject)->ip;
		return scratch;
	case WEFT_CONTEXT_CPU:
		*scratch = cpu_read();
		return scratch;
	case WEFT_CONTEXT_CREDENTIALS:
	case WEFT_CONTEXT_NAMESPACES:
		if (unlikely(!(weft_thread.known_groups & 1U << group)))
			group_read(group);
		if (group == WEFT_CONTEXT_NAMESPACES)
			return &weft_thread.namespaces;
		return &weft_thread.credentials;
	default:
		return NULL;
	}
}

uint32_t weft_contexts_stage(unsigned int slot, const struct weft_channel *channel,
			     const struct weft_firing *firing, struct weft_staged_contexts *staged)
{
	uint32_t mask = READ_ONCE(channel->context_mask);
	uint32_t fixed_bytes = READ_ONCE(channel->context_bytes);
	uint64_t *count = &staged->words[fixed_bytes / sizeof(uint64_t)];
	uint32_t nr_counters =
		(uint32_t)__builtin_ctz(~((mask & WEFT_COUNTER_GROUPS) >> WEFT_CONTEXT_COUNTERS));
	uint32_t nr_words = nr_counters + (mask >> WEFT_CONTEXT_SEAL & 1);

	/* A persistent channel always comes here, and its writer fills in the seal. */
	if ((mask & ~(1U << WEFT_CONTEXT_PROCNAME)) ==
	    (1U << WEFT_CONTEXT_VIDS | 1U << WEFT_CONTEXT_SEAL)) {
		memcpy(staged->words, &weft_thread, sizeof(weft_thread.ids) + WEFT_PROCNAME_BYTES);
		return fixed_bytes;
	}
	weft_subject_stage(&firing->subject, mask, fixed_bytes, (uint8_t *)staged->words);
	/* Of the groups that have a fixed size, only a seal comes after them. */
	if (nr_counters && nr_words * sizeof(uint64_t) <= fixed_bytes)
		weft_counters_read(slot, READ_ONCE(channel->generation), count - nr_words,
				   nr_counters);
	if (!(mask & 1U << WEFT_CONTEXT_CALLSTACK))
		return fixed_bytes;
	*count = weft_callstack_walk(firing->ip, firing->frame, count + 1);
	return fixed_bytes + (uint32_t)((1 + *count) * sizeof(uint64_t));
}
