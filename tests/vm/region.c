// SPDX-License-Identifier: MIT
/* The persistent region's calls and its window. The module is loaded with no early channel. */

#include <linux/futex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include "region.h"

#define OTHER_USER 1001

static void only_root_may_call(void)
{
	int recorder = begin_recording(), fd = open_device(), reader = open_device(), arena;
	struct weft_extent_request request = extent_request();
	struct weft_region_status status;
	uint64_t word = 0;

	CHECK(!ioctl(reader, WEFT_IOC_REGION_READ));
	become(USER);
	arena = open_arena_of(WEFT_UID_SELF);
	REFUSED(ioctl(fd, WEFT_IOC_REGION_STATUS, &status), EPERM);
	REFUSED(ioctl(fd, WEFT_IOC_REGION_READ), EPERM);
	REFUSED(ioctl(fd, WEFT_IOC_REGION_DISCARD, &word), EPERM);
	REFUSED(ioctl(fd, WEFT_IOC_REGION_HOLD, &word), EPERM);
	REFUSED(ioctl(fd, WEFT_IOC_REGION_FREE, &word), EPERM);
	REFUSED(ioctl(arena, WEFT_IOC_REGION_ALLOCATE, &request), EPERM);
	REFUSED(ioctl(recorder, WEFT_IOC_REGION_LEAVE), EPERM);
	REFUSED(store_note(recorder, 0, 1, "x", 1), EPERM);
	REFUSED(try_map(reader, 0, WEFT_GRANULE, PROT_READ), EPERM);
	become(0);
	check_sealed(reader, 0, (size_t)region_status().size_bytes);
}

static void a_recording_is_resumed_left_and_discarded(void)
{
	int fd = begin_recording();
	struct weft_region_status status = region_status();
	struct channel channel = make_channel(USER);
	const uint8_t *region = map_region();
	struct weft_region_ending ending;
	uint64_t id = status.recording;

	CHECK(id && status.flags == WEFT_REGION_HELD && !status.left_bytes);
	REFUSED(region_call(WEFT_IOC_REGION_HOLD, 0), EBUSY);
	REFUSED(region_call(WEFT_IOC_REGION_HOLD, id), EBUSY);
	REFUSED(region_call(WEFT_IOC_REGION_DISCARD, id), EBUSY);
	commit(&channel, 0, 64, 'a');
	CHECK(!region_call(WEFT_IOC_REGION_DISCARD, 0));
	CHECK(channel.data[0] == 'a' && find_entry(region, WEFT_EXTENT_USER, channel.seed));
	close(fd);
	CHECK(region_status().recording == id && !region_status().flags);
	REFUSED(region_call(WEFT_IOC_REGION_HOLD, id + 1), ENOENT);
	close(hold(&id));

	commit(&channel, 0, 64, 'b');
	REFUSED(region_call(WEFT_IOC_REGION_HOLD, 0), EEXIST);
	status = region_status();
	CHECK(!status.recording && status.left_bytes > DATA_BYTES);
	READ_LOG(region, endings, &ending);
	CHECK(ending.cause == WEFT_ENDING_LEFT);
	CHECK(read_progress(region, channel.seed).rings[0].head_pos == 128);
	REFUSED(region_call(WEFT_IOC_REGION_HOLD, id), ENOENT);
	REFUSED(region_call(WEFT_IOC_REGION_FREE, channel.seed), ENOENT);

	REFUSED(region_call(WEFT_IOC_REGION_DISCARD, id + 1), ENOENT);
	CHECK(!region_call(WEFT_IOC_REGION_DISCARD, id));
	CHECK(!region_status().left_bytes && is_filled(region, (size_t)status.size_bytes, 0));
}

