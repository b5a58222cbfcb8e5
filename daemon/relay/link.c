// SPDX-License-Identifier: MIT
#include "daemon/relay/link.h"

#include <endian.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "daemon/ctf/trace.h"

#define PROTOCOL_MAJOR 2
#define PROTOCOL_MINOR 13
#define OLDEST_MINOR 11
#define REPLY_OK 10

#define GREETING_NS (4 * NS_PER_S)
#define FINISH_STILL_NS NS_PER_S
#define FINISH_POLL_US 2000
/*
 * The largest send buffer that a stock kernel grants. The kernel doubles this figure, and reports
 * the socket as writable when a third of the buffer is free.
 */
#define SEND_BUFFER_BYTES 212992
#define KEEPALIVE_S 10
#define KEEPALIVE_PROBES 3

enum command {
	ADD_STREAM = 1,
	CREATE_SESSION = 2,
	VERSION = 5,
	SEND_METADATA = 6,
	DATA_PENDING = 8,
	SEND_INDEX = 13,
	STREAMS_SENT = 16,
	RESET_METADATA = 17,
	CREATE_TRACE_CHUNK = 19,
};

/* Every number on the wire is big-endian, and the length of a name includes its NUL. */

struct control_header {
	uint64_t circuit;
	uint64_t size_bytes;
	uint32_t command;
	uint32_t version;
};

struct data_header {
	uint64_t circuit;
	uint64_t handle;
	uint64_t serial;
	uint32_t size_bytes;
	uint32_t padding_bytes;
};

struct create_session {
	uint32_t name_bytes;
	uint32_t host_bytes;
	uint32_t folder_bytes;
	uint32_t live_us;
	uint8_t snapshot;
	uint8_t name_has_date;
	uint8_t sender_uuid[CTF_UUID_BYTES];
	uint64_t session_id;
	uint64_t created;
	uint8_t has_chunk;
	uint64_t chunk_id;
} __attribute__((packed));

struct create_chunk {
	uint64_t chunk_id;
	uint64_t created;
	uint32_t name_bytes;
} __attribute__((packed));

struct add_stream {
	uint32_t name_bytes;
	uint32_t folder_bytes;
	uint64_t file_bytes;
	uint64_t file_count;
	uint64_t chunk_id;
};

struct send_metadata {
	uint64_t handle;
	uint32_t padding_bytes;
} __attribute__((packed));

struct send_index {
	uint64_t handle;
	uint64_t serial;
	uint64_t packet_bits; /* 0 in a beacon */
	uint64_t content_bits;
	uint64_t begin_ns;
	uint64_t end_ns;
	uint64_t events_discarded;
	uint64_t stream_id;
	uint64_t stream_instance_id;
	uint64_t sequence;
};

static const char not_a_relay[] = "it does not answer as lttng-relayd does";
static const char silent[] = "it does not answer";
static const char hung_up[] = "it closed the connection";

static pthread_mutex_t links_lock = PTHREAD_MUTEX_INITIALIZER; /* taken after a relay's lock */
static CDS_LIST_HEAD(links);
static bool ending;

void relay_link_fail(struct relay_link *link, const char *cause)
{
	if (!link->failed)
		fail(&link->error, "%s", cause);
	link->failed = true;
}

static bool socket_wait(int fd, short events, uint64_t deadline_ns)
{
	struct pollfd wanted = { fd, events, 0 };
	uint64_t now_ns;

	while ((now_ns = weft_now_ns()) < deadline_ns) {
		if (poll(&wanted, 1, (int)((deadline_ns - now_ns) / NS_PER_MS) + 1) > 0)
			return true;
	}
	return false;
}

/* Setting TCP_NODELAY again sends what MSG_MORE has kept back. */
static void socket_push(int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

/* Sends all of @bytes with @flags, or receives them if @flags is negative. */
static void transfer(struct relay_link *link, enum relay_port port, const void *bytes,
		     size_t size_bytes, int flags)
{
	uint64_t deadline_ns = weft_now_ns() + link->patience_ns;
	int fd = link->fds[port];
	char *at = (char *)bytes;

	while (size_bytes && !link->failed) {
		ssize_t done = flags < 0 ? recv(fd, at, size_bytes, 0) :
					   send(fd, at, size_bytes, flags | MSG_NOSIGNAL);

		if (done > 0) {
			at += done;
			size_bytes -= (size_t)done;
			if (port == RELAY_DATA)
				add_relaxed(&link->data_bytes, (uint32_t)done);
		} else if (!done || errno == EPIPE || errno == ECONNRESET) {
			relay_link_fail(link, hung_up);
		} else if (errno != EAGAIN) {
			relay_link_fail(link, strerror(errno));
		} else {
			/* The relay keeps its next replies back until the first is acknowledged. */
			setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &(int){ 1 }, sizeof(int));
			socket_push(fd);
			if (!socket_wait(fd, flags < 0 ? POLLIN : POLLOUT, deadline_ns))
				relay_link_fail(link, silent);
		}
	}
}

