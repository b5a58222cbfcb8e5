// SPDX-License-Identifier: MIT
/* What a reset leaves of the persistent region, by late/shadow, and what the next load makes of it.
 */

#include <linux/kexec.h>
#include <sched.h>

#include "region.h"

#define SHADOW_PARAMETERS "/sys/module/shadow/parameters/"

static const uint8_t *region;
static size_t region_bytes;
static int shadow_fd;

static void reload(const char *parameters)
{
	char *text;
	int fd = open("/weft.ko", O_RDONLY);

	CHECK(asprintf(&text, "%s %s", getenv("WEFT_INSMOD"), parameters) > 0);
	CHECK(!syscall(SYS_finit_module, fd, text, 0));
	close(fd);
	free(text);
}

static void unload(void)
{
	CHECK(!syscall(SYS_delete_module, "weft", O_NONBLOCK));
}

static void open_shadow(void)
{
	region_bytes = (size_t)region_status().size_bytes;
	shadow_fd = open("/dev/shadow", O_RDWR);
	CHECK(shadow_fd >= 0);
}

static int watch(void)
{
	open_shadow();
	write_number(SHADOW_PARAMETERS "watch", 1);
	region = map_region();
	return begin_recording();
}

/* Returns what a reset would leave of these bytes of the region. */
static const void *kept(const void *memory, size_t size_bytes)
{
	static uint8_t *copy;

	copy = realloc(copy, size_bytes);
	CHECK(pread(shadow_fd, copy, size_bytes,
		    (off_t)(region_bytes + ((const uint8_t *)memory - region))) ==
	      (ssize_t)size_bytes);
	return copy;
}

static bool is_kept(const void *memory, size_t size_bytes)
{
	return !memcmp(kept(memory, size_bytes), memory, size_bytes);
}

static const uint8_t *data_of(const struct channel *channel)
{
	const struct weft_region_entry *entry = find_entry(region, WEFT_EXTENT_USER, channel->seed);

	return region + entry->offset + entry->rings_at;
}

static void every_committed_line_is_written_back(void)
{
	int fd = watch();
	struct channel channel = make_channel(USER);

	CHECK(!store_note(fd, 0, 1, "a note", 6));
	for (int ring = 0; ring < NR_RINGS; ring++)
		set_head(&channel.controls[ring], -4096U, 0);
	commit(&channel, 0, 5000, 'f');
	for (int round = 1; round <= 24; round++) {
		for (int i = 0; i < 4; i++)
			commit(&channel, (int)(lrand48() % NR_RINGS),
			       16 + 8 * (uint32_t)(lrand48() % (1 << round % 14)), (uint8_t)round);
		await_write_back(region);
		CHECK(is_kept(data_of(&channel), DATA_BYTES));
	}
	/* A head can come back to where it was, and then only the count has moved. */
	memset(channel.data, 'w', RING_BYTES);
	set_head(channel.controls, channel.controls->head_pos,
		 channel.controls->nr_records + 1000000);
	CHECK(!ioctl(fd, WEFT_IOC_REGION_LEAVE));
	CHECK(is_kept(region, region_bytes));
	CHECK(!region_call(WEFT_IOC_REGION_DISCARD, 0));
	CHECK(is_filled(kept(region, region_bytes), region_bytes, 0));
}

static void no_other_line_is_written_back(void)
{
	struct channel channel = (watch(), make_channel(USER));

	commit(&channel, 0, 1024, 'a');
	await_write_back(region);
	memset(channel.data, 'b', DATA_BYTES);
	memset(channel.data + CATALOG_AT, 0, sizeof(struct weft_catalog));
	commit(&channel, 0, 1024, 'c');
	await_write_back(region);
	CHECK(is_filled(kept(data_of(&channel), 1024), 1024, 'a'));
	CHECK(is_filled(kept(data_of(&channel) + 1024, 1024), 1024, 'c'));
	CHECK(is_filled(kept(data_of(&channel) + 2048, DATA_BYTES - 2048), DATA_BYTES - 2048, 0));
}

