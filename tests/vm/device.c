// SPDX-License-Identifier: MIT
/* The arenas, watches and clock of /dev/weft. Each case keeps to instances of its own. */

#include <linux/futex.h>
#include <signal.h>
#include <sys/resource.h>

#include "cases.h"

#define MIB (1ULL << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define OWNER_ZONE WEFT_ZONE_OFFSET(WEFT_SIDE_OWNER)
#define SYSTEM_ZONE WEFT_ZONE_OFFSET(WEFT_SIDE_SYSTEM)
#define PARAMETERS "/sys/module/weft/parameters/"

static int try_arena(uint64_t instance, uint32_t uid, uint32_t flags)
{
	struct weft_arena_request request = {
		.instance = instance,
		.uid = uid,
		.flags = flags,
		.version = WEFT_ARENA_VERSION,
	};
	int fd = open_device();

	if (!ioctl(fd, WEFT_IOC_ARENA, &request))
		return fd;
	close(fd);
	return -1;
}

static int try_create(uint64_t instance)
{
	return try_arena(instance, WEFT_UID_SELF, WEFT_ARENA_CREATE);
}

static int create(uint64_t instance)
{
	int fd = try_create(instance);

	CHECK(fd >= 0);
	return fd;
}

static int watch(uint64_t instance, uint32_t flags)
{
	struct weft_watch_request request = { .instance = instance, .flags = flags };
	int fd = open_device();

	CHECK(!ioctl(fd, WEFT_IOC_WATCH, &request));
	return fd;
}

static int change(int fd, unsigned long command, uint64_t offset, uint64_t size_bytes)
{
	struct weft_range range = { .offset = offset, .size_bytes = size_bytes };

	return ioctl(fd, command, &range);
}

static uint32_t *map_state(int fd)
{
	return map(fd, WEFT_STATE_OFFSET, WEFT_GRANULE, READ_WRITE);
}

static void set_quota(int user_arenas, int user_mib, int all_users_mib)
{
	write_number(PARAMETERS "user_arenas", user_arenas);
	write_number(PARAMETERS "user_mib", user_mib);
	write_number(PARAMETERS "all_users_mib", all_users_mib);
}

/* The arenas of these instances go when the case ends, so the next has the quota to itself. */
static void use_instances(uint64_t first, uint64_t last)
{
	set_quota(64, 256, 512);
	for (uint64_t instance = first; instance <= last; instance++)
		watch(instance, WEFT_WATCH_TRANSIENT);
}

static void arenas_outlive_programs_and_differ_by_user_and_instance(void)
{
	const struct weft_arena_header *header;
	int fd;

	use_instances(1, 2);
	become(USER);
	REFUSED(try_arena(1, WEFT_UID_SELF, 0), ENOENT);
	fd = create(1);
	header = map(fd, WEFT_HEADER_OFFSET, WEFT_GRANULE, PROT_READ);
	CHECK(header->magic == WEFT_ARENA_MAGIC && header->version == WEFT_ARENA_VERSION);
	*map_state(fd) = 42;
	close(fd);
	CHECK(*map_state(try_arena(1, USER, 0)) == 42);
	CHECK(*map_state(create(2)) == 0);

	become(USER + 1);
	CHECK(*map_state(create(1)) == 0);
	REFUSED(try_arena(1, USER, 0), EPERM);
	REFUSED(try_arena(1, 0, WEFT_ARENA_CREATE), EPERM);

	become(0);
	CHECK(*map_state(try_arena(1, USER, 0)) == 42);
}

static void a_file_size_limit_does_not_harm_the_creator(void)
{
	use_instances(3, 3);
	CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, 0 }));
	*map_state(create(3)) = 1;
}

