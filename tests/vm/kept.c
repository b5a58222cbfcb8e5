// SPDX-License-Identifier: MIT
/* Kernel channels that outlive their descriptor, and their taps. */

#include <sys/prctl.h>

#include "channel.h"

#define KEY(n) (0xabcdef0000000000ULL + (n))
#define RENAME_ID "/sys/kernel/tracing/events/task/task_rename/id"

static int keep(const struct channel *channel, __u64 key)
{
	return ioctl(channel->fd, WEFT_IOC_KEEP, &key);
}

static int drop(__u64 key)
{
	return ioctl(open_device(), WEFT_IOC_DROP, &key);
}

static int try_reopen(struct channel *channel, uint64_t key)
{
	struct weft_reopen_request request = { .key = key };

	channel->fd = open_device();
	if (ioctl(channel->fd, WEFT_IOC_REOPEN, &request))
		return -1;
	channel->request = request.channel;
	map_channel(channel);
	return 0;
}

/* It takes the common fields, and the four bytes after them. */
static struct weft_tap_request rename_tap(void)
{
	struct weft_tap_request tap = { .plan = { .start = 0, .end = 12 },
					.origin = "task:task_rename" };
	FILE *file = fopen(RENAME_ID, "r");
	char text[16];

	CHECK(file && fgets(text, sizeof(text), file));
	fclose(file);
	tap.event = (uint32_t)strtoul(text, NULL, 10);
	tap.record_id = WEFT_KERNEL_TAPS + tap.event;
	return tap;
}

static void rename_self(void)
{
	CHECK(!prctl(PR_SET_NAME, "renamed"));
}

static uint64_t next_key;
static pid_t parent;

/* As a daemon would: it reads the first two marks, and is killed. */
static void record_and_die(void)
{
	struct channel channel = open_default_channel();
	struct weft_tap_request tap = rename_tap();

	CHECK(!keep(&channel, next_key) && !track(&channel, parent));
	CHECK(ioctl(channel.fd, WEFT_IOC_TAP, &tap) == WEFT_TAP_STARTS);
	select_marks(&channel);
	CHECK(!track(&channel, getpid()));
	emit_marks(0, 5);
	CHECK(!set_tail(&channel, 0, channel.pos + 2 * ENTRY_BYTES));
	raise(SIGKILL);
}

static void leave_channel(uint64_t key)
{
	next_key = key;
	parent = getpid();
	CHECK(WTERMSIG(wait_status(spawn(record_and_die))) == SIGKILL);
}

static void a_kept_channel_records_on_with_no_daemon(void)
{
	struct channel channel, second;

	leave_channel(KEY(1));
	emit_marks(5, 5);
	CHECK(!try_reopen(&channel, KEY(1)) && channel.request.ring_bytes == 1 << 20);
	expect_marks(&channel, 2, 8);
	REFUSED(try_reopen(&second, KEY(1)), EBUSY);
	CHECK(!drop(KEY(1)));

	/* Dropped while it is open, it lasts as long as any other. */
	emit_marks(10, 1);
	expect_marks(&channel, 10, 1);
	REFUSED(try_reopen(&second, KEY(1)), ENOENT);
}

static void a_kept_channel_keeps_its_taps(void)
{
	struct channel channel;

	leave_channel(KEY(2));
	rename_self();
	CHECK(!try_reopen(&channel, KEY(2)) && !drop(KEY(2)));
	for (int i = 0; i < 3; i++)
		expect(&channel, MARK_ID);
	expect(&channel, WEFT_KERNEL_TAPS + rename_tap().event);

	/* A selection for which it was not staged again stops it. */
	select_marks(&channel);
	rename_self();
	CHECK(!next_record(&channel));
}

static void keys_are_roots_and_unique(void)
{
	struct channel channel = open_default_channel(), other;

	leave_channel(KEY(3));
	REFUSED(keep(&channel, KEY(3)), EEXIST);
	CHECK(!keep(&channel, KEY(4)));
	REFUSED(keep(&channel, KEY(5)), EEXIST);
	become(USER);
	REFUSED(try_reopen(&other, KEY(3)), EPERM);
	REFUSED(drop(KEY(3)), EPERM);
	become(0);
	CHECK(!drop(KEY(3)) && !drop(KEY(4)));
	REFUSED(drop(KEY(3)), ENOENT);
	REFUSED(try_reopen(&other, KEY(3)), ENOENT);
}

static void bad_taps_are_refused(void)
{
	struct channel channel = open_default_channel();
	struct weft_tap_request good = rename_tap(),
				bad[9] = { good, good, good, good, good, good, good, good, good };

	bad[0].flags = 1U << 31;
	bad[1].plan.start = 16;
	bad[2].plan.nr_steps = WEFT_MAX_REPACK_STEPS + 1;
	bad[3].plan.nr_steps = bad[4].plan.nr_steps = 1;
	bad[3].plan.steps[0].offset = 9;
	bad[4].plan.steps[0].kind = WEFT_NR_REPACK_KINDS;
	bad[5].event = UINT16_MAX + 1;
	memset(bad[6].origin, ':', sizeof(bad[6].origin));
	strcpy(bad[7].origin, "task_rename");
	bad[8].record_id = WEFT_KERNEL_SYSCALLS;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		REFUSED(ioctl(channel.fd, WEFT_IOC_TAP, &bad[i]), EINVAL);
	good.event = UINT16_MAX;
	REFUSED(ioctl(channel.fd, WEFT_IOC_TAP, &good), ENOENT);
	good = rename_tap();
	strcpy(good.origin, "task:task_newtask");
	REFUSED(ioctl(channel.fd, WEFT_IOC_TAP, &good), ENOENT);
	strcpy(good.origin, "task:nothing");
	REFUSED(ioctl(channel.fd, WEFT_IOC_TAP, &good), ENOENT);
	REFUSED(ioctl(channel.fd, WEFT_IOC_STRINGS, &(struct weft_strings_request){ 0, 1 }),
		EINVAL);
	REFUSED(ioctl(channel.fd, WEFT_IOC_STRINGS, &(struct weft_strings_request){ MARK_ID, 64 }),
		EINVAL);
}

/* The harness removes the module, which must then free it. */
static void one_is_left_for_the_module_to_free(void)
{
	leave_channel(KEY(6));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_kept_channel_records_on_with_no_daemon),
		CASE(a_kept_channel_keeps_its_taps),
		CASE(keys_are_roots_and_unique),
		CASE(bad_taps_are_refused),
		CASE(one_is_left_for_the_module_to_free),
	};

	move_to_cpu(0);
	return run_cases(cases, ARRAY_SIZE(cases), argv);
}