static void put(struct relay_link *link, const void *bytes, size_t size_bytes)
{
	transfer(link, RELAY_CONTROL, bytes, size_bytes, MSG_MORE);
}

static void get(struct relay_link *link, void *bytes, size_t size_bytes)
{
	transfer(link, RELAY_CONTROL, bytes, size_bytes, -1);
}

/* Sends a command's header and fixed part. The caller then sends @more_bytes itself. */
static void command_put(struct relay_link *link, enum command command, const void *fixed,
			size_t fixed_bytes, size_t more_bytes)
{
	struct control_header header = { .size_bytes = htobe64(fixed_bytes + more_bytes),
					 .command = htobe32(command) };

	put(link, &header, sizeof(header));
	put(link, fixed, fixed_bytes);
}

static uint32_t number_get(struct relay_link *link)
{
	uint32_t number = 0;

	get(link, &number, sizeof(number));
	return be32toh(number);
}

static void replies_check(struct relay_link *link)
{
	for (; link->nr_unread; link->nr_unread--) {
		if (number_get(link) != REPLY_OK)
			relay_link_fail(link, "it refused to store the trace; its log says why");
	}
}

/* Reads the reply to a command that creates something, and returns the new handle. */
static uint64_t handle_get(struct relay_link *link)
{
	uint64_t handle = 0;

	replies_check(link);
	get(link, &handle, sizeof(handle));
	link->nr_unread++;
	replies_check(link);
	return be64toh(handle);
}

/* Returns the socket, or a negative errno. */
static int port_connect(const struct addrinfo *address, uint16_t port)
{
	static const int options[][3] = {
		{ IPPROTO_TCP, TCP_NODELAY, 1 },
		{ SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES },
		/* Keep-alives let the kernel watch an idle link, so the sender need not wake. */
		{ SOL_SOCKET, SO_KEEPALIVE, 1 },
		{ IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_S },
		{ IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_S },
		{ IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES },
	};
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int err = ETIMEDOUT;

	if (fd < 0)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
	/* IPv4 and IPv6 addresses have their port at the same offset. */
	((struct sockaddr_in *)(void *)address->ai_addr)->sin_port = htons(port);
	if (connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS)
		err = errno;
	else if (socket_wait(fd, POLLOUT, weft_now_ns() + GREETING_NS))
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){ sizeof(err) });
	if (!err)
		return fd;
	close(fd);
	return -err;
}

static void sockets_connect(struct relay_link *link, const struct relay_url *url)
{
	struct addrinfo hints = { .ai_family = url->ipv6 ? AF_INET6 : AF_UNSPEC,
				  .ai_socktype = SOCK_STREAM };
	struct addrinfo *addresses;
	int err = getaddrinfo(url->host, NULL, &hints, &addresses), port = 0;

	if (err) {
		relay_link_fail(link, gai_strerror(err));
		return;
	}
	for (struct addrinfo *at = addresses; at && port < NR_RELAY_PORTS; at = at->ai_next) {
		relay_link_close(link);
		for (port = 0; port < NR_RELAY_PORTS; port++) {
			err = link->fds[port] = port_connect(at, url->ports[port]);
			if (err < 0)
				break;
		}
	}
	freeaddrinfo(addresses);
	if (port < NR_RELAY_PORTS)
		link->failed = fail(&link->error, "port %u: %s", url->ports[port], strerror(-err));
}

static void versions_exchange(struct relay_link *link)
{
	uint32_t version[] = { htobe32(PROTOCOL_MAJOR), htobe32(PROTOCOL_MINOR) };

	command_put(link, VERSION, version, sizeof(version), 0);
	if (number_get(link) != PROTOCOL_MAJOR)
		relay_link_fail(link, not_a_relay);
	if (number_get(link) < OLDEST_MINOR)
		relay_link_fail(link, "it is older than LTTng 2.11");
}