static void bad_requests_are_refused(void)
{
	struct weft_arena_request request = { .instance = 4, .version = WEFT_ARENA_VERSION + 1 };
	int fd;

	use_instances(4, 4);
	fd = open_device();
	REFUSED(ioctl(fd, WEFT_IOC_ARENA, &request), EPROTO);
	REFUSED(ioctl(fd, WEFT_IOC_ARENA, NULL), EFAULT);
	REFUSED(ioctl(fd, WEFT_IOC_REMOVE), ENOTTY);
	REFUSED(try_map(fd, 0, WEFT_GRANULE, PROT_READ), EINVAL);
	REFUSED(try_arena(4, WEFT_UID_SELF, 2), EINVAL);

	fd = create(4);
	REFUSED(ioctl(fd, WEFT_IOC_WATCH, &(struct weft_watch_request){ 0 }), EBUSY);
	REFUSED(mmap(NULL, WEFT_GRANULE, PROT_READ, MAP_PRIVATE, fd, 0), EINVAL);
	REFUSED(try_map(fd, WEFT_BASE_BYTES, WEFT_GRANULE, PROT_READ), EINVAL);
	REFUSED(try_map(fd, SYSTEM_ZONE - WEFT_GRANULE, 2 * WEFT_GRANULE, PROT_READ), EINVAL);
	REFUSED(change(fd, WEFT_IOC_ALLOCATE, 0, WEFT_GRANULE), EINVAL);
	REFUSED(change(fd, WEFT_IOC_ALLOCATE, OWNER_ZONE, 0), EINVAL);
	REFUSED(change(fd, WEFT_IOC_ALLOCATE, OWNER_ZONE, 4096), EINVAL);
	REFUSED(change(fd, WEFT_IOC_ALLOCATE, OWNER_ZONE + MIB, -MIB), EINVAL);
	REFUSED(change(fd, WEFT_IOC_ALLOCATE, OWNER_ZONE, WEFT_ZONE_BYTES), ENOMEM);
}

static void zones_are_separate_and_the_systems_is_for_root(void)
{
	uint32_t *owner, *system;
	int fd;

	use_instances(5, 5);
	become(USER);
	fd = create(5);
	CHECK(!change(fd, WEFT_IOC_ALLOCATE, OWNER_ZONE, MIB));
	REFUSED(change(fd, WEFT_IOC_ALLOCATE, SYSTEM_ZONE, MIB), EPERM);
	become(0);
	CHECK(!change(fd, WEFT_IOC_ALLOCATE, SYSTEM_ZONE, MIB));
	become(USER);
	REFUSED(change(fd, WEFT_IOC_FREE, SYSTEM_ZONE, MIB), EPERM);

	owner = map(fd, OWNER_ZONE, MIB, READ_WRITE);
	system = map(fd, SYSTEM_ZONE, MIB, READ_WRITE);
	*owner = 1;
	*system = 2;
	CHECK(*owner == 1);
	CHECK(!change(fd, WEFT_IOC_FREE, OWNER_ZONE, MIB));
	CHECK(*owner == 0 && *system == 2);
}

static void a_mapping_grows_with_no_descriptor(void)
{
	char *anchor, *grown;
	int fd;

	use_instances(6, 6);
	become(USER);
	fd = create(6);
	anchor = map(fd, OWNER_ZONE, WEFT_GRANULE, READ_WRITE);
	close(fd);

	fd = create(6);
	CHECK(!change(fd, WEFT_IOC_ALLOCATE, OWNER_ZONE, 2 * MIB));
	*(char *)map(fd, OWNER_ZONE + MIB, MIB, READ_WRITE) = 'w';
	grown = mremap(anchor, 0, 3 * MIB, MREMAP_MAYMOVE);
	CHECK(grown != MAP_FAILED && grown[MIB] == 'w');
	/* Growing gives no memory beyond what was charged. */
	REFUSED(syscall(SYS_getcwd, grown + 2 * MIB, 16), EFAULT);
}

static void sleep_on_futex(void)
{
	CHECK(!syscall(SYS_futex, map_state(create(7)), FUTEX_WAIT, 0, NULL));
}

static void a_futex_wakes_another_process(void)
{
	uint32_t *word;
	pid_t sleeper;

	use_instances(7, 7);
	become(USER);
	word = map_state(create(7));
	sleeper = spawn(sleep_on_futex);
	wait_until_asleep(sleeper);
	CHECK(syscall(SYS_futex, word, FUTEX_WAKE, 1) == 1);
	CHECK(!wait_status(sleeper));
}

