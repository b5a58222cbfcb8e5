// SPDX-License-Identifier: MIT
/* weft enable-channel and disable-channel. */
#include <inttypes.h>

#include <uapi/ring.h>

#include "tools/cli/control.h"
#include "tools/cli/realtime.h"
#include "tools/cli/value.h"

enum {
	FLAG_DISCARD = FLAG_OWN,
	FLAG_OVERWRITE,
	FLAG_BLOCKING,
	FLAG_SUBBUF_SIZE,
	FLAG_NUM_SUBBUF,
	FLAG_READ_TIMER,
	FLAG_SWITCH_TIMER,
	FLAG_MONITOR_TIMER,
	FLAG_OUTPUT,
	FLAG_BUFFERS_UID,
	FLAG_BUFFERS_PID,
	FLAG_BUFFERS_GLOBAL,
	FLAG_CLOCK,
};

static const struct flag enable_flags[] = {
	DOMAIN_FLAGS,
	SESSION_FLAG,
	{ "discard", FLAG_DISCARD, NULL, "when full, lose new events (the default)" },
	{ "overwrite", FLAG_OVERWRITE, NULL, "when full, lose the oldest" },
	{ "blocking-timeout", FLAG_BLOCKING, "TIME", "when full, wait this long, or \"inf\"" },
	{ "subbuf-size", FLAG_SUBBUF_SIZE, "SIZE", "default: 512k, and 1M in the kernel" },
	{ "num-subbuf", FLAG_NUM_SUBBUF, "COUNT", "for each CPU (default: 4)" },
	{ "read-timer", FLAG_READ_TIMER, "TIME",
	  "poll this often, so that no probe wakes the daemon" },
	{ "switch-timer", FLAG_SWITCH_TIMER, "TIME", "have each event on disk within this time" },
	{ "tracefile-size", 'C', "SIZE", "start a new file at this size" },
	{ "tracefile-count", 'W', "COUNT", "keep this many files for each CPU" },
	{ "buffers-uid", FLAG_BUFFERS_UID, NULL, "one set of buffers for each user (the default)" },
	{ "buffers-pid", FLAG_BUFFERS_PID, NULL, "the same, and add the context vpid" },
	{ "buffers-global", FLAG_BUFFERS_GLOBAL, NULL, "one set, as the kernel always has" },
	{ "clock", FLAG_CLOCK, "KIND", "ordered, or fast, which may misorder across CPUs" },
	REALTIME_FLAGS,
	{ "output", FLAG_OUTPUT, "mmap", "the only kind" },
	{ "monitor-timer", FLAG_MONITOR_TIMER, "0", "the only period" },
	{ 0 },
};

static json_t *settings;
static int buffers_key;
static bool overwrite, discard, blocking;

static void setting_set(const char *key, json_t *value)
{
	if (!settings)
		settings = json_object();
	json_object_set_new(settings, key, value);
}

static void number_set(const char *key, uint64_t number)
{
	setting_set(key, json_integer((json_int_t)number));
}

static uint64_t round_up(const char *flag, uint64_t value, uint64_t least)
{
	uint64_t rounded = power_of_2_from(value > least ? value : least);

	if (!value || rounded > INT64_MAX)
		usage_error("%s cannot be %" PRIu64, flag, value);
	if (rounded != value)
		say("warning: %s is rounded up to %" PRIu64, flag, rounded);
	return rounded;
}

static void blocking_take(const char *value)
{
	bool unbounded = !strcmp(value, "inf") || !strcmp(value, "-1");
	uint64_t timeout_us =
		unbounded ? 0 : duration_parse("--blocking-timeout", value) / NS_PER_US;

	blocking = unbounded || timeout_us;
	number_set("timeout_us", timeout_us);
}

static void buffers_take(int key)
{
	if (buffers_key && buffers_key != key)
		usage_error(
			"a channel takes one of --buffers-uid, --buffers-pid and --buffers-global");
	buffers_key = key;
}