static void a_note_replaces_the_last_and_goes_with_its_channel(void)
{
	int fd = begin_recording(), nr_notes = 0;
	struct channel channel = make_channel(USER);
	uint64_t free_bytes = region_status().free_bytes;
	const uint8_t *region = map_region();
	const struct weft_region_entry *note;
	void *large = calloc(1, (size_t)free_bytes);

	CHECK(!store_note(fd, channel.seed, 7, "first", 5));
	CHECK(!store_note(fd, channel.seed, 7, "second", 6));
	REFUSED(store_note(fd, channel.seed, 7, large, (uint32_t)free_bytes), ENOSPC);
	REFUSED(store_note(fd, channel.seed, 7, NULL, 1), EFAULT);
	REFUSED(store_note(fd, channel.seed + 1, 7, "x", 1), ENOENT);
	note = find_entry(region, WEFT_EXTENT_NOTE, 0);
	CHECK(note->note_bytes == 6 && note->note_topic == 7 && note->note_seed == channel.seed);
	CHECK(!memcmp(region + note->offset, "second", 6));
	CHECK(note->note_sum == weft_sum_part(note->recording, "second", 6));
	CHECK(!region_call(WEFT_IOC_REGION_FREE, channel.seed));
	CHECK(!find_entry(region, WEFT_EXTENT_NOTE, 0));

	while (!store_note(fd, 0, nr_notes, "x", 1))
		nr_notes++;
	CHECK(errno == ENOSPC && nr_notes > 200 && !region_status().free_bytes);
	while (nr_notes--)
		CHECK(!store_note(fd, 0, nr_notes, NULL, 0));
	CHECK(!find_entry(region, WEFT_EXTENT_NOTE, 0));
	free(large);
}

static void free_bytes_can_be_had_and_no_more(void)
{
	int fd = begin_recording();
	uint32_t free_bytes = (uint32_t)region_status().free_bytes;
	void *bytes = calloc(1, free_bytes + 1);

	REFUSED(store_note(fd, 0, 1, bytes, free_bytes + 1), ENOSPC);
	CHECK(!store_note(fd, 0, 1, bytes, free_bytes));
	free(bytes);
}

#define REFUSED_WITH(member, value, error)                                           \
	({                                                                           \
		struct weft_extent_request request = extent_request();               \
                                                                                     \
		request.member = (value);                                            \
		REFUSED(ioctl(arena_fd, WEFT_IOC_REGION_ALLOCATE, &request), error); \
	})

static void a_bad_extent_is_refused(void)
{
	int fd = begin_recording(), arena_fd = make_channel(USER).arena_fd;
	uint64_t free_bytes = region_status().free_bytes;

	REFUSED_WITH(slot, WEFT_NR_SLOTS, EINVAL);
	REFUSED_WITH(reserved, 1, EINVAL);
	REFUSED_WITH(channel.nr_cpus, 0, EINVAL);
	REFUSED_WITH(channel.nr_cpus, -1U, EINVAL);
	REFUSED_WITH(channel.nr_spares, -1U, EINVAL);
	REFUSED_WITH(channel.ring_bytes, 0, EINVAL);
	REFUSED_WITH(channel.spare_bytes, 5000, EINVAL);
	REFUSED_WITH(channel.catalog_bytes, 4, EINVAL);
	REFUSED_WITH(channel.data_offset, 8, EINVAL);
	REFUSED_WITH(channel.data_offset, -(uint64_t)WEFT_GRANULE, EINVAL);
	REFUSED_WITH(channel.control_offset, WEFT_ZONE_BYTES, EINVAL);
	REFUSED_WITH(channel.ring_bytes, WEFT_MAX_RING_BYTES, ENOSPC);
	REFUSED_WITH(channel.data_offset, 2 * DATA_OFFSET, EBUSY);
	REFUSED_WITH(channel.control_offset, 0, EBUSY);
	CHECK(region_status().free_bytes == free_bytes);
	CHECK(!ioctl(fd, WEFT_IOC_REGION_LEAVE));
	REFUSED_WITH(slot, 0, ENOENT);
}