static void session_make(struct relay_link *link, const struct relay_session *session)
{
	struct create_chunk chunk = { .created = htobe64((uint64_t)time(NULL)) };
	struct create_session create = { .live_us = htobe32(session->live_us),
					 .created = chunk.created };
	size_t name_bytes = strlen(session->name) + 1, folder_bytes = strlen(session->folder) + 1;
	struct utsname system;
	size_t host_bytes;

	uname(&system);
	host_bytes = strlen(system.nodename) + 1;
	create.name_bytes = htobe32((uint32_t)name_bytes);
	create.host_bytes = htobe32((uint32_t)host_bytes);
	create.folder_bytes = htobe32((uint32_t)folder_bytes);
	/*
	 * The relay may not yet know that our last connection is dead, so each connection has a new
	 * sender UUID.
	 */
	uuid_generate(create.sender_uuid);
	command_put(link, CREATE_SESSION, &create, sizeof(create),
		    name_bytes + host_bytes + folder_bytes);
	put(link, session->name, name_bytes);
	put(link, system.nodename, host_bytes);
	put(link, session->folder, folder_bytes);
	handle_get(link);
	folder_bytes = number_get(link);
	if (folder_bytes >= sizeof(link->folder))
		relay_link_fail(link, not_a_relay);
	else
		get(link, link->folder, folder_bytes);

	/* Every stream belongs to a chunk. The first chunk is the session's folder itself. */
	command_put(link, CREATE_TRACE_CHUNK, &chunk, sizeof(chunk), 0);
	link->nr_unread++;
	replies_check(link);
}

void relay_link_open(struct relay_link *link, const struct relay_session *session)
{
	*link = (struct relay_link){ .fds = { -1, -1 }, .patience_ns = GREETING_NS };
	CDS_INIT_LIST_HEAD(&link->node);
	sockets_connect(link, &session->url);
	versions_exchange(link);
	session_make(link, session);
	link->patience_ns = RELAY_SILENCE_NS;
	if (link->failed)
		return;
	pthread_mutex_lock(&links_lock);
	cds_list_add(&link->node, &links);
	pthread_mutex_unlock(&links_lock);
}

void relay_link_close(struct relay_link *link)
{
	pthread_mutex_lock(&links_lock);
	cds_list_del_init(&link->node);
	pthread_mutex_unlock(&links_lock);
	for (int port = 0; port < NR_RELAY_PORTS; port++) {
		close_at(&link->fds[port]);
		link->fds[port] = -1;
	}
}

bool relay_links_are_ending(void)
{
	return READ_ONCE(ending);
}

/* Sets @moved to a number that changes as data reaches any relay. Returns false with no link. */
static bool links_measure(uint32_t *moved)
{
	const struct relay_link *link;
	bool any = false;

	*moved = 0;
	pthread_mutex_lock(&links_lock);
	cds_list_for_each_entry(link, &links, node) {
		int unacknowledged = 0;

		ioctl(link->fds[RELAY_DATA], SIOCOUTQ, &unacknowledged);
		*moved += READ_ONCE(link->data_bytes) - (uint32_t)unacknowledged;
		any = true;
	}
	pthread_mutex_unlock(&links_lock);
	return any;
}

void relay_links_finish(void)
{
	uint64_t began_ns = weft_now_ns(), moved_ns = began_ns;
	uint32_t moved, before = 0;

	WRITE_ONCE(ending, true);
	while (links_measure(&moved)) {
		uint64_t now_ns = weft_now_ns();

		if (moved != before)
			moved_ns = now_ns;
		if (now_ns - moved_ns > FINISH_STILL_NS || now_ns - began_ns > RELAY_SILENCE_NS)
			return;
		before = moved;
		usleep(FINISH_POLL_US);
	}
}

uint64_t relay_link_add_stream(struct relay_link *link, const char *folder, const char *name,
			       uint64_t file_bytes, uint64_t file_count)
{
	size_t name_bytes = strlen(name) + 1, folder_bytes = strlen(folder) + 1;
	struct add_stream add = { htobe32((uint32_t)name_bytes), htobe32((uint32_t)folder_bytes),
				  htobe64(file_bytes), htobe64(file_count), 0 };

	command_put(link, ADD_STREAM, &add, sizeof(add), name_bytes + folder_bytes);
	put(link, name, name_bytes);
	put(link, folder, folder_bytes);
	return handle_get(link);
}

