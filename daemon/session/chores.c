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
#include "daemon/session/rotation.h"

#define THREAD_RETRY_NS (100 * NS_PER_MS)

static bool is_open_kernel_channel(const struct channel *channel)
{
	return channel->config->domain == DOMAIN_KERNEL && channel->opened;
}

void chores_add_hotplug(void)
{
	unsigned int chores = CHORE_CPUS | (hotplug_read() ? CHORE_MODULES : 0);
	const struct channel *channel;
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link)
			session->chores |= channel->config->domain == DOMAIN_KERNEL ? chores : 0;
	}
}

static void chores_do(struct session *session)
{
	unsigned int chores = session->chores;
	struct channel *channel;

	session->chores = 0;
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (chores & CHORE_FINISH_BUFFERS)
			channel_finish_abandoned(channel);
		if (chores & CHORE_CPUS && is_open_kernel_channel(channel))
			drain_sync(channel_first_buffer(channel));
		if (chores & CHORE_MODULES && is_open_kernel_channel(channel))
			kernel_buffer_reselect(channel_first_buffer(channel));
	}
	if (chores & CHORE_FINISH_BUFFERS)
		sessions_save();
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
	session_put(session);
	wake_main_thread();
}

/* Returns when the session must be looked at again. */
static uint64_t session_consider(struct session *session, uint64_t now_ns)
{
	uint64_t due_ns = session->chores ? now_ns : rotation_due_ns(session);

	if (session->has_chore_worker)
		return NEVER;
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

	cds_list_for_each_entry(session, &sessions, link) {
		uint64_t next_ns = session_consider(session, now_ns);

		due_ns = MIN(due_ns, next_ns);
	}
	return due_ns == NEVER ? -1 : (int)MIN((due_ns - now_ns) / NS_PER_MS + 1, INT_MAX);
}
