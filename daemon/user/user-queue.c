// SPDX-License-Identifier: MIT
#include "daemon/user/user-queue.h"

#include <poll.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <urcu/list.h>

#include "daemon/base/socket.h"
#include "daemon/base/util.h"
#include "lib/shared/sys.h"

/* A program sends its request as it connects, and waits no longer than this for the answer. */
#define PATIENCE_NS NS_PER_S

/* All threads of a large program may ask at once. */
#define MAX_PER_USER 4096

/* How soon a user's thread that waits for silent connections notices a new one. */
#define RECHECK_MS 2

struct connection {
	struct cds_list_head link;
	int fd;
	uint64_t deadline_ns;
};

struct user_queue {
	struct cds_list_head link;
	uid_t uid;
	void (*serve)(int fd);
	struct cds_list_head connections; /* oldest first; only the user's thread removes one */
	unsigned int count;
};

/* It guards all queues, and is never held while a connection is read or closed. */
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static CDS_LIST_HEAD(queues);
static unsigned int nr_queued;

static void connection_end(struct user_queue *queue, struct connection *connection)
{
	close(connection->fd);
	pthread_mutex_lock(&queues_lock);
	cds_list_del(&connection->link);
	queue->count--;
	nr_queued--;
	pthread_mutex_unlock(&queues_lock);
	free(connection);
}

/* Serves the connections that are readable. Returns false, and frees the queue, if it is empty. */
static bool queue_pass(struct user_queue *queue)
{
	AUTO_FREE struct connection **connections = NULL;
	AUTO_FREE struct pollfd *fds = NULL;
	struct connection *connection;
	unsigned int count = 0;
	uint64_t now_ns;

	pthread_mutex_lock(&queues_lock);
	connections = must(calloc(queue->count + 1, sizeof(void *)));
	fds = must(calloc(queue->count + 1, sizeof(*fds)));
	cds_list_for_each_entry(connection, &queue->connections, link) {
		connections[count] = connection;
		fds[count++] = (struct pollfd){ .fd = connection->fd, .events = POLLIN };
	}
	if (!count) {
		cds_list_del(&queue->link);
		free(queue);
	}
	pthread_mutex_unlock(&queues_lock);
	if (!count)
		return false;

	now_ns = weft_now_ns();
	poll(fds, count, RECHECK_MS);
	for (unsigned int i = 0; i < count; i++) {
		if (fds[i].revents)
			queue->serve(fds[i].fd);
		if (fds[i].revents || now_ns > connections[i]->deadline_ns)
			connection_end(queue, connections[i]);
	}
	return true;
}

static void *queue_run(void *queue)
{
	pthread_setname_np(pthread_self(), "weftd-counters");
	while (queue_pass(queue))
		;
	return NULL;
}

/* Returns NULL if the user has no queue, and no thread can be started for one. */
static struct user_queue *queue_get(uid_t uid, void (*serve)(int fd))
{
	struct user_queue *queue;
	pthread_t thread;

	cds_list_for_each_entry(queue, &queues, link) {
		if (queue->uid == uid)
			return queue;
	}
	queue = NEW(struct user_queue);
	queue->uid = uid;
	queue->serve = serve;
	CDS_INIT_LIST_HEAD(&queue->connections);
	if (pthread_create(&thread, NULL, queue_run, queue)) {
		free(queue);
		return NULL;
	}
	pthread_detach(thread);
	cds_list_add(&queue->link, &queues);
	return queue;
}

/*
 * All queues together take at most half of the daemon's descriptors. A user gets no more than half
 * of what the others have left of that, so there is always room for one more user.
 */
static bool queue_has_room(const struct user_queue *queue)
{
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	return queue->count < MAX_PER_USER && (rlim_t)nr_queued + queue->count < files.rlim_cur / 2;
}

void user_queue_add(int fd, void (*serve)(int fd))
{
	socklen_t size_bytes = sizeof(struct ucred);
	struct connection *connection = NULL;
	struct user_queue *queue = NULL;
	struct ucred peer;

	pthread_mutex_lock(&queues_lock);
	if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size_bytes))
		queue = queue_get(peer.uid, serve);
	if (queue && queue_has_room(queue)) {
		connection = NEW(struct connection);
		connection->fd = fd;
		connection->deadline_ns = weft_now_ns() + PATIENCE_NS;
		cds_list_add_tail(&connection->link, &queue->connections);
		queue->count++;
		nr_queued++;
	}
	pthread_mutex_unlock(&queues_lock);
	if (!connection)
		socket_close_promptly(fd);
}