static void enable_take_flag(int key, const char *value)
{
	overwrite |= key == FLAG_OVERWRITE;
	discard |= key == FLAG_DISCARD;
	if (key == FLAG_BLOCKING)
		blocking_take(value);
	else if (key == FLAG_SUBBUF_SIZE)
		number_set("block_bytes",
			   round_up("--subbuf-size", size_parse("--subbuf-size", value),
				    WEFT_MIN_BLOCK_BYTES));
	else if (key == FLAG_NUM_SUBBUF)
		number_set("blocks",
			   round_up("--num-subbuf", count_parse("--num-subbuf", value), 2));
	else if (key == FLAG_READ_TIMER)
		number_set("read_timer_us", duration_parse("--read-timer", value) / NS_PER_US);
	else if (key == FLAG_SWITCH_TIMER)
		number_set("switch_timer_us", duration_parse("--switch-timer", value) / NS_PER_US);
	else if (key == 'C')
		number_set("file_bytes", size_parse("--tracefile-size", value));
	else if (key == 'W')
		number_set("file_count", count_parse("--tracefile-count", value));
	else if (key == FLAG_CLOCK)
		setting_set("fast_clock", json_boolean(clock_kind_is_fast(value)));
	else if (key == FLAG_OUTPUT && strcmp(value, "mmap") != 0)
		usage_error("--output=%s is not supported: buffers are always mapped", value);
	else if (key == FLAG_MONITOR_TIMER && duration_parse("--monitor-timer", value))
		usage_error(
			"--monitor-timer=%s is not supported: nothing samples how full a buffer is",
			value);
	else if (key >= FLAG_BUFFERS_UID && key <= FLAG_BUFFERS_GLOBAL)
		buffers_take(key);
	else if (!realtime_flag_take(&settings, key, value))
		control_take_flag(key, value);
}

static void channels_switch(const char *verb, int argc, char **argv, const char *outcome)
{
	AUTO_JSON *names = NULL;
	json_t *name;
	size_t i;

	operands_expect(argc, argv, 1, 1, "a name, or names with commas between");
	names_add(&names, argv[0]);
	json_array_foreach(names, i, name) {
		AUTO_JSON *reply = NULL;

		control.channel = item_text(name);
		reply = control_call(control_domain_request(verb, json_copy(settings)));
		tell("Channel %s of session %s is %s.", control.channel, text_of(reply, "session"),
		     outcome);
	}
}

static int enable_run(int argc, char **argv)
{
	if (overwrite && (discard || blocking))
		usage_error("--overwrite excludes %s",
			    discard ? "--discard" : "--blocking-timeout");
	if (buffers_key && control.user != control.kernel &&
	    control.kernel != (buffers_key == FLAG_BUFFERS_GLOBAL))
		usage_error(
			"--buffers-global is for -k, and --buffers-uid and --buffers-pid are for -u");
	if (overwrite || blocking || discard)
		setting_set("mode", json_string(overwrite ? "overwrite" :
						blocking  ? "block" :
							    "discard"));
	if (buffers_key == FLAG_BUFFERS_PID)
		setting_set("per_pid", json_true());
	channels_switch("enable-channel", argc, argv, "enabled");
	return EXIT_SUCCESS;
}

static int disable_run(int argc, char **argv)
{
	channels_switch("disable-channel", argc, argv, "disabled");
	return EXIT_SUCCESS;
}

const struct command enable_channel_command = {
	.name = "enable-channel",
	.operands = "NAME[,NAME]...",
	.summary = "Make a channel, or enable one again",
	.details = "A TIME is in microseconds, unless it ends in ns, us, ms, s, m or h.",
	.flags = enable_flags,
	.take_flag = enable_take_flag,
	.run = enable_run,
};

const struct command disable_channel_command = {
	.name = "disable-channel",
	.operands = "NAME[,NAME]...",
	.summary = "Stop a channel from recording, and keep its rules",
	.flags = (const struct flag[]){ DOMAIN_FLAGS, SESSION_FLAG, { 0 } },
	.run = disable_run,
};
