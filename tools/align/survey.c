// SPDX-License-Identifier: MIT
/* Reads the traces once by their own dates, for the messages in them. */
#include "tools/align/clocks.h"

static bool event_take(const struct event *event, void *log)
{
	struct clock *clock = clock_of(event->type->machine);

	if (!clock || !event->has_time)
		return true;
	clock->first_ns = MIN(clock->first_ns, event->time_ns);
	clock->last_ns = MAX(clock->last_ns, event->time_ns);
	if (event->type->kernel && !alignment->choice.is_off && is_packet_event(event->type->name))
		packet_log_take(log, event);
	keyed_take(event);
	return true;
}

static bool loss_take(const struct trace_loss *loss, void *unused)
{
	return true;
}

static void event_recall(const struct event *event, void *unused)
{
}

/* With this hook, a pause of the session blinds a machine as a loss does. */
static void machine_blinded(struct machine *machine, bool kernel, int64_t begin_ns, void *unused)
{
}

static void clock_add(const struct machine *machine)
{
	struct clock *clock = g_new(struct clock, 1);

	*clock = (struct clock){
		.map = { .host = machine->host,
			 .boot_id = machine->boot_id,
			 .folders = machine->folders,
			 .has_epoch = machine->has_epoch && !alignment->choice.is_off,
			 .epoch_offset_ns = machine->epoch_offset_ns,
			 .knots = g_array_new(false, false, sizeof(struct knot)) },
		.name = machine->name,
		.index = alignment->clocks->len,
		.first_ns = INT64_MAX,
		.last_ns = INT64_MIN,
		.links = g_ptr_array_new(),
	};
	g_ptr_array_add(alignment->clocks, clock);
}

static bool may_have_messages(const struct events *events, const struct align_choice *choice)
{
	for (guint i = 0; choice->pairs && i < choice->pairs->len; i++) {
		if (g_array_index(choice->pairs, struct span_pair, i).begin_key)
			return true;
	}
	return !choice->is_off && events_declare(events, "net_dev_queue");
}

static void survey(const char *folder, bool shows_progress)
{
	struct packet_log *log = packet_log_new();
	struct events *events = NEW(struct events);
	struct error error;

	*events = (struct events){ .take = event_take,
				   .take_loss = loss_take,
				   .recall = event_recall,
				   .blinded = machine_blinded,
				   .data = log,
				   .show_progress = shows_progress };
	alignment->survey = events;
	/* The main reading tells of what cannot be read. */
	events_read(events, folder, &error);
	g_clear_pointer(&events->reader, reader_close);
	packet_log_match(log);
}

void align_folder(const char *folder, const struct events *events,
		  const struct align_choice *choice)
{
	struct alignment *earlier = alignment;

	/* A report may read its trace twice. */
	if (earlier && !strcmp(earlier->folder, folder) &&
	    earlier->clocks->len == events->machines->len) {
		clock_maps = earlier->clocks;
		return;
	}
	alignment = NEW(struct alignment);
	*alignment = (struct alignment){
		.earlier = earlier,
		.folder = g_strdup(folder),
		.choice = *choice,
		.clocks = g_ptr_array_new(),
		.links = g_ptr_array_new(),
		.keyed = g_array_new(false, false, sizeof(struct sighting)),
		.doubted = g_hash_table_new(g_int64_hash, g_int64_equal),
	};
	for (guint i = 0; i < events->machines->len; i++)
		clock_add(events->machines->pdata[i]);
	clock_maps = alignment->clocks;
	if (may_have_messages(events, choice))
		survey(folder, events->show_progress);
	keyed_match();
	clocks_place();
	keyed_doubt();
}