static void the_quota_bounds_bytes_and_arenas(void)
{
	int fd;

	use_instances(10, 12);
	set_quota(2, 60, 512);
	become(USER);
	fd = create(10);
	CHECK(!change(fd, WEFT_IOC_ALLOCATE, OWNER_ZONE, 4 * MIB));
	/* Small, but it would open a hole that the user could fill. */
	REFUSED(change(fd, WEFT_IOC_ALLOCATE, OWNER_ZONE + 50 * MIB, MIB), EDQUOT);
	create(11);
	REFUSED(try_create(12), EDQUOT);

	become(0);
	CHECK(!change(fd, WEFT_IOC_ALLOCATE, SYSTEM_ZONE + 100 * MIB, MIB));
	CHECK(!change(create(10), WEFT_IOC_ALLOCATE, OWNER_ZONE + 100 * MIB, MIB));
	set_quota(3, 60, 512);
	become(USER);
	create(12);
}

static void all_users_share_a_cap(void)
{
	use_instances(13, 13);
	set_quota(64, 256, 40);
	become(USER);
	create(13);
	become(USER + 1);
	create(13);
	become(USER + 2);
	REFUSED(try_create(13), EDQUOT);
	become(0);
	create(13);
}

static void a_removed_arena_is_charged_until_it_is_unmapped(void)
{
	uint32_t *state;
	int fd;

	use_instances(14, 14);
	set_quota(64, 20, 512);
	become(USER);
	fd = create(14);
	state = map_state(fd);
	*state = 42;
	CHECK(!ioctl(fd, WEFT_IOC_REMOVE));
	close(fd);
	REFUSED(try_arena(14, WEFT_UID_SELF, 0), ENOENT);
	REFUSED(try_create(14), EDQUOT);
	CHECK(*state == 42);

	CHECK(!munmap(state, WEFT_GRANULE));
	CHECK(*map_state(create(14)) == 0);
}

static uint32_t served_flags(int fd)
{
	struct weft_arena_status status;

	CHECK(!ioctl(fd, WEFT_IOC_SERVE, &status));
	return status.flags;
}

static int try_removed(struct weft_removed_request *request)
{
	int fd = open_device();

	if (!ioctl(fd, WEFT_IOC_OPEN_REMOVED, request))
		return fd;
	close(fd);
	return -1;
}

static void only_programs_count_as_users_of_a_removed_arena(void)
{
	struct weft_removed_request request = { .instance = 900, .version = WEFT_ARENA_VERSION };
	int program = create(900), first = create(900), second;
	uint32_t *state;

	CHECK(served_flags(first) == WEFT_ARENA_USED);
	*map_state(first) = 42;
	REFUSED(try_removed(&request), ENOENT);
	CHECK(!ioctl(program, WEFT_IOC_REMOVE));
	CHECK(served_flags(first) == (WEFT_ARENA_REMOVED | WEFT_ARENA_USED));
	state = map_state(program);
	close(program);

	second = try_removed(&request);
	CHECK(second >= 0 && request.uid == 0);
	CHECK(served_flags(second) == (WEFT_ARENA_REMOVED | WEFT_ARENA_USED));
	CHECK(*map_state(second) == 42);
	REFUSED(try_removed(&request), ENOENT);

	request.cursor = 0;
	CHECK(!seteuid(USER));
	REFUSED(try_removed(&request), ENOENT);
	CHECK(!seteuid(0));

	CHECK(!munmap(state, WEFT_GRANULE));
	CHECK(served_flags(first) == WEFT_ARENA_REMOVED);
	REFUSED(try_removed(&request), ENOENT);
}

static void a_removed_arena_is_charged_while_a_daemon_maps_it(void)
{
	uint32_t *state;
	int fd;

	use_instances(901, 901);
	set_quota(64, 20, 512);
	become(USER);
	fd = create(901);
	served_flags(fd);
	state = map_state(fd);
	CHECK(!ioctl(fd, WEFT_IOC_REMOVE));
	close(fd);
	REFUSED(try_create(901), EDQUOT);

	CHECK(!munmap(state, WEFT_GRANULE));
	create(901);
}

static void create_once_parent_sleeps(void)
{
	wait_until_asleep(getppid());
	become(USER + 1);
	create(15);
}