static void an_earlier_mapping_comes_to_show_the_extent(void)
{
	struct channel channel = (begin_recording(), map_window(USER));
	const uint8_t *region = map_region();
	const struct weft_region_entry *entry;
	uint64_t *word, expected = 0;

	memset(channel.data, 'x', DATA_BYTES);
	channel.controls->lock = 1;
	allocate(&channel);
	CHECK(is_filled(channel.data, DATA_BYTES, 0) && !channel.controls->lock);

	word = (uint64_t *)&channel.controls[1].lock;
	CHECK(__atomic_compare_exchange_n(word, &expected, UINT32_MAX, false, __ATOMIC_SEQ_CST,
					  __ATOMIC_SEQ_CST));
	__atomic_fetch_add(word, 1, __ATOMIC_SEQ_CST);
	for (uint32_t i = 0; i < DATA_BYTES; i++)
		channel.data[i] = (uint8_t)(i % 251);
	/* This is how libweft learns that a mapping will give no signal. */
	REFUSED(syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 1, NULL), EAGAIN);

	entry = find_entry(region, WEFT_EXTENT_USER, channel.seed);
	CHECK(entry->uid == USER && entry->channel.ring_bytes == RING_BYTES);
	CHECK(!memcmp(region + entry->offset + entry->rings_at, channel.data, DATA_BYTES));
	CHECK(((const struct weft_ring_control *)(region + entry->offset + entry->controls_at))[1]
		      .lock == 1ULL << 32);
}

static void no_user_sees_anothers_bytes(void)
{
	struct channel first = (begin_recording(), make_channel(USER));
	struct channel second = map_window(OTHER_USER);
	const uint8_t *region = map_region();
	uint64_t offset = find_entry(region, WEFT_EXTENT_USER, first.seed)->offset;
	uint8_t *around = map_past(second.anchor, DATA_OFFSET - WEFT_GRANULE, 8 * WEFT_GRANULE);

	memset(first.data, 's', DATA_BYTES);
	memset(first.anchor, 's', WEFT_GRANULE);
	CHECK(is_filled(around, 8 * WEFT_GRANULE, 0));
	CHECK(!region_call(WEFT_IOC_REGION_FREE, first.seed));
	allocate(&second);
	CHECK(find_entry(region, WEFT_EXTENT_USER, second.seed)->offset == offset);
	CHECK(is_filled(around, 8 * WEFT_GRANULE, 0) &&
	      is_filled(second.controls, WEFT_GRANULE, 0));

	memset(second.data, 't', DATA_BYTES);
	CHECK(!memchr(first.data, 't', DATA_BYTES));
	memset(first.data, 'u', DATA_BYTES);
	CHECK(is_filled(second.data, DATA_BYTES, 't'));
}

static struct channel shared;

static void write_for_ever(void)
{
	for (uint8_t fill = 1;; fill = fill % 255 + 1) {
		memset(shared.data, fill, DATA_BYTES);
		shared.controls->lock = fill;
	}
}

static void a_late_writer_gets_no_signal_and_changes_nothing(void)
{
	int fd = begin_recording();
	const uint8_t *region = map_region(), *data;
	static uint8_t copy[DATA_BYTES];
	pid_t writer;

	shared = map_window(USER);
	writer = spawn(write_for_ever);
	for (int round = 0; round < 10; round++) {
		allocate(&shared);
		data = region + find_entry(region, WEFT_EXTENT_USER, shared.seed)->offset +
		       find_entry(region, WEFT_EXTENT_USER, shared.seed)->rings_at;
		while (!((const volatile uint8_t *)data)[DATA_BYTES - 1])
			usleep(1000);
		CHECK(round < 9 ? !region_call(WEFT_IOC_REGION_FREE, shared.seed) :
				  !ioctl(fd, WEFT_IOC_REGION_LEAVE));
		memcpy(copy, data, DATA_BYTES);
		CHECK(is_filled(copy, DATA_BYTES, 0) == (round < 9));
		/* The window is now one page, which the writer fills again. */
		*shared.anchor = 0;
		while (!*(volatile uint8_t *)shared.anchor)
			usleep(1000);
		CHECK(!memcmp(copy, data, DATA_BYTES));
	}
	kill(writer, SIGKILL);
	CHECK(WTERMSIG(wait_status(writer)) == SIGKILL);
}

