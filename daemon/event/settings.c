// SPDX-License-Identifier: MIT
#include "daemon/event/settings.h"

#include <inttypes.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "daemon/base/cpus.h"
#include "daemon/event/realtime.h"

#define MEMORY_DIVISOR 32

static const char mode_names[][12] = {
	[WEFT_MODE_DISCARD] = "discard",
	[WEFT_MODE_OVERWRITE] = "overwrite",
	[WEFT_MODE_BLOCK] = "block",
};

/* clang-format off */
#define SETTING(name, most) { #name, offsetof(struct channel_settings, name), most }
/* clang-format on */

static const struct setting {
	char name[22];
	uint16_t offset;
	uint64_t most; /* 1 for a truth value */
} table[] = {
	SETTING(timeout_us, UINT32_MAX),
	SETTING(block_bytes, INT64_MAX),
	SETTING(blocks, WEFT_MAX_RING_BYTES / WEFT_MIN_BLOCK_BYTES),
	SETTING(read_timer_us, UINT32_MAX),
	SETTING(switch_timer_us, UINT32_MAX),
	SETTING(file_bytes, INT64_MAX),
	SETTING(file_count, UINT32_MAX),
	SETTING(drain_priority, MAX_DRAIN_PRIORITY),
	SETTING(realtime, 1),
	SETTING(sized, 1),
	SETTING(per_pid, 1),
	SETTING(fast_clock, 1),
	SETTING(retain, 1),
};

static int mode_parse(struct channel_settings *settings, const char *name, struct error *error)
{
	for (size_t mode = 0; mode < ARRAY_SIZE(mode_names); mode++) {
		settings->mode = mode;
		if (!strcmp(name, mode_names[mode]))
			return 0;
	}
	return fail(error, "a channel's mode is discard, overwrite or block, not \"%s\".", name);
}

static int settings_check(const struct channel_settings *settings, enum domain domain,
			  struct error *error)
{
	if (!IS_POWER_OF_2(settings->block_bytes) || settings->block_bytes < WEFT_MIN_BLOCK_BYTES ||
	    !IS_POWER_OF_2(settings->blocks) || settings->blocks < 2)
		return fail(
			error,
			"a buffer is a power of two of sub-buffers, at least 2, and each a power of two of bytes, at least 4 KiB.");
	if (settings->block_bytes > WEFT_MAX_RING_BYTES / settings->blocks)
		return fail(
			error,
			"%" PRIu64
			" sub-buffers of %s are past the limit of %s for each CPU.\nLower --subbuf-size or --num-subbuf.",
			settings->blocks, SIZE_TEXT(settings->block_bytes),
			SIZE_TEXT(WEFT_MAX_RING_BYTES));
	if (settings->retain && (domain == DOMAIN_KERNEL || settings->mode == WEFT_MODE_OVERWRITE))
		return fail(error, "only programs' events are retained, and never overwritten.");
	if (settings->file_count && !settings->file_bytes)
		return fail(error,
			    "a count of trace files needs a size for them.\nAdd --tracefile-size.");
	if (settings->file_bytes && settings->file_bytes < WEFT_MIN_BLOCK_BYTES)
		return fail(error, "a trace file cannot be limited to less than 4 KiB.");
	if (domain == DOMAIN_KERNEL && (settings->mode == WEFT_MODE_BLOCK || settings->per_pid))
		return fail(error, "a kernel channel cannot %s.",
			    settings->per_pid ? "have buffers by process" : "wait for room");
	return 0;
}

uint64_t settings_memory_share(void)
{
	struct sysinfo machine;

	return sysinfo(&machine) ? UINT64_MAX :
				   (uint64_t)machine.totalram * machine.mem_unit / MEMORY_DIVISOR;
}

/*
 * Shrinks a kernel channel's default sizes to fit the machine's memory. A user channel is fitted
 * later to each arena, together with its spare rings.
 */
static void kernel_sizes_fit(struct channel_settings *settings)
{
	uint64_t most_bytes = settings_memory_share();
	struct cpus cpus;

	cpus_read(&cpus);
	while (settings->blocks * settings->block_bytes * cpus.nr_online > most_bytes) {
		if (settings->blocks > DEFAULT_BLOCKS)
			settings->blocks /= 2;
		else if (settings->block_bytes > MIN_DEFAULT_BLOCK_BYTES)
			settings->block_bytes /= 2;
		else
			break;
	}
}

int settings_parse(struct channel_settings *settings, const json_t *message, enum domain domain,
		   struct error *error)
{
	const char *mode = json_string_value(json_object_get(message, "mode"));
	const char *drain_cpus = json_string_value(json_object_get(message, "drain_cpus"));
	int count = (mode && strcmp(mode, mode_names[WEFT_MODE_DISCARD]) != 0) +
		    (drain_cpus && *drain_cpus);

	*settings = (struct channel_settings){
		.block_bytes = domain == DOMAIN_KERNEL ? DEFAULT_KERNEL_BLOCK_BYTES :
							 DEFAULT_USER_BLOCK_BYTES,
		.blocks = DEFAULT_BLOCKS,
		.sized = json_object_get(message, "block_bytes") ||
			 json_object_get(message, "blocks"),
	};
	if (drain_cpus && strlen(drain_cpus) >= sizeof(settings->drain_cpus))
		return fail(error,
			    "a list of CPUs has at most %zu characters.\nUse ranges, as in 0-7.",
			    sizeof(settings->drain_cpus) - 1);
	if (drain_cpus)
		memcpy(settings->drain_cpus, drain_cpus, strlen(drain_cpus));
	if (mode && mode_parse(settings, mode, error))
		return -1;
	for (const struct setting *setting = table; setting < table + ARRAY_SIZE(table);
	     setting++) {
		const json_t *value = json_object_get(message, setting->name);
		uint64_t number = (uint64_t)json_integer_value(value);
		void *place = (char *)settings + setting->offset;

		if (!value)
			continue;
		if (number > setting->most)
			return fail(error,
				    "the channel's %s is %" PRIu64 ", and the limit is %" PRIu64
				    ".",
				    setting->name, number, setting->most);
		if (setting->most == 1)
			*(bool *)place = json_is_true(value);
		else
			*(uint64_t *)place = number;
		count++;
	}
	if (settings_check(settings, domain, error) || realtime_settle(settings, error))
		return -1;
	if (domain == DOMAIN_KERNEL && !settings->sized)
		kernel_sizes_fit(settings);
	return count;
}

json_t *settings_json(const struct channel_settings *settings)
{
	json_t *object = json_pack("{ss ss}", "mode", mode_names[settings->mode], "drain_cpus",
				   settings->drain_cpus);

	for (const struct setting *setting = table; setting < table + ARRAY_SIZE(table);
	     setting++) {
		const void *place = (const char *)settings + setting->offset;

		json_object_set_new(object, setting->name,
				    setting->most == 1 ?
					    json_boolean(*(const bool *)place) :
					    json_integer((json_int_t) * (const uint64_t *)place));
	}
	return object;
}
