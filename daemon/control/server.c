// SPDX-License-Identifier: MIT
#include "daemon/control/server.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "daemon/arena/arenas.h"
#include "daemon/session/chores.h"
#include "daemon/session/follow.h"
#include "daemon/kernel/buffer.h"
#include "daemon/control/request.h"

#define MAX_CLIENTS 128
#define READ_BYTES (16 * KIB)

struct connection {
	int fd;
	struct rights rights;
	char *in;
	size_t in_bytes;
	char *out; /* the reply that is being sent, if any */
	size_t out_bytes;
	size_t sent_bytes;
	bool closing; /* once that has gone */
};

/* Oldest first. */
static struct connection *connections[MAX_CLIENTS];
static unsigned int nr_connections;

static void connection_close(unsigned int index)
{
	struct connection *connection = connections[index];

	follower_forget(&connection->rights);
	close(connection->fd);
	free(connection->in);
	free(connection->out);
	free(connection);
	nr_connections--;
	memmove(&connections[index], &connections[index + 1],
		(nr_connections - index) * sizeof(connection));
}

/* The oldest connection of the user who has most, so that nobody can crowd out the others. */
static unsigned int connection_to_evict(void)
{
	unsigned int victim = 0, most = 0;

	for (unsigned int i = 0; i < nr_connections; i++) {
		unsigned int count = 0;

		for (unsigned int j = i; j < nr_connections; j++)
			count += connections[j]->rights.uid == connections[i]->rights.uid;
		if (count > most) {
			most = count;
			victim = i;
		}
	}
	return victim;
}

/* It may be in the middle of a reply, and then only sees that end early. */
static void connection_evict(void)
{
	unsigned int victim = connection_to_evict();
	struct connection *connection = connections[victim];
	AUTO_FREE char *cause = format_text(
		"the daemon has %u clients, which is its limit, and closed this one, the oldest, for a new one.\nEnd the commands that hang, and try again.",
		nr_connections);
	AUTO_JSON *reply = json_pack("{ss ss}", "error", cause, "code", "evicted");
	AUTO_FREE char *line = wire_encode(reply);

	if (!connection->out)
		send(connection->fd, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL);
	connection_close(victim);
}

static void connection_add(int fd)
{
	struct connection *connection = NEW(struct connection);

	/*
	 * The socket's mode keeps others out of root's daemon. Any other serves only its own user.
	 */
	if (rights_of_peer(&connection->rights, fd) ||
	    (geteuid() != 0 && connection->rights.uid != geteuid())) {
		close(fd);
		free(connection);
		return;
	}
	if (nr_connections == MAX_CLIENTS)
		connection_evict();
	connection->fd = fd;
	connections[nr_connections++] = connection;
}

/* Takes over @reply. */
static void reply_queue(struct connection *connection, json_t *reply)
{
	connection->out = wire_encode(reply);
	connection->out_bytes = strlen(connection->out);
	connection->sent_bytes = 0;
	json_decref(reply);
}

static json_t *line_answer(const struct connection *connection, size_t length)
{
	json_error_t cause;
	AUTO_JSON *message = json_loadb(connection->in, length, JSON_REJECT_DUPLICATES, &cause);

	if (!json_is_object(message))
		return json_pack("{ss}", "error", "the request is not a JSON object.");
	return request_run(message, &connection->rights);
}

/* Answers the next whole line, if there is one. */
static void connection_answer(struct connection *connection)
{
	char *newline = connection->in ? memchr(connection->in, '\n', connection->in_bytes) : NULL;
	size_t length = newline ? (size_t)(newline - connection->in) : connection->in_bytes;

	if (length > MAX_REQUEST_BYTES) {
		reply_queue(
			connection,
			json_pack(
				"{ss}", "error",
				"the request is longer than the limit of 1 MiB.\nSend it in several parts."));
		connection->closing = true;
	} else if (newline) {
		reply_queue(connection, line_answer(connection, length));
		connection->in_bytes -= length + 1;
		memmove(connection->in, newline + 1, connection->in_bytes);
	}
}

/* Makes one step. Returns false when the connection is over. */
static bool connection_serve(struct connection *connection)
{
	ssize_t done;

	if (connection->out) {
		done = send(connection->fd, connection->out + connection->sent_bytes,
			    connection->out_bytes - connection->sent_bytes,
			    MSG_DONTWAIT | MSG_NOSIGNAL);
		connection->sent_bytes += done > 0 ? (size_t)done : 0;
	} else {
		connection->in = must(realloc(connection->in, connection->in_bytes + READ_BYTES));
		done = recv(connection->fd, connection->in + connection->in_bytes, READ_BYTES,
			    MSG_DONTWAIT);
		connection->in_bytes += done > 0 ? (size_t)done : 0;
	}
	if (done <= 0)
		return done < 0 && (errno == EAGAIN || errno == EINTR);
	if (connection->out && connection->sent_bytes < connection->out_bytes)
		return true;
	free(connection->out);
	connection->out = NULL;
	if (connection->closing)
		return false;
	connection_answer(connection);
	return true;
}

enum {
	POLL_SIGNAL,
	POLL_ARENAS,
	POLL_CHORES,
	POLL_KERNEL,
	POLL_LISTEN,
	POLL_CLIENTS
};

void server_run(const struct server_config *config)
{
	struct pollfd fds[POLL_CLIENTS + MAX_CLIENTS] = {
		[POLL_SIGNAL] = { .fd = config->signal_fd, .events = POLLIN },
		[POLL_ARENAS] = { .fd = arenas_poll_fd(), .events = POLLIN },
		[POLL_CHORES] = { .fd = chores_poll_fd(), .events = POLLIN },
		[POLL_LISTEN] = { .fd = config->listen_fd, .events = POLLIN },
	};

	/*
	 * A copy, so that the client sees the end of its connection only when the daemon has gone.
	 */
	if (config->client_fd >= 0)
		connection_add(dup(config->client_fd));
	while (config->listen_fd >= 0 || nr_connections) {
		int fd;

		for (unsigned int i = 0; i < nr_connections; i++)
			fds[POLL_CLIENTS + i] =
				(struct pollfd){ connections[i]->fd,
						 connections[i]->out ? POLLOUT : POLLIN, 0 };
		fds[POLL_KERNEL] = (struct pollfd){ kernel_watch_fd(), POLLIN, 0 };
		if (poll(fds, POLL_CLIENTS + nr_connections, chores_run()) < 0)
			continue;
		if (fds[POLL_SIGNAL].revents)
			break;
		if (fds[POLL_KERNEL].revents)
			kernel_watch_update();
		if (fds[POLL_ARENAS].revents)
			arenas_update();
		if (fds[POLL_ARENAS].revents && config->is_reachable && !config->is_reachable())
			break;
		for (unsigned int i = nr_connections; i--;) {
			if (fds[POLL_CLIENTS + i].revents && !connection_serve(connections[i]))
				connection_close(i);
		}
		fd = fds[POLL_LISTEN].revents ?
			     accept4(config->listen_fd, NULL, NULL, SOCK_CLOEXEC) :
			     -1;
		if (fd >= 0)
			connection_add(fd);
		else if (fds[POLL_LISTEN].revents && errno == EMFILE && nr_connections)
			connection_evict();
	}
	while (nr_connections)
		connection_close(nr_connections - 1);
}