void relay_link_append_metadata(struct relay_link *link, uint64_t handle, const char *text,
				size_t size_bytes)
{
	struct send_metadata header = { htobe64(handle), 0 };

	command_put(link, SEND_METADATA, &header, sizeof(header), size_bytes);
	put(link, text, size_bytes);
}

void relay_link_empty_metadata(struct relay_link *link, uint64_t handle, uint64_t version)
{
	uint64_t reset[] = { htobe64(handle), htobe64(version) };

	command_put(link, RESET_METADATA, reset, sizeof(reset), 0);
	link->nr_unread++;
}

void relay_link_publish(struct relay_link *link)
{
	command_put(link, STREAMS_SENT, NULL, 0, 0);
	link->nr_unread++;
	replies_check(link);
}

static void index_put(struct relay_link *link, uint64_t handle, uint64_t serial,
		      const struct ctf_packet *packet)
{
	struct send_index index = {
		htobe64(handle),
		htobe64(serial),
		htobe64(packet->packet_bits),
		htobe64(packet->content_bits),
		htobe64(packet->begin_ns),
		htobe64(packet->end_ns),
		htobe64(packet->events_discarded),
		htobe64(packet->stream_id),
		htobe64(packet->stream_instance_id),
		/*
		 * Readers recognize a duplicate packet by equal index entries, and one of the two
		 * entries may have been rebuilt.
		 */
		CTF_INDEX_NO_SEQUENCE,
	};

	command_put(link, SEND_INDEX, &index, sizeof(index), 0);
	link->nr_unread++;
}

void relay_link_send_packet(struct relay_link *link, uint64_t handle, uint64_t serial,
			    const struct ctf_packet *packet)
{
	uint32_t size_bytes = (uint32_t)(packet->packet_bits / 8);
	struct data_header header = { 0, htobe64(handle), htobe64(serial), htobe32(size_bytes), 0 };
	struct pollfd room = { link->fds[RELAY_DATA], POLLOUT, 0 };

	/* Wait for room first, so that the kernel takes the packet whole even if we are killed. */
	if (poll(&room, 1, 0) <= 0) {
		replies_check(link);
		if (!link->failed &&
		    !socket_wait(room.fd, POLLOUT, weft_now_ns() + link->patience_ns))
			relay_link_fail(link, silent);
	}
	/*
	 * Send the index entry first, so that the relay can write the entry as soon as it has the
	 * packet.
	 */
	index_put(link, handle, serial, packet);
	socket_push(link->fds[RELAY_CONTROL]);
	transfer(link, RELAY_DATA, &header, sizeof(header), MSG_MORE);
	transfer(link, RELAY_DATA, packet, size_bytes, 0);
}

void relay_link_send_beacon(struct relay_link *link, uint64_t handle, uint32_t class_id,
			    uint64_t until_ns)
{
	index_put(link, handle, 0,
		  &(struct ctf_packet){ .stream_id = class_id, .end_ns = until_ns });
}

void relay_link_ask_stored(struct relay_link *link, uint64_t handle, uint64_t serial)
{
	uint64_t question[] = { htobe64(handle), htobe64(serial) };

	command_put(link, DATA_PENDING, question, sizeof(question), 0);
}

bool relay_link_is_stored(struct relay_link *link)
{
	uint32_t pending;

	replies_check(link);
	pending = number_get(link);
	if (pending > 1)
		relay_link_fail(link, "it has dropped the session; its log says why");
	return !pending && !link->failed;
}

void relay_link_idle(struct relay_link *link, int wake_fd, int timeout_ms)
{
	struct pollfd fds[] = { { link->fds[RELAY_CONTROL], POLLIN, 0 },
				{ link->fds[RELAY_DATA], POLLIN, 0 },
				{ wake_fd, POLLIN, 0 } };

	replies_check(link);
	if (link->failed || poll(fds, ARRAY_SIZE(fds), timeout_ms) <= 0)
		return;
	/* A relay sends nothing unasked, so the connection has ended. A read tells how. */
	for (enum relay_port port = 0; port < NR_RELAY_PORTS; port++) {
		if (!fds[port].revents)
			continue;
		transfer(link, port, &(char){ 0 }, 1, -1);
		relay_link_fail(link, not_a_relay);
	}
}