/* A ring takes several steps, so this looks between them too. */
static void the_progress_is_never_ahead_of_the_lines(void)
{
	struct channel channel = (watch(), make_channel(USER));
	const struct weft_region_entry *entry = find_entry(region, WEFT_EXTENT_USER, channel.seed);

	for (uint32_t round = 1; round <= 8; round++) {
		const struct progress *progress;
		int copy = 0;

		commit(&channel, 1, RING_BYTES, (uint8_t)round);
		do {
			copy = !copy;
			progress = kept(region + entry->offset + (copy ? entry->progress_bytes : 0),
					sizeof(*progress));
		} while (progress->rings[1].nr_records != round);
		CHECK(is_kept(data_of(&channel) + RING_BYTES, RING_BYTES));
	}
}

static void fill_item(const struct channel *channel, struct weft_catalog_item *item, uint32_t id)
{
	memset(item + 1, (int)id, 240);
	*item = (struct weft_catalog_item){ id, 240,
					    weft_catalog_sum(channel->seed, id, item + 1, 240) };
}

static void an_item_that_is_filled_late_is_written_back(void)
{
	struct channel channel = (watch(), make_channel(USER));
	struct weft_catalog *catalog = (void *)(channel.data + CATALOG_AT);
	uint32_t first = CATALOG_AT + weft_catalog_first_item(CATALOG_BYTES);
	struct weft_catalog_item *items = (void *)(channel.data + first);

	catalog->used_bytes = 3 * 256;
	fill_item(&channel, &items[0], 1);
	fill_item(&channel, &items[32], 3);
	commit(&channel, 0, 16, 'a');
	await_write_back(region);
	CHECK(is_kept(data_of(&channel), DATA_BYTES));
	fill_item(&channel, &items[16], 2);
	commit(&channel, 0, 16, 'a');
	await_write_back(region);
	CHECK(is_kept(data_of(&channel), DATA_BYTES));

	/* Now that all are whole, they are left alone. */
	items[16].id = 9;
	commit(&channel, 0, 16, 'a');
	await_write_back(region);
	CHECK(!is_kept(data_of(&channel) + first + 256, sizeof(*items)));
}

static void move_to(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	CHECK(!sched_setaffinity(0, sizeof(cpus), &cpus));
}

static void it_goes_on_with_either_cpu_locked_up_or_gone(void)
{
	watch();
	for (int cpu = 0; cpu < 2; cpu++) {
		move_to(cpu);
		write_number(SHADOW_PARAMETERS "lock_up", 1);
	}
	move_to(0);
	write_number("/sys/devices/system/cpu/cpu1/online", 0);
	await_write_back(region);
	write_number("/sys/devices/system/cpu/cpu1/online", 1);
	write_number(SHADOW_PARAMETERS "lock_up", 1);
}

static void it_goes_on_under_real_time_threads(void)
{
	int *nr_spinning =
		mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct weft_region_beat first, beat;
	pid_t child;

	watch();
	write_number("/proc/sys/kernel/sched_rt_runtime_us", -1);
	child = fork();
	move_to(!child);
	CHECK(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 99 }));
	__atomic_fetch_add(nr_spinning, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(nr_spinning, __ATOMIC_SEQ_CST) < 2)
		;
	READ_LOG(region, beats, &first);
	do {
		READ_LOG(region, beats, &beat);
	} while (beat.serial < first.serial + 10);
	if (!child)
		_exit(0);
	CHECK(!wait_status(child));
	write_number("/proc/sys/kernel/sched_rt_runtime_us", 950000);
}

static void fill_the_region(void)
{
	int fd = begin_recording();
	struct channel channel = make_channel(USER);
	uint32_t free_bytes = (uint32_t)region_status().free_bytes;

	commit(&channel, 0, 4096, 'a');
	CHECK(!store_note(fd, 0, 1, memset(malloc(free_bytes), 'n', free_bytes), free_bytes));
}

static void unwatch_and_unload(void)
{
	write_number(SHADOW_PARAMETERS "watch", 0);
	unload();
}

