// SPDX-License-Identifier: MIT
/*
 * The direct decoder gives the values that were in the rings, and the losses that were written.
 * libbabeltrace2 gives the same, with the same names, types and times. A seek changes nothing after
 * its time, and keeps the events that are to be recalled.
 */
#include <inttypes.h>

#include "tests/fuzz/traces.h"
#include "tools/decode/metadata.h"

#define EVENT(found, index) (&g_array_index((found)->events, struct found_event, index))

void harness_init(void)
{
}

static void truth_check(const struct written *written, const struct found *found)
{
	REQUIRE(!found->has_failed && !found->damages->len, "%s", found->damages->str);
	for (unsigned int i = 0; i < written->nr_streams; i++)
		REQUIRE(!strcmp(written->values[i], found->values[i]->str),
			"ring %u has\n%s\nand its stream has\n%s", i, written->values[i],
			found->values[i]->str);
	REQUIRE(!memcmp(&written->losses, &found->losses, sizeof(found->losses)),
		"%" PRIu64 " events and %" PRIu64 " packets were lost", written->losses.nr_events,
		written->losses.nr_packets);
}

static bool is_needed(const struct found_event *event, int64_t begin_ns)
{
	return event->ns >= begin_ns || event->id % 3 == 0;
}

static void seek_check(const char *folder, const struct found *whole)
{
	int64_t begin_ns = EVENT(whole, choose(whole->events->len))->ns + choose(2);
	struct found part;
	guint next = 0;

	found_read(&part, folder, false, begin_ns);
	REQUIRE(!part.damages->len, "%s", part.damages->str);
	for (guint i = 0; i < whole->events->len; i++) {
		bool is_there = next < part.events->len &&
				!strcmp(EVENT(whole, i)->line, EVENT(&part, next)->line);

		REQUIRE(is_there || !is_needed(EVENT(whole, i), begin_ns),
			"a seek to %" PRId64 " misses %s", begin_ns, EVENT(whole, i)->line);
		next += is_there;
	}
	REQUIRE(next == part.events->len, "a seek adds %s", EVENT(&part, next)->line);
	REQUIRE(part.losses.nr_packets <= whole->losses.nr_packets, "a seek makes up a loss");
	REACHED(next < whole->events->len, "seeks that leave events out");
	found_free(&part);
}

static void cases_count(const struct written *written, const struct found *found)
{
	AUTO_FREE char *path = format_text("%s/metadata", written->folder);
	g_autofree char *text = file_load(path).data;
	g_autoptr(GPtrArray) pool = pool_new();

	REQUIRE(metadata_parse(text, pool), "the decoder leaves %s to the library", path);
	REACHED(strstr(text, "enum : integer"), "enumerations");
	REACHED(strstr(text, "floating_point"), "real numbers");
	REACHED(strstr(text, "byte_order = be"), "big-endian numbers");
	REACHED(strstr(text, "_length];"), "sequences");
	REACHED(strstr(text, "_callstack_user["), "contexts of no fixed size");
	REACHED(strstr(found->values[0]->str, " 0\"\" "), "empty strings");
	REACHED(found->losses.nr_events, "lost events");
	REACHED(found->losses.nr_packets, "lost packets");
	REACHED(written->is_compressed, "compressed traces");
	for (guint i = 0; i < found->events->len; i++) {
		uint32_t id = EVENT(found, i)->id;

		REACHED(id < CTF_ID_WIDE, "events with ids of 8 bits");
		REACHED(id >= CTF_ID_WIDE && id <= UINT16_MAX, "events with ids of 16 bits");
		REACHED(id > UINT16_MAX, "events with ids of 32 bits");
	}
}

void harness_run(void)
{
	struct found direct, library;
	struct written written;

	written_choose(&written, true);
	found_read(&direct, written.folder, false, INT64_MIN);
	truth_check(&written, &direct);
	cases_count(&written, &direct);
	if (direct.events->len)
		seek_check(written.folder, &direct);
	if (direct.events->len && !written.is_compressed) {
		found_read(&library, written.folder, true, INT64_MIN);
		truth_check(&written, &library);
		found_compare(&direct, &library);
		found_free(&library);
	}
	found_free(&direct);
	written_free(&written);
}