static void mark_once_the_head_is_blank(void)
{
	volatile uint8_t *data = shared.data;

	for (;;)
		data[__atomic_load_n(&shared.controls->nr_records, __ATOMIC_ACQUIRE) ? 64 : 65] = 1;
}

static void no_writer_has_a_blank_head_and_a_ring_that_is_left(void)
{
	const uint8_t *region = map_region();

	shared = map_window(USER);
	for (int round = 0; round < 3; round++) {
		int fd = begin_recording();
		const struct weft_region_entry *entry;
		const volatile uint8_t *data;
		pid_t writer;

		shared.controls->nr_records = 0;
		allocate(&shared);
		set_head(shared.controls, 0, 1);
		entry = find_entry(region, WEFT_EXTENT_USER, shared.seed);
		data = region + entry->offset + entry->rings_at;
		writer = spawn(mark_once_the_head_is_blank);
		while (!data[64])
			usleep(1000);
		CHECK(!ioctl(fd, WEFT_IOC_REGION_LEAVE) && !data[65]);
		close(fd);
		kill(writer, SIGKILL);
		wait_status(writer);
	}
}

static void dump_core(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	CHECK(!chdir("/tmp") && !setrlimit(RLIMIT_CORE, &limit));
	write_number("/proc/self/coredump_filter", 0x1ff);
	prctl(PR_SET_DUMPABLE, 1);
	abort();
}

static void a_huge_mapping_costs_nothing_and_pins_nothing(void)
{
	struct channel channel = (begin_recording(), make_channel(USER));
	size_t huge_bytes = sizeof(long) == 8 ? (size_t)(4 * WEFT_ZONE_BYTES) : 1UL << 30;
	uint8_t *huge = map_past(channel.anchor, WEFT_GRANULE, huge_bytes);
	struct iovec part = { channel.data, 1 };
	struct stat core;
	int ends[2];

	CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE));
	huge[huge_bytes - 1] = 1;
	((uint8_t *)map_past(channel.anchor, WEFT_GRANULE, huge_bytes))[0] = 1;
	channel.data[0] = 'k';
	CHECK(!madvise(channel.data, DATA_BYTES, MADV_DONTNEED) && channel.data[0] == 'k');
	CHECK(!pipe(ends));
	REFUSED(vmsplice(ends[1], &part, 1, 0), EFAULT);
	REFUSED(mprotect(channel.data, DATA_BYTES, PROT_READ | PROT_EXEC), EACCES);
	CHECK(WCOREDUMP(wait_status(spawn(dump_core))));
	CHECK(!stat("/tmp/core", &core) && core.st_size < 1 << 29 && !unlink("/tmp/core"));
}

/* These are root's, since a user's quota in a small guest is one arena. */
static void a_window_outlasts_its_arena(void)
{
	struct channel channel = (begin_recording(), make_channel(0));
	const uint8_t *region = map_region();

	CHECK(!ioctl(channel.arena_fd, WEFT_IOC_REMOVE));
	close(channel.arena_fd);
	commit(&channel, 1, 64, 'a');
	await_write_back(region);
	CHECK(read_progress(region, channel.seed).rings[1].nr_records == 1);
	CHECK(is_filled(map_window(0).data, DATA_BYTES, 0));
}

