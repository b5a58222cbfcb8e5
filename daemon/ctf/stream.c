// SPDX-License-Identifier: MIT
#include "daemon/ctf/stream.h"

#include <string.h>

#include "daemon/base/control-lock.h"
#include "daemon/base/wake.h"

void stream_init(struct stream *stream, struct trace *trace, char *name, uint32_t class_id,
		 uint32_t instance_id)
{
	*stream = (struct stream){
		.trace = trace,
		.name = name,
		.class_id = class_id,
		.instance_id = instance_id,
		.fd = -1,
		.index_fd = -1,
	};
}

static const struct sink_ops *ops_of(const struct stream *stream)
{
	ASSERT_CONTROL_FREE();
	return stream->trace ? stream->trace->sink->ops : sink_none.ops;
}

void stream_restart(struct stream *stream)
{
	if (ops_of(stream)->close)
		ops_of(stream)->close(stream);
	stream->done = (struct stream_progress){ .last_ns = stream->done.last_ns };
	stream->nr_absent_files = 0;
}

void stream_close(struct stream *stream)
{
	stream_restart(stream);
	free(stream->name);
}

void stream_clear(struct stream *stream)
{
	if (ops_of(stream)->clear)
		ops_of(stream)->clear(stream);
	stream->done.nr_packets = stream->done.discarded = stream->nr_absent_files = 0;
}

enum stream_remains stream_resume(struct stream *stream, bool rotated)
{
	return ops_of(stream)->resume ? ops_of(stream)->resume(stream, rotated) : STREAM_CONTINUES;
}

void stream_settle(const struct stream *stream)
{
	if (stream->trace->sink->ops->settle)
		stream->trace->sink->ops->settle(stream);
}

void stream_promise(struct stream *stream, uint64_t from_ns)
{
	if (ops_of(stream)->promise)
		ops_of(stream)->promise(stream, from_ns);
}

int stream_check(struct stream *stream, enum stream_check occasion)
{
	return ops_of(stream)->check ? ops_of(stream)->check(stream, occasion) : 0;
}

int stream_write(struct stream *stream, const struct packet *packet, uint64_t discarded)
{
	/* This comes first, since the header depends on the stream's progress. */
	int err = stream_check(stream, CHECK_PACKET);
	struct ctf_trailer trailer = { packet->ring_pos };
	struct ctf_packet header = {
		.magic = CTF_PACKET_MAGIC,
		.stream_id = stream->class_id,
		.stream_instance_id = stream->instance_id,
		.begin_ns = packet->begin_ns,
		.end_ns = packet->end_ns,
		.content_bits = 8 * (uint64_t)packet->size_bytes,
		.packet_bits = 8 * (uint64_t)(packet->size_bytes + sizeof(trailer)),
		.sequence = stream->done.nr_packets,
		/* Readers report differences, so a first packet's losses would have no count. */
		.events_discarded = stream->done.nr_packets ? discarded : 0,
		.cpu = packet->cpu,
	};
	struct sink *sink = stream->trace->sink;

	if (!err)
		err = trace_commit(stream->trace);
	memcpy(header.uuid, stream->trace->identity.uuid, sizeof(header.uuid));
	memcpy(packet->bytes, &header, sizeof(header));
	memcpy(packet->bytes + packet->size_bytes, &trailer, sizeof(trailer));
	if (!err)
		err = ops_of(stream)->put_packet(stream, (void *)packet->bytes, packet);
	if (err) {
		/* The main thread has the session store the count of what it cannot write. */
		if (!sink->is_remote && !exchange(&sink->write_errno, -err))
			wake_main_thread();
		return err;
	}

	stream->done.size_bytes += header.packet_bits / 8;
	stream->done.file_packets++;
	stream->done.nr_packets++;
	stream->done.last_ns = packet->end_ns;
	stream->done.discarded = header.events_discarded;
	return 0;
}