static void a_watch_lists_each_visible_arena_once(void)
{
	int everyone, own;
	uint32_t uids[4];
	pid_t creator;

	use_instances(15, 16);
	everyone = watch(15, 0);
	become(USER);
	create(15);
	create(16);
	own = watch(15, 0);
	CHECK(read(everyone, uids, sizeof(uids)) == sizeof(*uids) && uids[0] == USER);
	CHECK(!readable(everyone, 0));

	creator = spawn(create_once_parent_sleeps);
	CHECK(readable(everyone, -1));
	CHECK(!wait_status(creator));
	CHECK(read(everyone, uids, sizeof(uids)) == sizeof(*uids) && uids[0] == USER + 1);
	REFUSED(read(everyone, uids, sizeof(uids)), EAGAIN);
	CHECK(read(own, uids, sizeof(uids)) == sizeof(*uids) && uids[0] == USER);
}

static void hold_transient_instance(void)
{
	become(USER);
	watch(17, WEFT_WATCH_TRANSIENT);
	create(17);
	raise(SIGKILL);
}

static void a_killed_daemon_leaves_no_transient_arena(void)
{
	use_instances(17, 17);
	close(create(17));
	close(watch(17, 0));
	CHECK(WTERMSIG(wait_status(spawn(hold_transient_instance))) == SIGKILL);
	REFUSED(try_arena(17, USER, 0), ENOENT);
	CHECK(try_arena(17, 0, 0) >= 0);
}

static void the_clock_page_cannot_be_written(void)
{
	use_instances(18, 18);
	check_sealed(open_device(), WEFT_CLOCK_OFFSET, getpagesize());
	check_sealed(create(18), WEFT_CLOCK_OFFSET, getpagesize());
}

static uint32_t kernel_clock_source(void)
{
	FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "r");
	char name[32];

	CHECK(file && fgets(name, sizeof(name), file));
	fclose(file);
	printf("# the kernel keeps time by %s", name);
	if (!strcmp(name, "arch_sys_counter\n"))
		return WEFT_CLOCK_CNTVCT;
	return strncmp(name, "tsc", 3) ? WEFT_CLOCK_MONOTONIC : WEFT_CLOCK_TSC;
}

static void the_clock_follows_the_kernels(void)
{
	struct weft_clock_sample sample = { .source = kernel_clock_source() };
	const struct weft_clock_page *page;
	struct weft_clock_pair before;
	int fd = open_device();

	become(USER);
	page = map(fd, WEFT_CLOCK_OFFSET, sizeof(*page), PROT_READ);
	CHECK(page->version == WEFT_CLOCK_VERSION && page->source == sample.source);

	before = (struct weft_clock_pair){ .ticks = now_ticks(sample.source), .ns = now_ns() };
	CHECK(!ioctl(fd, WEFT_IOC_CLOCK_SAMPLE, &sample));
	CHECK(before.ticks <= sample.pair.ticks && sample.pair.ticks <= now_ticks(sample.source));
	CHECK(before.ns <= sample.pair.ns && sample.pair.ns <= now_ns());
	CHECK(!(page->sequence & 1) && page->nr_pairs >= 2);
	CHECK(!memcmp(&page->pairs[page->nr_pairs - 1], &sample.pair, sizeof(sample.pair)));

	sample.source = 99;
	REFUSED(ioctl(fd, WEFT_IOC_CLOCK_SAMPLE, &sample), EINVAL);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(arenas_outlive_programs_and_differ_by_user_and_instance),
		CASE(a_file_size_limit_does_not_harm_the_creator),
		CASE(bad_requests_are_refused),
		CASE(zones_are_separate_and_the_systems_is_for_root),
		CASE(a_mapping_grows_with_no_descriptor),
		CASE(a_futex_wakes_another_process),
		CASE(the_quota_bounds_bytes_and_arenas),
		CASE(all_users_share_a_cap),
		CASE(a_removed_arena_is_charged_until_it_is_unmapped),
		CASE(only_programs_count_as_users_of_a_removed_arena),
		CASE(a_removed_arena_is_charged_while_a_daemon_maps_it),
		CASE(a_watch_lists_each_visible_arena_once),
		CASE(a_killed_daemon_leaves_no_transient_arena),
		CASE(the_clock_page_cannot_be_written),
		CASE(the_clock_follows_the_kernels),
	};

	return run_cases(cases, ARRAY_SIZE(cases), argv);
}
