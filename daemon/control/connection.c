// SPDX-License-Identifier: MIT
#include "daemon/control/connection.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "daemon/arena/arenas.h"
#include "daemon/base/socket.h"
#include "daemon/base/wake.h"
#include "daemon/base/worker.h"
#include "daemon/control/event-list.h"
#include "daemon/control/run-folder.h"
#include "daemon/control/verbs.h"
#include "daemon/session/follow.h"
#include "daemon/session/lifecycle.h"

#define MAX_CLIENTS 128

/* An evicted connection keeps its worker while its command waits. This bounds those of one user. */
#define MAX_WORKERS_PER_USER (2 * MAX_CLIENTS)

#define READ_BYTES (16 * KIB)

/* If no thread can be made, the worker of the last client is likely to be free within this time. */
#define WORKER_TRIES 20
#define WORKER_PAUSE_US 5000

struct connection {
	struct cds_list_head link;
	int fd;
	struct rights rights;
	bool evicted;
	bool sending; /* it is in the middle of a reply */

	/* These are the worker's alone. */
	struct follower *follower;
	struct event_list *events; /* of the reply that is next to be sent, or NULL */
	char *in;
	size_t in_bytes;
};

/* The list has the oldest first. */
static CDS_LIST_HEAD(connections);

/* This becomes readable, for good, when the daemon ends. */
static int ending_fd = -1;

static bool (*daemon_needs_clients)(void);

static bool connections_are_several(void)
{
	return connections.next != connections.prev;
}

/* Returns false if the daemon is ending. */
static bool socket_await(int fd, short events)
{
	struct pollfd fds[] = { { fd, events, 0 }, { ending_fd, POLLIN, 0 } };

	while (poll(fds, ARRAY_SIZE(fds), -1) < 0)
		;
	return !fds[1].revents;
}

/* Returns the length of the next line, which may be over the limit, or -1 if none will come. */
static ssize_t line_receive(struct connection *connection)
{
	MAY_WAIT;

	for (;;) {
		char *end =
			connection->in ? memchr(connection->in, '\n', connection->in_bytes) : NULL;
		ssize_t got;

		if (end || connection->in_bytes > MAX_REQUEST_BYTES)
			return end ? end - connection->in : (ssize_t)connection->in_bytes;
		if (!socket_await(connection->fd, POLLIN))
			return -1;
		connection->in = must(realloc(connection->in, connection->in_bytes + READ_BYTES));
		got = recv(connection->fd, connection->in + connection->in_bytes, READ_BYTES,
			   MSG_DONTWAIT);
		if (!got || (got < 0 && errno != EAGAIN && errno != EINTR))
			return -1;
		connection->in_bytes += got > 0 ? (size_t)got : 0;
	}
}

static bool text_send(int fd, const char *text)
{
	MAY_WAIT;

	for (size_t left = strlen(text); left;) {
		ssize_t sent = send(fd, text, left, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0 && ((errno != EAGAIN && errno != EINTR) || !socket_await(fd, POLLOUT)))
			return false;
		text += sent > 0 ? sent : 0;
		left -= sent > 0 ? (size_t)sent : 0;
	}
	return true;
}

/* Sends the events a page at a time, and then the other members, which @line has. */
static bool events_send(int fd, struct event_list *events, const char *line)
{
	if (!text_send(fd, WIRE_EVENTS_START))
		return false;
	for (const char *separator = "";; separator = ",") {
		AUTO_FREE char *page = event_list_next(events);

		if (!page)
			return text_send(fd, line[1] == '}' ? "]" : "],") &&
			       text_send(fd, line + 1);
		if (!text_send(fd, separator) || !text_send(fd, page))
			return false;
	}
}

/* Takes over @reply. */
static bool reply_send(struct connection *connection, json_t *reply)
{
	AUTO_FREE char *line = wire_encode(reply);
	bool sent;

	json_decref(reply);
	connection->sending = true;
	sent = connection->events ? events_send(connection->fd, connection->events, line) :
				    text_send(connection->fd, line);
	connection->sending = false;
	event_list_destroy(connection->events);
	connection->events = NULL;
	return sent;
}

static json_t *line_answer(struct connection *connection, size_t length)
{
	json_error_t cause;
	AUTO_JSON *message = json_loadb(connection->in, length, JSON_REJECT_DUPLICATES, &cause);
	json_t *reply;

	connection->in_bytes -= length + 1;
	memmove(connection->in, connection->in + length + 1, connection->in_bytes);
	if (!json_is_object(message))
		return json_pack("{ss}", "error", "the request is not a JSON object.");
	run_folder_await_answers();
	reply = request_run(message, &connection->rights, &connection->follower,
			    &connection->events);
	/* Only a greeting has a version. */
	if (json_object_get(reply, "version"))
		json_object_set_new(
			reply, "last",
			json_boolean(daemon_needs_clients() && !connections_are_several()));
	return reply;
}

