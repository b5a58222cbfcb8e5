/* SPDX-License-Identifier: MIT */
/* The settings of a channel, and their form in the control protocol. */
#ifndef WEFTD_EVENT_SETTINGS_H
#define WEFTD_EVENT_SETTINGS_H

#include "daemon/event/context.h"
#include "daemon/base/wire.h"

/* These defaults are the same as LTTng's. */
#define DEFAULT_CHANNEL "channel0"
#define DEFAULT_USER_BLOCK_BYTES (512 * KIB)
#define DEFAULT_KERNEL_BLOCK_BYTES MIB
#define DEFAULT_BLOCKS 4

/* Default buffers shrink to fit, down to blocks of this size. */
#define MIN_DEFAULT_BLOCK_BYTES (16 * KIB)

#define MAX_DRAIN_PRIORITY 99

/* Documentation/reference/protocol.md explains each setting. */
struct channel_settings {
	enum weft_ring_mode mode;
	uint64_t timeout_us;
	uint64_t block_bytes;
	uint64_t blocks;
	uint64_t read_timer_us;
	uint64_t switch_timer_us;
	uint64_t file_bytes;
	uint64_t file_count;
	uint64_t drain_priority;
	char drain_cpus[128];
	bool realtime;
	bool sized;
	bool per_pid;
	bool fast_clock;
	bool retain;
};

/* The names and types of the settings, in the form that struct verb uses. */
#define SETTINGS_MEMBERS                                                                             \
	"mode:s timeout_us:n block_bytes:n blocks:n read_timer_us:n switch_timer_us:n file_bytes:n " \
	"file_count:n sized:b per_pid:b fast_clock:b retain:b realtime:b drain_cpus:s drain_priority:n"

/*
 * Reads the settings from @message, which may be NULL, and takes the defaults for the rest. Returns
 * how many settings the message had, or -1.
 */
int settings_parse(struct channel_settings *settings, const json_t *message, enum domain domain,
		   struct error *error);
json_t *settings_json(const struct channel_settings *settings);

/* Returns the most memory that one buffer may take, unless the user gives the buffer a size. */
uint64_t settings_memory_share(void);

#endif
