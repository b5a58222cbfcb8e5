// SPDX-License-Identifier: MIT
#include "tools/recover/facts.h"

#include <string.h>
#include <sys/param.h>

#include "tools/recover/log.h"

static void text_copy(char *to, size_t size_bytes, const json_t *text)
{
	AUTO_FREE char *bytes = wire_bytes(text);

	snprintf(to, size_bytes, "%s", bytes);
}

static bool has_only_early(const struct recording *recording)
{
	bool any = false;

	for_each_entry(entry, recording)
	{
		if (entry->kind != WEFT_EXTENT_LOG && !(entry->flags & WEFT_EXTENT_EARLY))
			return false;
		any |= entry->kind != WEFT_EXTENT_LOG;
	}
	return any;
}

static void identity_read(struct recording *recording)
{
	const struct weft_region_machine *machine = recording->log.machine;
	const struct weft_region_beat *beat = recording->log.beat;
	int64_t offset_ns = beat ? salvage_offset_bound(beat->epoch_offset_ns) : 0;
	uint64_t created_s = json_count(recording->session, "created");

	text_copy(recording->name, sizeof(recording->name),
		  json_object_get(recording->session, "name"));
	if (!*recording->name)
		snprintf(recording->name, sizeof(recording->name), "%s",
			 has_only_early(recording) ? "early" : "unnamed");
	file_name_make(recording->name, sizeof(recording->name));
	text_copy(recording->machine.boot_id, sizeof(recording->machine.boot_id),
		  json_object_get(recording->session, "boot_id"));
	boot_id_check(recording->machine.boot_id);
	memcpy(recording->system.sysname, "Linux", sizeof("Linux"));
	recording->machine.system = &recording->system;
	if (machine) {
		memcpy(recording->machine.hostname, machine->hostname, sizeof(machine->hostname));
		memcpy(recording->system.release, machine->release,
		       sizeof(recording->system.release) - 1);
	}
	if (!created_s)
		created_s = (uint64_t)MAX(offset_ns + (int64_t)recording->began_ns, 0) / NS_PER_S;
	recording->identity = (struct trace_identity){
		.name = recording->name,
		.created = (time_t)(created_s % (SALVAGE_MAX_TIME_NS / NS_PER_S * 4)),
		.epoch_offset_ns = offset_ns,
		.machine = &recording->machine,
	};
}

/* Takes over the gaps that the session had, with times that readers can count. */
static void gaps_read(struct recording *recording)
{
	struct gap_list list;
	struct notes noted;

	notes_init(&noted);
	gaps_restore(&noted, json_object_get(recording->session, "gaps"));
	list = gaps_select(&noted, 0, 0);
	for (size_t i = 0; i < list.count; i++) {
		struct gap gap = list.items[i];

		gap.begin_ns = time_bound(gap.begin_ns);
		gap.end_ns = gap.end_ns == GAP_OPEN ? GAP_OPEN : time_bound(gap.end_ns);
		gap_note(&recording->notes, &gap, "%s", list.items[i].subject);
	}
	free(list.items);
	notes_free(&noted);
}

static void times_read(struct recording *recording)
{
	const struct log *log = &recording->log;
	uint64_t first_ns = log->machine ? time_bound(log->machine->began_ns) : 0;
	uint64_t began_ns = json_count(json_object_get(recording->session, "gaps"), "began_ns");

	recording->began_ns = began_ns ? time_bound(began_ns) : first_ns;
	recording->window_begin_ns = recording->began_ns;
	recording->earliest_ns = UINT64_MAX;
	recording->written_back_ns = log->beat ? time_bound(log->beat->pair.ns) : first_ns;
	recording->alive_ns = MAX(recording->written_back_ns, recording->began_ns);
	if (log->ending)
		recording->alive_ns = MAX(recording->alive_ns, time_bound(log->ending->pair.ns));
	gaps_start(&recording->notes, MAX(MIN(first_ns, recording->began_ns), 1));
}

static bool has_extent(const struct recording *recording, uint64_t seed)
{
	for_each_entry(entry, recording)
	{
		if (entry->channel.seed == seed)
			return true;
	}
	return false;
}

/* Each channel has an entry, and the session's note names it. Either shows that the other is gone.
 */
static bool lacks_extent(const struct recording *recording)
{
	const json_t *channel, *buffer;
	size_t i, j;

	json_for_each(json_object_get(recording->session, "channels"), i, channel) {
		json_for_each(json_object_get(channel, "buffers"), j, buffer) {
			if (!has_extent(recording, json_count(buffer, "seed")))
				return true;
		}
	}
	return !recording->session && recording->nr_entries > 1 && !has_only_early(recording);
}

struct recording *recording_create(struct image *image, const struct weft_region_entry *entries,
				   unsigned int nr_entries, bool is_live)
{
	struct recording *recording = NEW(struct recording);
	const struct log *log = &recording->log;
	bool is_damaged = false;

	recording->image = image;
	recording->entries = entries;
	recording->nr_entries = nr_entries;
	recording->is_live = is_live;
	CDS_INIT_LIST_HEAD(&recording->traces);
	notes_init(&recording->notes);
	log_read(recording);
	recording->session = recording_json_note(recording, NOTE_SESSION, 0, &is_damaged);
	times_read(recording);
	identity_read(recording);

	gaps_read(recording);
	/* While a recording is live, its notes and entries may change as they are read. */
	if (is_damaged && (!is_live || !recording->session))
		recording_note_damage(recording, "the session's note", 0);
	else if (!is_live &&
		 (image_lacks_entry(image, entries->recording) || lacks_extent(recording)))
		recording_note_damage(recording, "the directory", 0);
	if (!log->beat || recording->ended == ENDED_UNKNOWN)
		recording_note_damage(recording, log->beat ? "the ending" : "the date", 0);
	if (log->beat && log->ending && log->beat->serial < log->ending->serial / 2)
		recording_note_damage(recording, "the last write-back", recording->written_back_ns);
	return recording;
}

void recording_destroy(struct recording *recording)
{
	notes_free(&recording->notes);
	json_decref(recording->session);
	free(recording);
}

bool recording_has_content(const struct recording *recording)
{
	for_each_entry(entry, recording)
	{
		if (entry->kind == WEFT_EXTENT_KERNEL || entry->kind == WEFT_EXTENT_USER)
			return true;
	}
	return recording->ended == ENDED_PANIC;
}
