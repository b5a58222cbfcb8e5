// SPDX-License-Identifier: MIT
#include "daemon/user/counter-broker.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "daemon/arena/arenas.h"
#include "daemon/base/control-lock.h"
#include "daemon/base/socket.h"
#include "daemon/user/counter-task.h"
#include "daemon/user/user-queue.h"

struct offer {
	struct cds_list_head link;
	const void *key;
	struct weft_counter_set set;
};

static CDS_LIST_HEAD(offers);
static pthread_mutex_t offers_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	struct sockaddr_un address;
	int listen_fd;
} broker = { .address.sun_family = AF_UNIX };

static bool is_offered(const struct weft_counter *counter)
{
	const struct offer *offer;
	bool found = false;

	pthread_mutex_lock(&offers_lock);
	cds_list_for_each_entry(offer, &offers, link) {
		for (unsigned int i = 0; i < offer->set.nr_counters; i++)
			found |= !memcmp(&offer->set.counters[i], counter, sizeof(*counter));
	}
	pthread_mutex_unlock(&offers_lock);
	return found && counter->source == WEFT_COUNTER_PERF;
}

static void descriptor_send(int socket_fd, int fd)
{
	union {
		struct cmsghdr head;
		char bytes[CMSG_SPACE(sizeof(fd))];
	} control = { .bytes = "" };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	control.head.cmsg_len = CMSG_LEN(sizeof(fd));
	control.head.cmsg_level = SOL_SOCKET;
	control.head.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&control.head), &fd, sizeof(fd));
	sendmsg(socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void request_serve(int socket_fd)
{
	socklen_t size_bytes = sizeof(struct ucred);
	struct weft_counter_request request;
	AUTO_CLOSE int fd = -1;
	struct ucred peer;

	MAY_WAIT;
	if (recv(socket_fd, &request, sizeof(request), MSG_DONTWAIT | MSG_TRUNC) !=
		    sizeof(request) ||
	    !is_offered(&request.counter) ||
	    getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size_bytes))
		return;
	fd = task_counter_open(&peer, request.tid, &request.counter);
	if (fd >= 0)
		descriptor_send(socket_fd, fd);
}

static void *broker_run(void *arg)
{
	struct pollfd listening = { .fd = (int)(intptr_t)arg, .events = POLLIN };

	pthread_setname_np(pthread_self(), "weftd-broker");
	thread_set_shared(true);
	while (!(listening.revents & POLLHUP)) {
		int fd = poll(&listening, 1, -1) < 0 ?
				 -1 :
				 accept4(listening.fd, NULL, NULL, SOCK_CLOEXEC);

		if (fd >= 0)
			user_queue_add(fd, request_serve);
		/* With no descriptor left, the socket stays readable. */
		else if (errno == EMFILE || errno == ENFILE)
			usleep(10000);
	}
	socket_close_promptly(listening.fd);
	return NULL;
}

/*
 * The mode is set through a descriptor. A umask would also hold for the files that other threads
 * make meanwhile, and the name may have become a link. This needs /proc, as the whole broker does.
 */
static void socket_open_to_all(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	AUTO_FREE char *same = format_text("/proc/self/fd/%d", fd);
	struct stat st;

	if (!fstat(fd, &st) && S_ISSOCK(st.st_mode) && st.st_nlink == 1)
		chmod(same, 0666);
}

static int broker_start(struct error *error)
{
	char *path = broker.address.sun_path;
	pthread_t thread = 0;
	int err;

	if (snprintf(path, sizeof(broker.address.sun_path), "%s/" WEFT_COUNTER_SOCKET,
		     arenas_folder()) >= (int)sizeof(broker.address.sun_path))
		return fail(error,
			    "the path %s is too long for a socket.\nChoose a shorter WEFT_RUNDIR.",
			    arenas_folder());
	broker.listen_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	remove(path);
	if (broker.listen_fd < 0 ||
	    bind(broker.listen_fd, (struct sockaddr *)&broker.address, sizeof(broker.address)) ||
	    listen(broker.listen_fd, SOMAXCONN))
		err = errno;
	else
		err = pthread_create(&thread, NULL, broker_run, (void *)(intptr_t)broker.listen_fd);
	if (!err) {
		pthread_detach(thread);
		socket_open_to_all(path);
		return 0;
	}
	close_at(&broker.listen_fd);
	broker.listen_fd = -1;
	unlink(path);
	return fail(error, "cannot listen on %s: %s.", path, strerror(err));
}

/* The broker's thread sees the shutdown, and closes the socket. Nothing waits for that. */
static void broker_stop(void)
{
	unlink(broker.address.sun_path);
	shutdown(broker.listen_fd, SHUT_RDWR);
}

bool broker_is_whole(void)
{
	return cds_list_empty(&offers) || !access(broker.address.sun_path, F_OK);
}

int broker_restore(struct error *error)
{
	if (broker_is_whole())
		return 0;
	broker_stop();
	return broker_start(error);
}

int broker_offer(const void *key, const struct weft_counter_set *set, struct error *error)
{
	struct offer *offer;

	if (cds_list_empty(&offers) && broker_start(error))
		return -1;
	offer = NEW(struct offer);
	offer->key = key;
	offer->set = *set;
	pthread_mutex_lock(&offers_lock);
	cds_list_add(&offer->link, &offers);
	pthread_mutex_unlock(&offers_lock);
	return 0;
}

void broker_withdraw(const void *key)
{
	bool had_offers = !cds_list_empty(&offers);
	struct offer *offer, *next;

	pthread_mutex_lock(&offers_lock);
	cds_list_for_each_entry_safe(offer, next, &offers, link) {
		if (offer->key != key)
			continue;
		cds_list_del(&offer->link);
		free(offer);
	}
	pthread_mutex_unlock(&offers_lock);
	if (had_offers && cds_list_empty(&offers))
		broker_stop();
}
