// SPDX-License-Identifier: MIT
#include "tools/observe/writer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/base/recording-files.h"
#include "daemon/ctf/compressed.h"
#include "daemon/ctf/event-header.h"
#include "daemon/ctf/pipe.h"
#include "daemon/ctf/stream.h"

#define MARK OBSERVED_TRACE "/" UNFINISHED_MARK

#define PACKET_BYTES (128 * KIB)
#define CONTEXT_BYTES (2 * sizeof(int32_t) + WEFT_PROCNAME_BYTES + sizeof(uint32_t))

/* A recorder that is killed loses no event that is older than this. */
#define FLUSH_NS NS_PER_S

/* The reader of a pipe times no span until it has heard that its time has passed. */
#define PIPE_FLUSH_NS (50 * NS_PER_MS)

struct outlet {
	struct stream stream;
	struct packet packet;
	enum writer_lane lane;
	uint64_t last_ns;
	uint64_t nr_lost;
};

static struct {
	struct output output;
	struct file_sink files;
	struct machine machine;
	struct trace *trace;
	uint32_t nr_events[NR_LANES];
	struct outlet *outlets[NR_LANES][WEFT_MAX_CPUS];
	unsigned int cpu_limit;
	uint64_t flushed_ns;
	int mark_fd; /* or -1 */
	struct observer_totals totals;
} writer;

/* Until the trace is finished it has a locked mark, whose time says how far it is complete. */
static void mark_date(uint64_t ns)
{
	uint64_t date_ns = ns + (uint64_t)writer.trace->identity.epoch_offset_ns;
	struct timespec date = { (time_t)(date_ns / NS_PER_S), (long)(date_ns % NS_PER_S) };

	if (writer.mark_fd >= 0)
		futimens(writer.mark_fd, (struct timespec[]){ date, date });
}