static void an_early_channel_fits_beside_a_full_recording_and_spares_it(void)
{
	struct weft_region_status status;
	const struct weft_region_entry *entries;
	uint8_t *before, *after;

	open_shadow();
	unwatch_and_unload();
	reload("early_kib=64");
	CHECK(!wait_status(spawn(fill_the_region)));
	unload();
	before = malloc(region_bytes);
	after = malloc(region_bytes);
	CHECK(pread(shadow_fd, before, region_bytes, 0) == (ssize_t)region_bytes);

	reload("early_kib=64");
	status = region_status();
	CHECK(status.flags == WEFT_REGION_ONLY_EARLY && status.left_bytes > region_bytes / 2);
	REFUSED(region_call(WEFT_IOC_REGION_HOLD, 0), EEXIST);
	unload();
	CHECK(pread(shadow_fd, after, region_bytes, 0) == (ssize_t)region_bytes);
	entries = (void *)before;
	for (int i = 0; i < WEFT_REGION_ENTRIES; i++)
		CHECK(!memcmp(before + entries[i].offset, after + entries[i].offset,
			      (size_t)entries[i].size_bytes));
	CHECK(!memcmp(before, after, WEFT_REGION_COPIES * WEFT_DIRECTORY_BYTES));
	reload("");
	free(before);
	free(after);
}

/* Loads the module on a region of noise, which @plant may change. Returns how much is left. */
static uint64_t load_on_noise(void (*plant)(struct weft_region_entry *entries))
{
	uint32_t *words = malloc(region_bytes);

	for (size_t i = 0; i < region_bytes / sizeof(*words); i++)
		words[i] = (uint32_t)mrand48();
	plant((void *)words);
	unwatch_and_unload();
	CHECK(pwrite(shadow_fd, words, region_bytes, 0) == (ssize_t)region_bytes);
	free(words);
	reload("");
	return region_status().left_bytes;
}

static void seal(struct weft_region_entry *entries, int nr)
{
	entries[nr].magic = WEFT_REGION_MAGIC;
	entries[nr].sum = weft_region_sum(nr % WEFT_REGION_ENTRIES, &entries[nr], sizeof(*entries));
}

static void plant_damage(struct weft_region_entry *entries)
{
	seal(entries, 1);
	entries[1].size_bytes ^= 1;
	seal(entries, 2);
	entries[2].magic ^= 2ULL << 56;
	seal(entries, 3);
	entries[4] = entries[3];
	entries[3].magic = 0;
}

static void plant_forgeries(struct weft_region_entry *entries)
{
	for (int nr = 0; nr < WEFT_REGION_COPIES * WEFT_REGION_ENTRIES; nr++) {
		entries[nr].offset >>= lrand48() % 64;
		entries[nr].size_bytes >>= lrand48() % 64;
		entries[nr].recording = nr % 3;
		seal(entries, nr);
	}
}

static void plant_later_version(struct weft_region_entry *entries)
{
	entries[WEFT_REGION_ENTRIES + 5].magic = WEFT_REGION_MAGIC + (1ULL << 56);
}

static void check_all_can_be_erased(void)
{
	const uint8_t *memory = map_region();

	CHECK(!region_call(WEFT_IOC_REGION_DISCARD, 0));
	CHECK(!region_status().left_bytes && is_filled(memory, region_bytes, 0));
}

static void noise_and_damaged_entries_are_not_left(void)
{
	struct channel channel;
	uint64_t id = 0;

	open_shadow();
	CHECK(!load_on_noise(plant_damage));
	hold(&id);
	channel = make_channel(USER);
	CHECK(is_filled(channel.data, DATA_BYTES, 0) &&
	      is_filled(channel.controls, WEFT_GRANULE, 0));
}

static void forged_entries_are_left_until_discarded(void)
{
	open_shadow();
	CHECK(load_on_noise(plant_forgeries));
	REFUSED(region_call(WEFT_IOC_REGION_HOLD, 0), EEXIST);
	CHECK(!region_call(WEFT_IOC_REGION_DISCARD, 1) && region_status().left_bytes);
	check_all_can_be_erased();
}

static void a_later_version_has_the_whole_region(void)
{
	open_shadow();
	CHECK(load_on_noise(plant_later_version) == region_bytes && !region_status().free_bytes);
	REFUSED(region_call(WEFT_IOC_REGION_HOLD, 0), EEXIST);
	check_all_can_be_erased();
}

/* With an interval of a minute, only the ending can write this back. */
static void commit_last_words(void)
{
	struct channel channel = (watch(), make_channel(USER));

	commit(&channel, 0, RING_BYTES, 'z');
}

