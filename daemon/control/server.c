// SPDX-License-Identifier: MIT
#include "daemon/control/server.h"

#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "daemon/arena/arenas.h"
#include "daemon/base/clock.h"
#include "daemon/base/control-lock.h"
#include "daemon/base/wake.h"
#include "daemon/control/connection.h"
#include "daemon/control/listener.h"
#include "daemon/control/run-folder.h"
#include "daemon/control/upkeep.h"
#include "daemon/kernel/hotplug.h"
#include "daemon/session/chores.h"
#include "daemon/session/publish.h"
#include "daemon/session/sightings.h"
#include "daemon/trigger/trigger.h"

/* With no descriptor left, the listening socket stays readable, and is left alone for so long. */
#define ACCEPT_PAUSE_NS (20 * NS_PER_MS)

enum {
	POLL_SIGNAL,
	POLL_ARENAS,
	POLL_WAKE,
	POLL_HOTPLUG,
	POLL_LISTEN,
	POLL_BEACON,
	POLL_PROGRAMS,
	NR_POLLED
};

/* Returns the time until which no client should be accepted, or 0. */
static uint64_t client_accept(int listen_fd)
{
	int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);

	if (fd >= 0)
		connection_add(fd);
	if (fd >= 0 || errno != EMFILE)
		return 0;
	connection_evict();
	return weft_now_ns() + ACCEPT_PAUSE_NS;
}

/* As client_accept(). Nobody was knocking at @quiet_ns. */
static uint64_t knock_answer(uint64_t quiet_ns)
{
	uid_t uid;
	int result = run_folder_answer(&uid);

	if (result > 0)
		sessions_note_unattached(uid, clock_now_ns() - quiet_ns);
	return result < 0 && errno == EMFILE ? weft_now_ns() + ACCEPT_PAUSE_NS : 0;
}

/* This is the one place where the main thread sleeps. */
static int events_await(struct pollfd *fds, int timeout_ms)
{
	int count;

	control_unlock();
	count = poll(fds, NR_POLLED, timeout_ms);
	control_lock();
	return count;
}

/* Returns false if the daemon is to end. The upkeep goes first, so it then makes no new arena. */
static bool folder_serve(bool asked)
{
	if (!upkeep_run(asked))
		return false;
	sessions_update_arenas();
	return true;
}

static int timeout_choose(int chores_ms)
{
	int upkeep_ms = upkeep_timeout_ms();

	return upkeep_ms >= 0 && (chores_ms < 0 || upkeep_ms < chores_ms) ? upkeep_ms : chores_ms;
}

static bool lasts;

/* Whether the loop would end if no client were left. */
static bool server_needs_clients(void)
{
	return !lasts &&
	       (listener_fd() < 0 || (cds_list_empty(&sessions) && cds_list_empty(&triggers)));
}

void server_run(const struct server_config *config)
{
	struct pollfd fds[NR_POLLED] = {
		[POLL_SIGNAL] = { .fd = config->signal_fd, .events = POLLIN },
		[POLL_ARENAS] = { .fd = arenas_poll_fd(), .events = POLLIN },
		[POLL_WAKE] = { .fd = wake_fd(), .events = POLLIN },
		[POLL_HOTPLUG] = { .events = POLLIN },
		[POLL_LISTEN] = { .events = POLLIN },
		[POLL_BEACON] = { .events = POLLIN },
		[POLL_PROGRAMS] = { .events = POLLIN },
	};
	uint64_t paused_until_ns = 0, quiet_ns = 0;

	lasts = config->client_fd < 0;
	thread_set_shared(true);
	connections_init(server_needs_clients);
	upkeep_watch();
	if (config->client_fd >= 0)
		connection_add(config->client_fd);

	while (!server_needs_clients() || connections_remain()) {
		bool paused = paused_until_ns && weft_now_ns() < paused_until_ns;
		int timeout_ms = timeout_choose(chores_start());
		uint64_t polled_ns = clock_now_ns();

		fds[POLL_PROGRAMS].fd = sightings_tend(fds[POLL_PROGRAMS].revents);
		fds[POLL_HOTPLUG].fd = hotplug_fd();
		fds[POLL_LISTEN].fd = paused ? -1 : MAX(listener_fd(), config->guest_fd);
		fds[POLL_BEACON].fd = paused ? -1 : run_folder_beacon_fd();
		if (events_await(fds, paused ? 1 : timeout_ms) < 0)
			continue;

		if (fds[POLL_SIGNAL].revents)
			break;
		if (fds[POLL_WAKE].revents)
			wake_fd_reset();
		if (fds[POLL_HOTPLUG].revents)
			chores_add_hotplug();
		if ((fds[POLL_ARENAS].revents || fds[POLL_BEACON].revents ||
		     !upkeep_timeout_ms()) &&
		    !folder_serve(fds[POLL_BEACON].revents))
			break;
		if (fds[POLL_LISTEN].revents)
			paused_until_ns = client_accept(MAX(listener_fd(), config->guest_fd));
		if (fds[POLL_BEACON].revents)
			paused_until_ns = knock_answer(quiet_ns);
		else if (!paused)
			quiet_ns = polled_ns;
	}
	connections_end();
	thread_set_shared(false);
}
