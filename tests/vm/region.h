/* SPDX-License-Identifier: MIT */
/* What the tests of the persistent region share. */
#ifndef WEFT_TESTS_VM_REGION_H
#define WEFT_TESTS_VM_REGION_H

#include "cases.h"
#include "uapi/region.h"

#define RING_BYTES 0x10000U
#define SPARE_BYTES 0x2000U
#define CATALOG_BYTES 0x4000U
#define NR_RINGS 3 /* the last is a spare */
#define CONTROL_OFFSET (3 * WEFT_GRANULE)
#define DATA_OFFSET (32ULL << 20)
#define CATALOG_AT (2 * RING_BYTES + SPARE_BYTES)
#define DATA_BYTES (CATALOG_AT + CATALOG_BYTES)
#define SLOT (WEFT_NR_SLOTS - 1)

/* A user channel, as its program sees it. */
struct channel {
	int arena_fd;
	uint64_t seed;
	uint8_t *anchor;
	struct weft_ring_control *controls;
	uint8_t *data;
};

static inline struct weft_region_status region_status(void)
{
	struct weft_region_status status;
	int fd = open_device();

	CHECK(!ioctl(fd, WEFT_IOC_REGION_STATUS, &status));
	close(fd);
	return status;
}

/* For a call that works in any role. */
static inline int region_call(unsigned int command, uint64_t word)
{
	int fd = open_device(), result = ioctl(fd, command, &word), error = errno;

	close(fd);
	errno = error;
	return result;
}

static inline int hold(uint64_t *id)
{
	int fd = open_device();

	CHECK(!ioctl(fd, WEFT_IOC_REGION_HOLD, id));
	return fd;
}

/* Begins a recording in an empty region, whatever an earlier case has left. */
static inline int begin_recording(void)
{
	uint64_t id = region_status().recording;

	if (id) {
		int fd = hold(&id);

		CHECK(!ioctl(fd, WEFT_IOC_REGION_LEAVE));
		close(fd);
	}
	CHECK(!region_call(WEFT_IOC_REGION_DISCARD, 0));
	id = 0;
	return hold(&id);
}

static inline const uint8_t *map_region(void)
{
	int fd = open_device();

	CHECK(!ioctl(fd, WEFT_IOC_REGION_READ));
	return map(fd, 0, (size_t)region_status().size_bytes, PROT_READ);
}

static inline int open_arena_of(uid_t uid)
{
	struct weft_arena_request request = { .version = WEFT_ARENA_VERSION,
					      .uid = uid,
					      .flags = WEFT_ARENA_CREATE };
	int fd = open_device();

	CHECK(!ioctl(fd, WEFT_IOC_ARENA, &request));
	return fd;
}

static inline struct weft_extent_request extent_request(void)
{
	return (struct weft_extent_request){
		.channel = { .control_offset = CONTROL_OFFSET,
			     .data_offset = DATA_OFFSET,
			     .nr_cpus = NR_RINGS - 1,
			     .nr_spares = 1,
			     .ring_bytes = RING_BYTES,
			     .spare_bytes = SPARE_BYTES,
			     .catalog_bytes = CATALOG_BYTES },
		.slot = SLOT,
	};
}

/* As libweft does it. */
static inline void *map_past(uint8_t *anchor, size_t offset, size_t size_bytes)
{
	uint8_t *twin = mremap(anchor, 0, offset + size_bytes, MREMAP_MAYMOVE);

	CHECK(twin != MAP_FAILED && !munmap(twin, offset));
	return twin + offset;
}

/* The user maps the window's first granule, and has no descriptor when the mapping grows. */
static inline struct channel map_window(uid_t uid)
{
	struct channel channel = {};
	int fd;

	become(uid);
	fd = open_arena_of(WEFT_UID_SELF);
	channel.anchor = map(fd, WEFT_REGION_OFFSET, WEFT_GRANULE, PROT_READ | PROT_WRITE);
	close(fd);
	channel.controls = map_past(channel.anchor, CONTROL_OFFSET, WEFT_GRANULE);
	channel.data = map_past(channel.anchor, DATA_OFFSET, DATA_BYTES);
	become(0);
	channel.arena_fd = open_arena_of(uid);
	return channel;
}

