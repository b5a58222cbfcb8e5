// SPDX-License-Identifier: MIT
/* A relay's queue, when its daemon is killed between a packet and that packet's ledger entry. */
#include "data-path.h"

#include "daemon/drain/state-folder.h"
#include "daemon/relay/queue.h"

/* What one daemon has of a session. */
struct life {
	struct relay *relay;
	struct trace *trace;
	struct stream stream;
};

static char *rundir;

static int set_up(void **state)
{
	const char *parent = getenv("TMPDIR");

	rundir = format_text("%s/weft-relay-XXXXXX", parent ? parent : "/tmp");
	state_folder_open(must(mkdtemp(rundir)));
	return !state_folder;
}

static int tear_down(void **state)
{
	state_folder_remove();
	tree_remove(rundir);
	free(rundir);
	return 0;
}

/* The ring's ledger has @nr_packets of the last daemon's. */
static void life_begin(struct life *life, uint64_t spool_id, uint64_t nr_packets)
{
	struct stream *stream = &life->stream;
	struct error error;

	life->relay = must(relay_create("net://127.0.0.1", "s", 0, spool_id, &error));
	life->trace = trace_make(relay_sink(life->relay));
	stream_init(stream, life->trace, must(strdup("c_0")), 0, 0);
	stream->has_ledger = true;
	stream->done.nr_packets = nr_packets;
	if (spool_id) {
		assert_int_equal(stream_resume(stream, false), STREAM_ARCHIVED);
		stream_restart(stream);
	}
	life->relay->sink.ops->attach(&life->relay->sink, &stream, 1, NULL);
	assert_int_equal(relay_finish_resuming(life->relay), spool_id != 0);
}

/* Leaves the spool's files as they are, and returns their id. */
static uint64_t life_kill(struct life *life)
{
	uint64_t spool_id = relay_spool_id(life->relay);

	stream_close(&life->stream);
	trace_destroy(life->trace);
	life->relay->spool = NULL;
	relay_free(life->relay);
	return spool_id;
}

static void packet_write(struct life *life, uint64_t nr_events)
{
	uint8_t bytes[1024] = { 0 };
	struct packet packet = { .bytes = bytes, .size_bytes = 1000, .nr_events = nr_events };

	assert_int_equal(stream_write(&life->stream, &packet, 0), 0);
}

/* Returns the number of events that the sender may send. */
static uint64_t nr_due(const struct life *life)
{
	const struct relay_packet *packet;
	uint64_t nr_events = 0;

	cds_list_for_each_entry(packet, &life->relay->queue, link)
		nr_events += packet->held ? 0 : packet->nr_events;
	return nr_events;
}

static void killed_with_ledger_at(uint64_t nr_packets, uint64_t nr_events)
{
	struct life life;

	life_begin(&life, 0, 0);
	packet_write(&life, 1);
	stream_settle(&life.stream);
	packet_write(&life, 10);
	assert_int_equal(nr_due(&life), 1);

	life_begin(&life, life_kill(&life), nr_packets);
	assert_int_equal(nr_due(&life), nr_events);
	/* The stream has started afresh, so the third daemon cannot tell from the ledger. */
	life_begin(&life, life_kill(&life), 0);
	assert_int_equal(nr_due(&life), nr_events);
	life_kill(&life);
}

static void a_packet_that_the_ledger_lacks_is_left_to_the_ring(void **state)
{
	killed_with_ledger_at(1, 1);
}

static void a_packet_that_the_ledger_has_is_sent(void **state)
{
	killed_with_ledger_at(2, 11);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_packet_that_the_ledger_lacks_is_left_to_the_ring),
		cmocka_unit_test(a_packet_that_the_ledger_has_is_sent),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
