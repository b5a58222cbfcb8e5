// SPDX-License-Identifier: MIT
#include "daemon/drain/region.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "daemon/base/cpus.h"

/* A killed daemon may release its pid file before it has closed the device. */
#define HOLD_TRIES 200
#define HOLD_PAUSE_US 10000

/* No other note may take the room that the session's own needs to tell of a gap. */
#define SESSION_NOTE_BYTES (16 * KIB)

/* One user's retained events take at most this part of the region, which others need too. */
#define RETAINED_NOTE_DIVISOR 16

/* Rings leave this much for notes. Default ones also leave one part in so many of the region. */
#define NOTES_BYTES (64 * KIB)
#define NOTES_DIVISOR 32

/* A user's smallest buffers, with their catalogs. Defaults leave room for two, if they can. */
#define LEAST_USER_BYTES ((int64_t)(176 * KIB))

/* A ring that is full loses a block at a time, and no event is larger than a block. */
#define DEFAULT_RING_BLOCKS 8

/* Retained events only pass through their rings, on the way to a note. */
#define MAX_RETAINED_RING_BYTES MIB
#define RETAINED_DIVISOR 64

static int region_fd = -1;

int region_fail(const char *code, struct error *error)
{
	return fail_as(error, code, "persistence is refused (%s).", code);
}

int region_hold(uint64_t *recording, struct error *error)
{
	int fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC), tries = *recording ? HOLD_TRIES : 0;
	const char *code;

	while (fd >= 0 && !geteuid()) {
		if (!ioctl(fd, WEFT_IOC_REGION_HOLD, recording)) {
			region_fd = fd;
			return 0;
		}
		if (errno != EBUSY || !tries--)
			break;
		usleep(HOLD_PAUSE_US);
	}
	code = geteuid()			  ? "not-root" :
	       fd < 0				  ? "no-module" :
	       errno == ENODEV			  ? "no-region" :
	       errno == EBUSY			  ? "region-busy" :
	       errno == EEXIST || errno == ENOENT ? "region-left" :
						    "no-module";
	close(fd);
	return region_fail(code, error);
}

void region_leave(void)
{
	ioctl(region_fd, WEFT_IOC_REGION_LEAVE);
}

void region_release(uint64_t discarded)
{
	region_leave();
	if (discarded)
		ioctl(region_fd, WEFT_IOC_REGION_DISCARD, &discarded);
	close_at(&region_fd);
}

struct weft_region_status region_status(void)
{
	struct weft_region_status status = { 0 };

	ioctl(region_fd, WEFT_IOC_REGION_STATUS, &status);
	return status;
}

/*
 * Rings are powers of two, so with these shares the kernel has about half of the region.
 */
void region_fit(struct weft_channel *layout, const struct channel_config *config,
		unsigned int nr_rings)
{
	struct weft_region_status status = region_status();
	int64_t share_bytes =
		(int64_t)(status.free_bytes - status.size_bytes / NOTES_DIVISOR - NOTES_BYTES);
	/* A user channel's settings stay as they are, and they size the memory for its packets. */
	uint64_t most_block_bytes = config->settings.block_bytes;
	uint32_t ring_bytes = WEFT_MAX_RING_BYTES;

	if (config->domain == DOMAIN_KERNEL) {
		share_bytes -= MAX(share_bytes / 5, 2 * LEAST_USER_BYTES);
		most_block_bytes = DEFAULT_KERNEL_BLOCK_BYTES;
	} else if (config->settings.retain) {
		share_bytes = MIN(share_bytes / 4, (int64_t)(status.size_bytes / RETAINED_DIVISOR));
		ring_bytes = MAX_RETAINED_RING_BYTES;
	} else {
		share_bytes = (share_bytes - 2 * LEAST_USER_BYTES) * 3 / 4;
	}
	while (ring_bytes > 2 * WEFT_MIN_BLOCK_BYTES &&
	       (int64_t)ring_bytes * nr_rings > share_bytes)
		ring_bytes /= 2;
	layout->ring_bytes = ring_bytes;
	layout->block_bytes = (uint32_t)MIN(
		MAX(ring_bytes / DEFAULT_RING_BLOCKS, WEFT_MIN_BLOCK_BYTES), most_block_bytes);
}

bool region_has_room(uint64_t size_bytes)
{
	return size_bytes + NOTES_BYTES <= region_status().free_bytes;
}

int region_refuse(const char *channel, uint32_t ring_bytes, struct error *error)
{
	return fail_as(
		error, "region-full",
		"channel \"%s\" needs over %u CPUs x %s, and the persistent region has %s free.",
		channel, cpus_possible(), SIZE_TEXT(ring_bytes),
		SIZE_TEXT(region_status().free_bytes));
}

void region_note(struct notes *notes, enum note_topic topic, uint64_t seed, const void *bytes,
		 size_t size_bytes)
{
	static const char names[][12] = { "the session", "lives", "event types", "threads",
					  "binaries" };
	struct weft_note_request request = { seed, (uintptr_t)bytes, (uint32_t)size_bytes, topic };
	struct weft_region_status status = region_status();
	bool fits =
		(topic == NOTE_SESSION || size_bytes + SESSION_NOTE_BYTES <= status.free_bytes) &&
		(topic != NOTE_RETAINED ||
		 size_bytes <= status.size_bytes / RETAINED_NOTE_DIVISOR) &&
		!ioctl(region_fd, WEFT_IOC_REGION_NOTE, &request);
	/* The seed tells one user's note from another's. */
	AUTO_FREE char *subject = format_text("the note of %s (%04x)", names[topic - NOTE_SESSION],
					      (unsigned int)seed & 0xffff);

	if (fits)
		gaps_end(notes, GAP_REGION_FULL, clock_now_ns(), subject);
	else
		gap_note(notes,
			 &(struct gap){ .cause = GAP_REGION_FULL,
					.domain = topic == NOTE_KERNEL_EVENTS ||
								  topic == NOTE_KERNEL_STATE ?
							  DOMAIN_KERNEL :
							  DOMAIN_USER,
					.uid = GAP_ANY_USER,
					.begin_ns = clock_now_ns(),
					.end_ns = GAP_OPEN },
			 "%s", subject);
}
