// SPDX-License-Identifier: MIT
#include "daemon/session/chores.h"

#include <limits.h>
#include <sys/param.h>

#include "daemon/base/wake.h"
#include "daemon/base/worker.h"
#include "daemon/drain/drain.h"
#include "daemon/kernel/buffer.h"
#include "daemon/kernel/hotplug.h"
#include "daemon/session/channel.h"
#include "daemon/session/gap-store.h"
#include "daemon/session/rotation.h"
#include "daemon/session/thread-notes.h"

#define THREAD_RETRY_NS (100 * NS_PER_MS)

/* Following a change takes far less, unless the session's turn or tracefs is held up. */
#define HOTPLUG_WAIT_NS (5 * NS_PER_S)

static bool is_open_kernel_channel(const struct channel *channel)
{
	return channel->config->domain == DOMAIN_KERNEL && channel->opened;
}

void chores_add_hotplug(void)
{
	unsigned int news = hotplug_read();
	unsigned int chores =
		(news & HOTPLUG_CPU ? CHORE_CPUS : 0) | (news & HOTPLUG_MODULE ? CHORE_MODULES : 0);
	const struct channel *channel;
	struct session *session;

	if (!chores)
		return;
	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link)
			session->chores |= channel->config->domain == DOMAIN_KERNEL ? chores : 0;
	}
	wake_main_thread();
}

bool chores_lag_hotplug(const struct session *session)
{
	return (session->chores | session->chores_in_hand) & (CHORE_CPUS | CHORE_MODULES);
}

void chores_await_hotplug(struct session *session)
{
	uint64_t deadline_ns = weft_now_ns() + HOTPLUG_WAIT_NS, now_ns;

	/* The main thread may not have read the news yet, and will now find none. */
	chores_add_hotplug();
	while (chores_lag_hotplug(session) && session->phase == SESSION_LIVE &&
	       (now_ns = weft_now_ns()) < deadline_ns)
		control_await(deadline_ns - now_ns);
}

static uint64_t channel_check_ns(const struct channel *channel)
{
	return is_open_kernel_channel(channel) ?
		       kernel_buffer_check_ns(channel_first_buffer(channel)) :
		       NEVER;
}

static void chores_do(struct session *session)
{
	unsigned int chores = session->chores;
	struct channel *channel;

	session->chores = 0;
	session->chores_in_hand = chores;
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (chores & CHORE_FINISH_BUFFERS)
			channel_finish_abandoned(channel);
		if (chores & CHORE_CPUS && is_open_kernel_channel(channel))
			drain_sync(channel_first_buffer(channel));
		if (chores & CHORE_MODULES && is_open_kernel_channel(channel))
			kernel_buffer_reselect(channel_first_buffer(channel));
		if (channel_check_ns(channel) <= clock_now_ns())
			kernel_buffer_check(channel_first_buffer(channel));
	}
	session->chores_in_hand = 0;
	control_notify();
	if (chores & CHORE_THREADS)
		thread_notes_store(session);
	if (chores & (CHORE_FINISH_BUFFERS | CHORE_THREADS))
		sessions_save();
	gap_store_update_if_due(session);
	rotation_run_if_due(session);
}

static void chores_run(void *arg)
{
	struct session *session = arg;

	if (session_take_turn(session)) {
		chores_do(session);
		session_end_turn(session);
	}
	session->has_chore_worker = false;
	/* The session may have gone with chores that a status is waiting for. */
	control_notify();
	session_put(session);
	wake_main_thread();
}

/* Returns when the session must be looked at again. */
static uint64_t session_consider(struct session *session, uint64_t now_ns)
{
	uint64_t rotation_ns = rotation_due_ns(session), gaps_ns = gap_store_due_ns(session);
	uint64_t watch_ns = thread_notes_watch(session, now_ns);
	uint64_t due_ns = session->chores ? now_ns : MIN(MIN(rotation_ns, gaps_ns), watch_ns);
	const struct channel *channel;

	if (session->has_chore_worker)
		return NEVER;
	cds_list_for_each_entry(channel, &session->channels, link)
		due_ns = MIN(due_ns, channel_check_ns(channel));
	if (due_ns > now_ns)
		return due_ns;
	if (worker_start(chores_run, session))
		return now_ns + THREAD_RETRY_NS;
	session_get(session)->has_chore_worker = true;
	return NEVER;
}

int chores_start(void)
{
	uint64_t due_ns = NEVER, now_ns = clock_now_ns();
	struct session *session;

	/* This needs no turn and no disk, so a gap is safe from a kill at once. */
	sessions_save_gaps();
	cds_list_for_each_entry(session, &sessions, link) {
		uint64_t next_ns = session_consider(session, now_ns);

		due_ns = MIN(due_ns, next_ns);
	}
	return due_ns == NEVER ? -1 : (int)MIN((due_ns - now_ns) / NS_PER_MS + 1, INT_MAX);
}