/* Returns false when the connection is over. */
static bool request_serve(struct connection *connection)
{
	ssize_t length = line_receive(connection);

	if (length < 0 || connection->evicted)
		return false;
	if ((size_t)length <= MAX_REQUEST_BYTES)
		return reply_send(connection, line_answer(connection, (size_t)length));
	reply_send(
		connection,
		json_pack(
			"{ss}", "error",
			"the request is longer than the limit of 1 MiB.\nSend it in several parts."));
	return false;
}

static void connection_run(void *arg)
{
	struct connection *connection = arg;
	int fd = connection->fd;

	while (request_serve(connection))
		;
	follower_destroy(connection->follower);
	sessions_destroy_tied(&connection->follower);
	/* "weft record" would wait for the end of its daemon, which now stays for a guest. */
	if (connections_are_several())
		shutdown(fd, SHUT_RDWR);

	/* The connection counts against its user until the socket is closed, which may be slow. */
	connection->evicted = true;
	{
		MAY_WAIT;

		close(fd);
	}
	cds_list_del(&connection->link);
	free(connection->in);
	free(connection);
	wake_main_thread();
}

static void error_send(int fd, const char *text, const char *code)
{
	AUTO_JSON *reply = json_pack("{ss ss}", "error", text, "code", code);
	AUTO_FREE char *line = wire_encode(reply);

	send(fd, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Counts the connections of @uid, or of all users if that is NULL. */
static unsigned int connections_count(const uid_t *uid, bool evicted_too)
{
	const struct connection *connection;
	unsigned int count = 0;

	cds_list_for_each_entry(connection, &connections, link)
		count += (!uid || connection->rights.uid == *uid) &&
			 (evicted_too || !connection->evicted);
	return count;
}

/* The victim is the oldest connection of the user who has most, so nobody can crowd others out. */
bool connection_evict(void)
{
	struct connection *connection, *victim = NULL;
	AUTO_FREE char *cause = NULL;
	unsigned int most = 0;

	cds_list_for_each_entry(connection, &connections, link) {
		unsigned int count =
			connection->evicted ? 0 : connections_count(&connection->rights.uid, false);

		if (count > most) {
			most = count;
			victim = connection;
		}
	}
	if (!victim)
		return false;

	cause = format_text(
		"the daemon has %u clients, which is its limit, and closed this one, the oldest, for a new one.\nEnd the commands that hang, and try again.",
		connections_count(NULL, false));
	/* A client that is reading a reply only sees that end early. */
	if (!victim->sending)
		error_send(victim->fd, cause, "evicted");
	victim->evicted = true;
	shutdown(victim->fd, SHUT_RDWR);
	return true;
}

static int worker_find(struct connection *connection, struct error *error)
{
	int err = worker_start(connection_run, connection);

	for (int i = 0; err && i < WORKER_TRIES; i++) {
		control_unlock();
		usleep(WORKER_PAUSE_US);
		control_lock();
		err = worker_start(connection_run, connection);
	}
	if (!err)
		return 0;
	return fail(
		error,
		"the daemon cannot start a thread for this command: %s.\nRaise its limit on processes, or end other commands.",
		strerror(err));
}

static int connection_admit(struct connection *connection, struct error *error)
{
	/*
	 * The socket's mode keeps others out of root's lasting daemon. Any other serves only its
	 * own user.
	 */
	if (rights_of_peer(&connection->rights, connection->fd) ||
	    ((geteuid() != 0 || arenas_are_transient()) && connection->rights.uid != geteuid()))
		return fail(error, "this daemon is another user's.");
	if (connections_count(&connection->rights.uid, true) >= MAX_WORKERS_PER_USER)
		return fail(
			error,
			"%d of this user's commands are still waiting, which is the limit.\nSee whether the output of a session has stalled.",
			MAX_WORKERS_PER_USER);
	if (connections_count(NULL, false) >= MAX_CLIENTS)
		connection_evict();
	return worker_find(connection, error);
}

void connections_init(bool (*needs_clients)(void))
{
	daemon_needs_clients = needs_clients;
	ending_fd = eventfd(0, EFD_CLOEXEC);
}

void connection_add(int fd)
{
	struct connection *connection = NEW(struct connection);
	struct error error;

	connection->fd = fd;
	if (connection_admit(connection, &error)) {
		error_send(fd, error.text, "refused");
		socket_close_promptly(fd);
		free(connection);
		return;
	}
	cds_list_add_tail(&connection->link, &connections);
}

bool connections_remain(void)
{
	return !cds_list_empty(&connections);
}

void connections_end(void)
{
	eventfd_write(ending_fd, 1);
}
