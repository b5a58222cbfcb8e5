// SPDX-License-Identifier: MIT
#include "daemon/session/thread-notes.h"

#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <time.h>

#include "daemon/arena/arenas.h"
#include "daemon/drain/region.h"
#include "daemon/session/channel.h"
#include "daemon/session/lives.h"

#define WATCH_PERIOD_NS (2 * NS_PER_S)

/* Storing the threads takes at most one part in this many of a CPU. */
#define CPU_PARTS 50

/* One thread may take another's place and leave the count as it was. This is about two minutes. */
#define STALE_NS_SHIFT 37

/* The lives take at most this part of the region. Those of running threads come first. */
#define LIVES_DIVISOR 64

/* Returns a number that changes when threads come or go, and from time to time. */
static uint64_t threads_mark(uint64_t now_ns)
{
	struct sysinfo machine = { 0 };

	sysinfo(&machine);
	return (now_ns >> STALE_NS_SHIFT << 48) + (served_count_programs() << 16) + machine.procs;
}

void thread_notes_store(struct session *session)
{
	uint64_t began_ns = clock_now_ns();
	/* A survey has a thread of its own, and the daemon of such a session does little else. */
	unsigned long used = (unsigned long)clock();
	AUTO_FREE char *text = NULL;
	struct channel *channel;
	size_t most_bytes;

	if (!session->persistence.recording)
		return;
	lives_survey(session);
	text = lives_text(session, session->epoch_offset_ns, began_ns);
	most_bytes = (size_t)(region_status().size_bytes / LIVES_DIVISOR);
	region_note(&session->notes, NOTE_LIVES, 0, text, strnlen(text, most_bytes));
	cds_list_for_each_entry(channel, &session->channels, link) {
		struct buffer *buffer = channel_first_buffer(channel);

		if (channel->config->domain == DOMAIN_KERNEL && buffer->open)
			buffer->ops->dump_state(buffer, NULL, began_ns);
	}
	used = (unsigned long)clock() - used;
	session->persistence.watch_ns =
		began_ns + MAX(WATCH_PERIOD_NS, used * (NS_PER_S / CLOCKS_PER_SEC) * CPU_PARTS);
}

uint64_t thread_notes_watch(struct session *session, uint64_t now_ns)
{
	struct persistence *persistence = &session->persistence;
	uint64_t mark;

	if (!persistence->recording || !session->shown_recording)
		return NEVER;
	if (now_ns >= persistence->watch_ns) {
		mark = threads_mark(now_ns);
		if (mark != persistence->threads_mark)
			session->chores |= CHORE_THREADS;
		persistence->threads_mark = mark;
		/* In step with the drain threads. */
		persistence->watch_ns = now_ns + WATCH_PERIOD_NS - now_ns % WATCH_PERIOD_NS;
	}
	return persistence->watch_ns;
}