static void mark_make(void)
{
	output_make_folder(&writer.output, OBSERVED_TRACE);
	writer.mark_fd = output_open(&writer.output, MARK, O_WRONLY | O_CREAT);
	fcntl(writer.mark_fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
}

int writer_open(const struct observer_config *config, struct error *error)
{
	static const char *const names[] = { "vpid", "vtid", "procname", "pid_ns" };
	struct contexts contexts = { 0 };

	/* The daemon has claimed the folder, and has its lock. */
	output_init(&writer.output, config->output,
		    &(struct rights){ .uid = geteuid(), .gid = getegid() });
	writer.output.fd = path_open_folder(AT_FDCWD, config->output);
	if (writer.output.fd < 0)
		return fail(error, "cannot write to \"%s\": %s.", config->output,
			    path_strerror(-writer.output.fd));
	file_sink_init(&writer.files, &writer.output);
	writer.files.withholds_metadata = config->is_for_snapshots;
	if (config->pipe_fd)
		file_sink_divert(&writer.files, config->pipe_fd, NULL);
	else if (config->compress)
		file_sink_compress(&writer.files);
	machine_read(&writer.machine);
	writer.trace =
		trace_create(&writer.files.sink, &(struct trace_identity){
							 .domain = DOMAIN_USER,
							 .uid = geteuid(),
							 .name = config->session_name,
							 .created = time(NULL),
							 .epoch_offset_ns = config->epoch_offset_ns,
							 .machine = &writer.machine,
						 });
	free(writer.trace->folder);
	writer.trace->folder = format_text(OBSERVED_TRACE);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		contexts_add(&contexts, context_find(names[i], DOMAIN_USER));
	for (enum writer_lane lane = 0; lane < NR_LANES; lane++)
		trace_declare_stream(writer.trace, &contexts);
	writer.mark_fd = -1;
	if (!config->pipe_fd)
		mark_make();
	return 0;
}

uint32_t writer_declare(enum writer_lane lane, const char *name, const struct field *fields,
			unsigned int nr_fields)
{
	AUTO_FREE struct description *event =
		must(calloc(1, sizeof(*event) + nr_fields * sizeof(*fields)));

	event->name = name;
	event->nr_fields = nr_fields;
	for (unsigned int i = 0; i < nr_fields; i++)
		event->fields[i] = fields[i];
	trace_declare_event(writer.trace, lane, writer.nr_events[lane], event);
	return writer.nr_events[lane]++;
}

/* Writes the packet even if it is empty. Events that the disk refuses count as lost. */
static void packet_write(struct outlet *outlet)
{
	struct packet *packet = &outlet->packet;

	packet->begin_ns = packet->nr_events ? packet->begin_ns : outlet->last_ns;
	packet->end_ns = outlet->last_ns;
	if (stream_write(&outlet->stream, packet, outlet->nr_lost)) {
		outlet->nr_lost += packet->nr_events;
		writer.totals.unwritten += packet->nr_events;
	} else {
		writer.totals.recorded += packet->nr_events;
		writer.totals.written_bytes += packet->size_bytes + sizeof(struct ctf_trailer);
	}
	*packet = (struct packet){ .bytes = packet->bytes,
				   .size_bytes = sizeof(struct ctf_packet),
				   .cpu = packet->cpu };
}

static struct outlet *outlet_get(enum writer_lane lane, struct moment at)
{
	static const char *const stems[] = { "calls", "stacks", "names" };
	uint32_t cpu = lane == LANE_NAMES ? 0 : at.cpu % WEFT_MAX_CPUS;
	struct outlet *outlet = writer.outlets[lane][cpu];

	if (outlet)
		return outlet;
	outlet = writer.outlets[lane][cpu] = NEW(struct outlet);
	writer.cpu_limit = MAX(writer.cpu_limit, cpu + 1);
	stream_init(&outlet->stream, writer.trace, format_text("%s_%u", stems[lane], cpu), lane,
		    cpu);
	outlet->stream.cpu = cpu;
	outlet->lane = lane;
	outlet->last_ns = at.ns;
	outlet->packet = (struct packet){
		.bytes = must(malloc(PACKET_BYTES + sizeof(struct ctf_trailer))),
		.size_bytes = sizeof(struct ctf_packet),
		.cpu = cpu,
	};
	return outlet;
}

void writer_put(enum writer_lane lane, uint32_t id, struct moment at, const struct writer_ids *ids,
		const void *payload, size_t payload_bytes)
{
	struct outlet *outlet = outlet_get(lane, at);
	struct packet *packet = &outlet->packet;
	uint64_t ns = MAX(at.ns, outlet->last_ns);
	uint32_t pid_ns = (uint32_t)ids->pid_ns;
	uint8_t *end;

	if (payload_bytes > WRITER_MAX_PAYLOAD_BYTES) {
		writer_lose(lane, at, 1);
		return;
	}
	if (packet->size_bytes + MAX_HEADER_BYTES + CONTEXT_BYTES + payload_bytes > PACKET_BYTES)
		packet_write(outlet);
	if (!packet->nr_events++)
		packet->begin_ns = outlet->last_ns = ns;
	end = header_encode(packet->bytes + packet->size_bytes, id, ns, ns - outlet->last_ns);
	end = mempcpy(end, &ids->vpid, sizeof(ids->vpid));
	end = mempcpy(end, &ids->vtid, sizeof(ids->vtid));
	end = mempcpy(end, ids->procname, sizeof(ids->procname));
	end = mempcpy(end, &pid_ns, sizeof(pid_ns));
	if (payload_bytes)
		end = mempcpy(end, payload, payload_bytes);
	packet->size_bytes = (size_t)(end - packet->bytes);
	id_set_add(packet->event_ids, id);
	outlet->last_ns = ns;
}

/* Readers place a loss between the ends of two packets, so a packet ends on either side of it. */
void writer_lose(enum writer_lane lane, struct moment at, uint64_t count)
{
	struct outlet *outlet = outlet_get(lane, at);

	if (outlet->packet.nr_events || !outlet->stream.done.nr_packets)
		packet_write(outlet);
	outlet->nr_lost += count;
	*(lane == LANE_STACKS ? &writer.totals.lost_stacks : &writer.totals.lost) += count;
	outlet->last_ns = MAX(at.ns, outlet->last_ns);
	packet_write(outlet);
}

static void outlets_for_each(void (*visit)(struct outlet *outlet))
{
	/* Names go first, since the other events need them. */
	for (int lane = NR_LANES - 1; lane >= 0; lane--) {
		for (unsigned int cpu = 0; cpu < writer.cpu_limit; cpu++) {
			if (writer.outlets[lane][cpu])
				visit(writer.outlets[lane][cpu]);
		}
	}
}

static void outlet_flush(struct outlet *outlet)
{
	if (outlet->packet.nr_events || outlet->nr_lost != outlet->stream.done.discarded)
		packet_write(outlet);
}

void writer_pass(uint64_t ns)
{
	if (ns - writer.flushed_ns < (writer.files.pipe ? PIPE_FLUSH_NS : FLUSH_NS))
		return;
	writer.flushed_ns = ns;
	outlets_for_each(outlet_flush);
	mark_date(ns);
	if (writer.files.pipe)
		pipe_pass(&writer.files, ns);
}

static void outlet_close(struct outlet *outlet)
{
	stream_check(&outlet->stream, CHECK_FLUSH);
	stream_close(&outlet->stream);
	free(outlet->packet.bytes);
	free(outlet);
}

void writer_close(struct observer_totals *totals)
{
	int err;

	if (!writer.trace)
		return;
	outlets_for_each(outlet_flush);
	if (writer.files.pipe)
		pipe_pass(&writer.files, STREAM_SILENT);
	outlets_for_each(outlet_close);
	file_sink_catch_up(&writer.files, UINT64_MAX);
	pipe_end(&writer.files);
	file_sink_end(&writer.files);
	err = tree_sync(writer.output.fd, OBSERVED_TRACE);
	if (writer.mark_fd >= 0) {
		output_remove(&writer.output, MARK);
		close(writer.mark_fd);
		err = err ? err : folder_sync(writer.output.fd, OBSERVED_TRACE);
	}
	err = err ? err : folder_sync(writer.output.fd, ".");
	totals->recorded = writer.totals.recorded;
	totals->lost = writer.totals.lost;
	totals->unwritten = writer.totals.unwritten;
	totals->lost_stacks = writer.totals.lost_stacks;
	totals->written_bytes = writer.totals.written_bytes;
	totals->write_errno = err ? -err : writer.files.sink.write_errno;
	trace_destroy(writer.trace);
	output_free(&writer.output);
	memset(&writer, 0, sizeof(writer));
}
