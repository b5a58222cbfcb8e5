// SPDX-License-Identifier: MIT
#include "tools/read/kept.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/base/wire.h"
#include "tools/cli/text.h"
#include "tools/decode/clock-map.h"
#include "tools/sieve/kept-format.h"

/* The file lies beside kernel/ and ust/, and a user's trace is ust/uid/UID/64-bit. */
#define MAX_LEVELS 4
#define MAX_KEPT_BYTES (256 * MIB)

/* No time, duration or count is greater, so no sum of a few overflows. */
#define MOST_NUMBER (-LEAST_TIME_NS - 1)

const char cause_left_out[] = "left_out", cause_maps_left_out[] = "maps_left_out";

/* Returns the path of the file of the trace's recording, or NULL. */
static char *file_find(const char *trace)
{
	g_autofree char *folder = realpath(trace, NULL);
	const char *name = folder ? basename(folder) : "";
	int nr_levels = !strcmp(name, "kernel") || !strcmp(name, "observed") ? 1 :
			g_str_has_suffix(name, "-bit")			     ? MAX_LEVELS :
									       0;
	char *path;

	if (!folder || !nr_levels)
		return NULL;
	for (int i = 0; i < nr_levels && strrchr(folder, '/'); i++)
		*strrchr(folder, '/') = '\0';
	path = g_strconcat(folder, "/" KEPT_FILE, NULL);
	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
		g_clear_pointer(&path, g_free);
	return path;
}

static bool is_number(const json_t *value)
{
	return json_is_integer(value) && json_integer_value(value) >= 0 &&
	       json_integer_value(value) <= MOST_NUMBER;
}

static bool has_numbers(const json_t *object, const char *const *keys)
{
	while (*keys && is_number(json_object_get(object, *keys)))
		keys++;
	return !*keys;
}

static bool is_pair(const json_t *pair)
{
	return is_number(json_array_get(pair, 0)) && is_number(json_array_get(pair, 1));
}

static int64_t pair_get(const json_t *pair, size_t index)
{
	return json_integer_value(json_array_get(pair, index));
}

static bool span_check(const json_t *row)
{
	static const char *const keys[] = { "count",   "total_ns", "min_ns",   "max_ns",    "slow",
					    "unwound", "open",	   "unpaired", "near_loss", NULL };
	uint64_t left = json_count(row, "count");
	int64_t total_ns = 0;
	json_t *pair;
	size_t i;

	json_array_foreach(json_object_get(row, "durations"), i, pair) {
		if (!is_pair(pair) || !pair_get(pair, 0) || (uint64_t)pair_get(pair, 0) > left ||
		    (total_ns += pair_get(pair, 1)) > MOST_NUMBER)
			return false;
		left -= (uint64_t)pair_get(pair, 0);
	}
	return !left && json_is_string(json_object_get(row, "name")) && has_numbers(row, keys);
}

static bool facts_check(const json_t *facts)
{
	static const char *const keys[] = { "slower_than_ns", "begin_ns", "end_ns", NULL };
	static const char *const slow_keys[] = { "begin_ns", "duration_ns", NULL };
	int64_t offset_ns = json_integer_value(json_object_get(facts, "clock_offset_ns"));
	int64_t last_ns = (int64_t)json_count(facts, "begin_ns");
	bool is_sound = has_numbers(facts, keys) &&
			json_is_integer(json_object_get(facts, "clock_offset_ns")) &&
			offset_ns >= LEAST_TIME_NS && offset_ns <= MOST_TIME_NS - MOST_NUMBER &&
			json_is_array(json_object_get(facts, "stretches"));
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(facts, "stretches"), i, item) {
		is_sound &= is_pair(item) && last_ns <= pair_get(item, 0) &&
			    pair_get(item, 0) <= pair_get(item, 1);
		last_ns = pair_get(item, 1);
	}
	json_array_foreach(json_object_get(facts, "spans"), i, item)
		is_sound &= span_check(item);
	json_array_foreach(json_object_get(facts, "slowest"), i, item)
		is_sound &= json_is_string(json_object_get(item, "name")) &&
			    has_numbers(item, slow_keys);
	return is_sound;
}

