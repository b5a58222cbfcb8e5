/* SPDX-License-Identifier: MIT */
/*
 * One connection to lttng-relayd, in the protocol of LTTng 2.11 and later. The link remembers its
 * first failure, and every later call does nothing, so a caller need not check after each call.
 */
#ifndef WEFTD_RELAY_LINK_H
#define WEFTD_RELAY_LINK_H

#include <urcu/list.h>

#include "daemon/ctf/ctf.h"
#include "daemon/base/relay-url.h"

/*
 * How long a relay may stay silent before the daemon gives up the connection. Waiting out a fault
 * costs nothing. A new connection costs live readers their place, and may leave half a packet
 * behind.
 */
#define RELAY_SILENCE_NS (30 * NS_PER_S)

#define RELAY_FOLDER_BYTES 1024

struct relay_link {
	struct cds_list_head node; /* among the links that have a session */
	int fds[NR_RELAY_PORTS];
	uint64_t patience_ns; /* the longest wait for one message */
	unsigned int nr_unread; /* replies still to be read, each of which should report success */
	uint32_t data_bytes; /* that the kernel has taken, modulo 2^32; updated atomically */
	bool failed;
	struct error error;
	char folder[RELAY_FOLDER_BYTES]; /* the session's folder, within the relay's output */
};

struct relay_session {
	struct relay_url url;
	char *name;
	char *folder; /* below the relay's folder for this host */
	uint32_t live_us;
};

/* Connects, and creates the session. The caller must close the link even after a failure. */
void relay_link_open(struct relay_link *link, const struct relay_session *session);
void relay_link_close(struct relay_link *link);
void relay_link_fail(struct relay_link *link, const char *cause);

/*
 * The daemon calls this last. It waits until each sender has closed its link, as long as data
 * moves. Exiting may reset a control connection, and the relay then drops the session, even in the
 * middle of a packet.
 */
void relay_links_finish(void);

/* Whether the daemon is waiting in relay_links_finish(). */
bool relay_links_are_ending(void);

/* Creates or empties the file @folder/@name on the relay, and returns the stream's handle. */
uint64_t relay_link_add_stream(struct relay_link *link, const char *folder, const char *name,
			       uint64_t file_bytes, uint64_t file_count);
void relay_link_append_metadata(struct relay_link *link, uint64_t handle, const char *text,
				size_t size_bytes);
void relay_link_empty_metadata(struct relay_link *link, uint64_t handle, uint64_t version);

/* Shows new streams to live readers. On return, the relay has stored the metadata. */
void relay_link_publish(struct relay_link *link);

/* @serial counts the stream's packets on this link, from 0. */
void relay_link_send_packet(struct relay_link *link, uint64_t handle, uint64_t serial,
			    const struct ctf_packet *packet);

/* Tells live readers that the stream has no further event before @until_ns. */
void relay_link_send_beacon(struct relay_link *link, uint64_t handle, uint32_t class_id,
			    uint64_t until_ns);

/*
 * The first function asks whether a packet is in the relay's file, and the second reads one answer.
 * A caller may ask several times, and then read as many answers.
 */
void relay_link_ask_stored(struct relay_link *link, uint64_t handle, uint64_t serial);
bool relay_link_is_stored(struct relay_link *link);

/* Sleeps until @wake_fd can be read, the relay hangs up, or @timeout_ms, if not -1, have passed. */
void relay_link_idle(struct relay_link *link, int wake_fd, int timeout_ms);

#endif
