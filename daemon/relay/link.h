/* SPDX-License-Identifier: MIT */
/*
 * One connection to lttng-relayd, in the protocol of LTTng 2.11 and later. The first failure stays
 * in the link, and every later call does nothing, so a caller need only look once in a while.
 */
#ifndef WEFTD_RELAY_LINK_H
#define WEFTD_RELAY_LINK_H

#include <urcu/list.h>

#include "daemon/ctf/ctf.h"
#include "daemon/base/relay-url.h"

/*
 * How long a relay may keep silent before its connection is given up. A connection that outlasts a
 * fault costs nothing; a new one costs live readers their place, and may leave half a packet
 * behind.
 */
#define RELAY_SILENCE_NS (30 * NS_PER_S)

struct relay_link {
	struct cds_list_head node; /* among the links that have a session */
	int fds[NR_RELAY_PORTS];
	uint64_t patience_ns; /* for one message */
	unsigned int nr_unread; /* replies, each of which should say that all is well */
	bool failed;
	struct error error;
	char folder[1024]; /* the session's, within the relay's output */
};

struct relay_session {
	struct relay_url url;
	char *name;
	char *folder; /* below the relay's folder for this host */
	uint32_t live_us;
};

/* Connects, and makes the session. The link must be closed even if that fails. */
void relay_link_open(struct relay_link *link, const struct relay_session *session);
void relay_link_close(struct relay_link *link);
void relay_link_fail(struct relay_link *link, const char *cause);

/*
 * The daemon's last act. A relay drops a session when its control connection is reset, even in the
 * middle of a packet, so this lets the data that the kernel has taken arrive first.
 */
void relay_links_finish(void);

/* Makes the file @folder/@name, emptying any that is there, and returns the stream's handle. */
uint64_t relay_link_add_stream(struct relay_link *link, const char *folder, const char *name,
			       uint64_t file_bytes, uint64_t file_count);
void relay_link_append_metadata(struct relay_link *link, uint64_t handle, const char *text,
				size_t size_bytes);
void relay_link_empty_metadata(struct relay_link *link, uint64_t handle, uint64_t version);

/* Shows new streams to live readers. When it returns, the relay has stored the metadata. */
void relay_link_publish(struct relay_link *link);

/* @serial counts the stream's packets on this link, from 0. */
void relay_link_send_packet(struct relay_link *link, uint64_t handle, uint64_t serial,
			    const struct ctf_packet *packet);

/* Tells live readers that the stream has no further event before @until_ns. */
void relay_link_send_beacon(struct relay_link *link, uint64_t handle, uint32_t class_id,
			    uint64_t until_ns);

/* Whether a packet is in the relay's file. Ask several times, and then take as many answers. */
void relay_link_ask_stored(struct relay_link *link, uint64_t handle, uint64_t serial);
bool relay_link_is_stored(struct relay_link *link);

/* Sleeps until @wake_fd can be read, the relay hangs up, or @timeout_ms, if not -1, have passed. */
void relay_link_idle(struct relay_link *link, int wake_fd, int timeout_ms);

#endif