static json_t *facts_read(const char *path, struct error *error)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	AUTO_FREE char *shown = text_escape(path);
	g_autofree char *text = NULL;
	AUTO_JSON *facts = NULL;
	struct stat st;

	if (fd < 0 || fstat(fd, &st)) {
		fail(error, "cannot read \"%s\": %s.", shown, strerror(errno));
		return NULL;
	}
	if (st.st_size <= (off_t)MAX_KEPT_BYTES) {
		text = g_malloc0((size_t)st.st_size + 1);
		if (read(fd, text, (size_t)st.st_size) > 0)
			facts = json_loads(text, 0, NULL);
	}
	if (json_count(facts, "weft_kept") > KEPT_FORMAT)
		fail(error,
		     "\"%s\" is of a later release.\n      Read the trace with that release.",
		     shown);
	else if (!json_count(facts, "weft_kept") || !facts_check(facts))
		fail(error,
		     "\"%s\" is damaged, so it is not known what --slower-than left out.\n"
		     "      If this is a copy, copy it again.",
		     shown);
	else
		return json_incref(facts);
	return NULL;
}

/* Both times are of the trace's clock, and are within what was left out. */
static void left_out_add(GArray *losses, const json_t *facts, int64_t from_ns, int64_t to_ns)
{
	int64_t offset_ns = json_integer_value(json_object_get(facts, "clock_offset_ns"));
	const json_t *maps_until = json_object_get(facts, "maps_until_ns");
	bool has_maps = !json_is_integer(maps_until) || json_integer_value(maps_until) > to_ns;
	const char *boot_id = json_string_value(json_object_get(facts, "boot_id"));
	const char *host = g_intern_string(json_string_value(json_object_get(facts, "host")));

	boot_id = boot_id && *boot_id ? g_intern_string(boot_id) : NULL;
	offset_ns += clock_redating_ns(clock_map_find(host, boot_id), offset_ns);
	for (int kernel = 0; kernel <= 1 && from_ns <= to_ns; kernel++) {
		const struct trace_loss added = {
			.kernel = kernel,
			.host = host,
			.boot_id = boot_id,
			.has_times = true,
			.begin_ns = time_add(from_ns, offset_ns, 0),
			.end_ns = to_ns == LOSS_OPEN ? LOSS_OPEN : time_add(to_ns, offset_ns, 0),
			.stream = "",
			.cause = has_maps ? cause_left_out : cause_maps_left_out,
		};

		g_array_append_val(losses, added);
	}
}

/* A recorder that was killed may have stored events of which it had not told yet. */
static void facts_apply(GArray *losses, const json_t *facts)
{
	int64_t from_ns = (int64_t)json_count(facts, "begin_ns");
	json_t *stretch;
	size_t i;

	json_array_foreach(json_object_get(facts, "stretches"), i, stretch) {
		left_out_add(losses, facts, from_ns, pair_get(stretch, 0) - 1);
		from_ns = pair_get(stretch, 1) + 1;
	}
	left_out_add(losses, facts, from_ns,
		     json_flag(facts, "finished") ? (int64_t)json_count(facts, "end_ns") :
						    LOSS_OPEN);
}

int kept_read(struct kept *kept, GArray *losses, const struct found_traces *found,
	      struct error *error)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	bool is_alone = true;

	g_clear_pointer(&kept->facts, json_decref);
	for (guint i = 0; i < found->traces->len; i++) {
		char *path = file_find(((struct trace_folder *)found->traces->pdata[i])->path);

		is_alone &= path != NULL;
		if (!path || !g_hash_table_add(seen, path))
			continue;
		json_decref(kept->facts);
		kept->facts = facts_read(path, error);
		if (!kept->facts)
			return -1;
		facts_apply(losses, kept->facts);
	}
	kept->is_sieved = kept->facts;
	if (!is_alone || g_hash_table_size(seen) > 1)
		g_clear_pointer(&kept->facts, json_decref);
	return 0;
}