/* On the host: prints what that half of an image has of the ending, and of those words. */
static int show_image(const char *path, int half)
{
	int fd = open(path, O_RDONLY);
	const struct weft_region_entry *user, *entry;
	const struct weft_region_log *log;
	const struct weft_region_ending *ending;

	region_bytes = (size_t)lseek(fd, 0, SEEK_END) / 2;
	region = map(fd, half * region_bytes, region_bytes, PROT_READ);
	user = find_entry(region, WEFT_EXTENT_USER, 0);
	entry = find_entry(region, WEFT_EXTENT_LOG, 0);
	CHECK(user && entry);
	CHECK(is_filled(region + user->offset + user->rings_at, RING_BYTES, 'z'));
	CHECK(read_progress(region, user->channel.seed).rings[0].nr_records == 1);
	log = (const void *)(region + entry->offset);
	for (ending = log->endings; ending < log->endings + 2; ending++) {
		if (is_whole(ending, sizeof(*ending), entry->recording))
			printf("cause %u, by \"%s\": \"%s\"\n", ending->cause, ending->comm,
			       ending->message);
	}
	if (is_whole(&log->console, sizeof(log->console), entry->recording))
		fputs(log->console.text, stdout);
	return 0;
}

static int compare_words(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* Prints for how long a loop is kept from running in the median millisecond, which has no tick. */
static void measure(const char *name, struct channel *channel, uint32_t nr_records)
{
	int totals[101] = {}, longest[101] = {}, least = 1000000;
	uint64_t last_ns = now_ns(), first_ms = (last_ns + 100000) / 1000000, ms;

	for (uint32_t i = 1;; i++) {
		uint64_t ns = now_ns();
		int gap = (int)(ns - last_ns);

		ms = (last_ns + 100000) / 1000000 - first_ms;
		if (ms > 100)
			break;
		least = i > 1 && gap < least ? gap : least;
		if (gap > least + 200) {
			totals[ms] += gap - least;
			longest[ms] = gap - least > longest[ms] ? gap - least : longest[ms];
		}
		last_ns = ns;
		set_head(channel->controls, 0, i * nr_records);
	}
	qsort(totals, 101, sizeof(int), compare_words);
	qsort(longest, 101, sizeof(int), compare_words);
	printf("%s: %d instructions, and %d in the longest step\n", name, totals[50], longest[50]);
}

/* For a guest with --icount, and write_back_ms=1. */
static int show_cost(void)
{
	struct channel channel = map_window(USER);

	measure("no recording", &channel, 0);
	begin_recording();
	measure("no channel", &channel, 0);
	allocate(&channel);
	measure("an idle channel", &channel, 0);
	measure("64 KiB new", &channel, 4099);
	return 0;
}

#ifndef SYS_kexec_file_load
#define SYS_kexec_file_load (-1)
#endif

static int load_crash_kernel(const char *path)
{
	static const char arguments[] = "console=ttyS0 panic=-1 rdinit=/none";

	CHECK(!syscall(SYS_kexec_file_load, open(path, O_RDONLY), -1, sizeof(arguments), arguments,
		       KEXEC_FILE_ON_CRASH | KEXEC_FILE_NO_INITRAMFS));
	return 0;
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(every_committed_line_is_written_back),
		CASE(no_other_line_is_written_back),
		CASE(the_progress_is_never_ahead_of_the_lines),
		CASE(an_item_that_is_filled_late_is_written_back),
		CASE(it_goes_on_with_either_cpu_locked_up_or_gone),
		CASE(it_goes_on_under_real_time_threads),
		CASE(an_early_channel_fits_beside_a_full_recording_and_spares_it),
		CASE(noise_and_damaged_entries_are_not_left),
		CASE(forged_entries_are_left_until_discarded),
		CASE(a_later_version_has_the_whole_region),
	};

	if (argc == 4 && !strcmp(argv[1], "--show"))
		return show_image(argv[2], !strcmp(argv[3], "shadow"));
	if (argc == 3 && !strcmp(argv[1], "--kdump") && getenv("WEFT_GUEST"))
		return load_crash_kernel(argv[2]);
	if (argc == 2 && !strcmp(argv[1], "--cost"))
		return show_cost();
	if (argc == 2 && !strcmp(argv[1], "--last-words"))
		return wait_status(spawn(commit_last_words)) != 0;
	return run_cases(cases, sizeof(cases) / sizeof(*cases), argv);
}