static inline void allocate(struct channel *channel)
{
	struct weft_extent_request request = extent_request();

	CHECK(!ioctl(channel->arena_fd, WEFT_IOC_REGION_ALLOCATE, &request));
	channel->seed = request.channel.seed;
}

static inline struct channel make_channel(uid_t uid)
{
	struct channel channel = map_window(uid);

	allocate(&channel);
	return channel;
}

static inline int store_note(int fd, uint64_t seed, uint32_t topic, const void *bytes,
			     uint32_t size_bytes)
{
	struct weft_note_request request = { seed, (uintptr_t)bytes, size_bytes, topic };

	return ioctl(fd, WEFT_IOC_REGION_NOTE, &request);
}

static inline bool is_whole(const void *sealed, size_t size_bytes, uint64_t seed)
{
	return ((const uint64_t *)sealed)[1] == weft_region_sum(seed, sealed, size_bytes);
}

/* Returns the first whole entry of that kind, of which a channel's must have that seed. */
static inline const struct weft_region_entry *find_entry(const uint8_t *region, uint32_t kind,
							 uint64_t seed)
{
	const struct weft_region_entry *entries = (const void *)region;

	for (int i = 0; i < WEFT_REGION_ENTRIES; i++) {
		if (entries[i].kind == kind && (!seed || entries[i].channel.seed == seed) &&
		    is_whole(&entries[i], sizeof(*entries), i)) {
			CHECK(!memcmp(&entries[i], &entries[i + WEFT_REGION_ENTRIES],
				      sizeof(*entries)));
			return &entries[i];
		}
	}
	return NULL;
}

/* Copies the newer of two whole copies, which the module may be writing meanwhile. */
static inline void read_newer(void *to, const void *first, size_t distance, size_t size_bytes,
			      uint64_t seed)
{
	const volatile uint64_t *serials[] = { first,
					       (const void *)((const char *)first + distance) };

	do {
		memcpy(to, (const void *)serials[*serials[1] > *serials[0]], size_bytes);
	} while (!is_whole(to, size_bytes, seed));
}

#define READ_LOG(region, member, to)                                                             \
	({                                                                                       \
		const struct weft_region_entry *entry_ = find_entry(region, WEFT_EXTENT_LOG, 0); \
		const struct weft_region_log *log_ = (const void *)((region) + entry_->offset);  \
                                                                                                 \
		read_newer(to, log_->member, sizeof(*(to)), sizeof(*(to)), entry_->recording);   \
	})

/* Returns once a write-back has ended that began after the call. */
static inline void await_write_back(const uint8_t *region)
{
	uint64_t begin_ns = now_ns();
	struct weft_region_beat beat;

	do {
		usleep(1000);
		READ_LOG(region, beats, &beat);
	} while (beat.pair.ns <= begin_ns);
}

struct progress {
	uint64_t serial, sum, ns, lost[6];
	struct weft_ring_progress rings[NR_RINGS];
};

static inline struct progress read_progress(const uint8_t *region, uint64_t seed)
{
	const struct weft_region_entry *entry = find_entry(region, WEFT_EXTENT_USER, seed);
	struct progress progress;

	read_newer(&progress, region + entry->offset, entry->progress_bytes, sizeof(progress),
		   seed);
	return progress;
}

static inline void set_head(struct weft_ring_control *control, uint32_t pos, uint32_t nr_records)
{
	__atomic_store_n((uint64_t *)(void *)control, (uint64_t)nr_records << 32 | pos,
			 __ATOMIC_RELEASE);
}

/* Commits that many bytes as one record. The module looks only at the head. */
static inline void commit(struct channel *channel, int ring, uint32_t size_bytes, uint8_t fill)
{
	struct weft_ring_control *control = &channel->controls[ring];
	uint32_t mask = (ring < NR_RINGS - 1 ? RING_BYTES : SPARE_BYTES) - 1;

	for (uint32_t i = 0; i < size_bytes; i++)
		channel->data[ring * RING_BYTES + ((control->head_pos + i) & mask)] = fill;
	set_head(control, control->head_pos + size_bytes, control->nr_records + 1);
}

static inline bool is_filled(const void *memory, size_t size_bytes, uint8_t fill)
{
	const uint8_t *bytes = memory;

	return bytes[0] == fill && !memcmp(bytes, bytes + 1, size_bytes - 1);
}

#endif
