// SPDX-License-Identifier: MIT
#include "tools/recover/recording.h"

#include <sys/param.h>

/* The daemon's are far smaller. Parsed, JSON takes many times its size. */
#define MAX_JSON_BYTES (4 * MIB)

void *recording_note(struct recording *recording, enum note_topic topic, uint64_t seed,
		     size_t *size_bytes, bool *is_damaged)
{
	for (unsigned int i = recording->nr_entries; i--;) {
		const struct weft_region_entry *entry = &recording->entries[i];
		void *bytes;

		if (entry->kind != WEFT_EXTENT_NOTE || entry->note_topic != topic ||
		    entry->note_seed != seed)
			continue;
		*size_bytes = (size_t)MIN(MIN(entry->note_bytes, entry->size_bytes),
					  WEFT_MAX_RING_BYTES / 2);
		bytes = image_copy(recording->image, entry->offset, *size_bytes);
		if (weft_sum_part(entry->recording, bytes, (uint32_t)*size_bytes) ==
		    entry->note_sum)
			return bytes;
		free(bytes);
		*is_damaged = true;
	}
	*size_bytes = 0;
	return NULL;
}

json_t *recording_json_note(struct recording *recording, enum note_topic topic, uint64_t seed,
			    bool *is_damaged)
{
	size_t size_bytes;
	AUTO_FREE char *text = recording_note(recording, topic, seed, &size_bytes, is_damaged);
	json_t *object = text && size_bytes <= MAX_JSON_BYTES ? json_loads(text, 0, NULL) : NULL;

	*is_damaged |= text && !json_is_object(object);
	return object;
}

void recording_note_damage(struct recording *recording, const char *what, uint64_t begin_ns)
{
	recording->is_damaged = true;
	for (enum domain domain = 0; domain < NR_DOMAINS; domain++)
		gap_note(&recording->notes,
			 &(struct gap){ .cause = GAP_REGION_DAMAGED,
					.domain = domain,
					.uid = GAP_ANY_USER,
					.begin_ns = begin_ns,
					.end_ns = GAP_OPEN },
			 "any %s channel, since %s is damaged", domain_name(domain), what);
}

struct trace *recording_trace(struct recording *recording, enum domain domain, uid_t uid)
{
	struct trace_identity identity = recording->identity;
	struct trace *trace;

	identity.domain = domain;
	identity.uid = domain == DOMAIN_USER ? uid : 0;
	cds_list_for_each_entry(trace, &recording->traces, link) {
		if (trace->identity.domain == domain && trace->identity.uid == identity.uid)
			return trace;
	}
	trace = trace_create(&recording->files.sink, &identity);
	cds_list_add_tail(&trace->link, &recording->traces);
	return trace;
}

uint64_t recording_window_end_ns(const struct recording *recording)
{
	uint64_t paused_ns = json_count(recording->session, "paused_ns");

	return paused_ns ? MIN(paused_ns, recording->alive_ns) : recording->alive_ns;
}

struct gap_list recording_gaps(struct recording *recording)
{
	uint64_t from_ns = MIN(recording->window_begin_ns, recording->earliest_ns);

	return gaps_select(&recording->notes, from_ns - MIN(from_ns, 1), 0);
}