static void the_progress_has_the_heads_and_the_losses(void)
{
	struct channel channel = (begin_recording(), make_channel(USER));
	struct weft_arena_state *state =
		map(channel.arena_fd, WEFT_STATE_OFFSET, WEFT_GRANULE, PROT_READ | PROT_WRITE);
	const uint8_t *region = map_region();
	uint64_t before_ns = now_ns();
	struct progress progress;

	commit(&channel, 2, 48, 'a');
	channel.controls[0].lost_full = 5ULL << 40;
	state->channels[SLOT].lost[5] = 6ULL << 40;
	await_write_back(region);
	progress = read_progress(region, channel.seed);
	CHECK(progress.rings[2].head_pos == 48 && progress.rings[2].nr_records == 1);
	CHECK(progress.rings[0].lost_full == 5ULL << 40 && progress.lost[5] == 6ULL << 40);
	CHECK(before_ns < progress.ns && progress.ns < now_ns());
}

static void noise_in_heads_and_the_catalog_stops_nothing(void)
{
	struct channel channel = (begin_recording(), make_channel(USER));
	const uint8_t *region = map_region();

	for (int round = 0; round < 20; round++) {
		uint32_t *catalog = (void *)(channel.data + CATALOG_AT);

		for (size_t i = 0; i < CATALOG_BYTES / sizeof(*catalog); i++)
			catalog[i] = (uint32_t)mrand48() >> (lrand48() % 32);
		for (int ring = 0; ring < NR_RINGS; ring++)
			set_head(&channel.controls[ring], (uint32_t)mrand48(), (uint32_t)mrand48());
		await_write_back(region);
		CHECK(read_progress(region, channel.seed).rings[2].head_pos ==
		      channel.controls[2].head_pos);
	}
}

static void the_log_names_the_machine_and_dates_ticks(void)
{
	uint64_t before_ns = now_ns();
	const uint8_t *region = (begin_recording(), map_region());
	static struct weft_region_machine machine;
	struct weft_region_beat beat;
	struct utsname names;
	uint64_t ticks;

	CHECK(!sethostname("renamed", 7) && !uname(&names));
	await_write_back(region);
	READ_LOG(region, beats, &beat);
	ticks = now_ticks(beat.source);
	CHECK(beat.pair.ticks < ticks);
	await_write_back(region);
	READ_LOG(region, beats, &beat);
	CHECK(beat.pair.ticks > ticks && beat.interval_ms == region_status().interval_ms);
	CHECK((beat.pair.ns + beat.epoch_offset_ns) / 1000000000 <= (uint64_t)time(NULL) + 1 &&
	      beat.epoch_offset_ns > 1000000000ULL * 1000000000);

	READ_LOG(region, machines, &machine);
	CHECK(!strcmp(machine.hostname, "renamed") && !strcmp(machine.release, names.release));
	CHECK(machine.clock.source == beat.source && machine.clock.nr_pairs >= 2);
	CHECK(before_ns < machine.began_ns && machine.clock.pairs[0].ns == machine.began_ns);
	CHECK(!sethostname("guest", 5));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(only_root_may_call),
		CASE(a_recording_is_resumed_left_and_discarded),
		CASE(a_note_replaces_the_last_and_goes_with_its_channel),
		CASE(free_bytes_can_be_had_and_no_more),
		CASE(a_bad_extent_is_refused),
		CASE(an_earlier_mapping_comes_to_show_the_extent),
		CASE(no_user_sees_anothers_bytes),
		CASE(a_late_writer_gets_no_signal_and_changes_nothing),
		CASE(no_writer_has_a_blank_head_and_a_ring_that_is_left),
		CASE(a_huge_mapping_costs_nothing_and_pins_nothing),
		CASE(a_window_outlasts_its_arena),
		CASE(the_progress_has_the_heads_and_the_losses),
		CASE(noise_in_heads_and_the_catalog_stops_nothing),
		CASE(the_log_names_the_machine_and_dates_ticks),
	};

	return run_cases(cases, sizeof(cases) / sizeof(*cases), argv);
}
