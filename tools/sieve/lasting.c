// SPDX-License-Identifier: MIT
#include "tools/sieve/lasting.h"

#include "tools/sieve/store.h"

/* The stream with a ring's lasting events has the ring's id plus this. */
#define FIRST_LASTING_ID (2 * (uint64_t)CTF_FIRST_UNPLACED_ID)

uint64_t lasting_until_ns;

static uint64_t rings_bytes;

static bool may_have_lasting(const struct held_stream *stream, const struct held_packet *packet)
{
	const struct declarations *declarations = &stream->trace->declarations;

	return packet->header.stream_id < declarations->nr_classes &&
	       declarations->classes[packet->header.stream_id].has_lasting;
}

void lasting_take(struct held_stream *stream, struct held_packet *packet, uint64_t most_bytes)
{
	struct draft draft = { .appends = true,
			       .instance_id = packet->header.stream_instance_id,
			       .sequence = stream->nr_lasting_packets };
	AUTO_FREE char *path = NULL;

	if (!stream->is_lasting && !may_have_lasting(stream, packet))
		return;
	if (!stream->is_lasting && rings_bytes > most_bytes) {
		if (!lasting_until_ns || packet->header.begin_ns < lasting_until_ns)
			lasting_until_ns = packet->header.begin_ns;
		return;
	}
	draft.path = path = format_text("%s/%s%s", stream->trace->folder, stream->name,
					stream->is_lasting ? "" : "_lasting");
	draft.instance_id += stream->is_lasting ? 0 : FIRST_LASTING_ID;
	packet->gave_lasting = true;
	draft_copy(&draft, stream, packet, (struct interval){ 0, UINT64_MAX }, true);
	if (!draft_finish(&draft)) {
		packet->gave_lasting = false;
		if (!lasting_until_ns)
			lasting_until_ns = packet->header.begin_ns;
		return;
	}
	stream->nr_lasting_packets = draft.sequence;
	rings_bytes += stream->is_lasting ? 0 : draft.size_bytes;
}
