// SPDX-License-Identifier: MIT
#include "daemon/control/state.h"

#include <string.h>

#include "daemon/base/bad-news.h"
#include "daemon/base/clock.h"
#include "daemon/control/request.h"
#include "daemon/drain/buffer.h"
#include "daemon/drain/state-folder.h"
#include "daemon/session/current.h"
#include "daemon/session/publish.h"
#include "daemon/session/session.h"
#include "daemon/trigger/trigger.h"

#define NR_COUNTS (sizeof(struct counts) / sizeof(uint64_t))

static json_t *counts_json(const struct counts *counts)
{
	json_t *array = json_array();
	uint64_t numbers[NR_COUNTS];

	memcpy(numbers, counts, sizeof(numbers));
	for (size_t i = 0; i < NR_COUNTS; i++)
		json_array_append_new(array, json_integer((json_int_t)numbers[i]));
	return array;
}

void counts_parse(struct counts *counts, const json_t *array)
{
	uint64_t numbers[NR_COUNTS];

	for (size_t i = 0; i < NR_COUNTS; i++)
		numbers[i] = (uint64_t)json_integer_value(json_array_get(array, i));
	memcpy(counts, numbers, sizeof(numbers));
}

static json_t *channel_state(const struct channel *channel)
{
	json_t *buffers = json_array();
	struct buffer *buffer;

	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		json_t *object =
			buffer->open && buffer->own.ledger ? buffer->ops->save(buffer) : NULL;

		if (!object)
			continue;
		json_object_update_new(object, json_pack("{sI si so}", "id", (json_int_t)buffer->id,
							 "stream", (int)buffer->classes.stream_id,
							 "stem", wire_text(buffer->stem)));
		json_array_append_new(buffers, object);
	}
	return json_pack("{so sb sb si so sI so so}", "name", wire_text(channel->config->name),
			 "kernel", channel->config->domain == DOMAIN_KERNEL, "opened",
			 channel->opened, "unshown", (int)channel->config->contexts.unshown_mask,
			 "past", counts_json(&channel->past_counts), "untold",
			 (json_int_t)channel->past_untold, "cleared",
			 counts_json(&channel->cleared_counts), "buffers", buffers);
}

static void rotation_state(json_t *state, const struct session *session)
{
	const struct rotation *rotation = &session->rotation;

	json_object_update_new(
		state, json_pack("{sI sI so? sb sI}", "chunks", (json_int_t)rotation->nr_chunks,
				 "chunk_began", (json_int_t)rotation->began, "archiving",
				 rotation->archiving ? json_string(rotation->archiving) : NULL,
				 "rotated", rotation->asked, "archived_gaps",
				 (json_int_t)session->gap_store.archived_serial));
}

static void output_state(json_t *state, const struct session *session)
{
	bool flushed = session_streams(session) && !session->recording && !session->shown_recording;
	const char *folder = session_destination(session);

	json_object_update_new(state,
			       json_pack("{so so? sb sb sb si sI sI sO}", "owner",
					 rights_json(&session->output.rights), "folder",
					 folder ? wire_text(folder) : NULL, "claimed",
					 session->output.fd >= 0, "flushed", flushed, "promised",
					 READ_ONCE(session->files.metadata.is_promised),
					 "write_errno", READ_ONCE(session->sink->write_errno),
					 "spool", (json_int_t)relay_spool_id(session->relay),
					 "snapshots", (json_int_t)session->snapshots.count,
					 "unfinished", session->snapshots.unfinished));
	json_object_set_new(state, "snapshots_taken",
			    json_integer((json_int_t)session->snapshots.nr_taken));
}

static json_t *session_state(struct session *session)
{
	uint32_t nr_streams = session->first_stream_id;
	json_t *channels = json_array(), *state;
	const struct channel *channel;
	const struct trace *trace;

	cds_list_for_each_entry(channel, &session->channels, link)
		json_array_append_new(channels, channel_state(channel));
	cds_list_for_each_entry(trace, &session->traces, link)
		nr_streams = trace->nr_stream_classes > nr_streams ? trace->nr_stream_classes :
								     nr_streams;
	state = json_pack("{so sI sI si sI sI si so so so so}", "requests",
			  session_requests(session), "recording",
			  (json_int_t)session->persistence.recording, "created",
			  (json_int_t)session->created, "clock", (int)session->clock_source,
			  "epoch_offset_ns", (json_int_t)session->epoch_offset_ns, "began_ns",
			  (json_int_t)session->began_ns, "streams", (int)nr_streams, "notes",
			  notes_json(&session->notes), "gaps", gaps_save(&session->notes),
			  "current", current_choices(session), "channels", channels);
	json_object_set(state, "pause_times", session->lives.pause_times);
	output_state(state, session);
	rotation_state(state, session);
	return state;
}

/* The last daemon's triggers that this one has yet to add again. */
static json_t *kept_triggers;

void state_keep_trigger(json_t *saved)
{
	if (!kept_triggers)
		kept_triggers = json_array();
	json_array_append(kept_triggers, saved);
}

void state_drop_trigger(const json_t *saved)
{
	for (size_t i = json_array_size(kept_triggers); i--;) {
		if (json_array_get(kept_triggers, i) == saved)
			json_array_remove(kept_triggers, i);
	}
}

static json_t *all_triggers_json(void)
{
	json_t *list = triggers_json();

	json_array_extend(list, kept_triggers);
	return list;
}

void state_save(void)
{
	const char *cause = state_folder_trouble();
	AUTO_JSON *state = NULL;
	struct session *session;
	struct machine machine;
	AUTO_FREE char *text = NULL;
	json_t *list;
	int err;

	if (sessions_are_being_rebuilt || (!state_folder && !cause))
		return;
	list = json_array();
	cds_list_for_each_entry(session, &sessions, link) {
		/* Until a session is resumed, the last daemon's account of it still holds. */
		if (session->phase == SESSION_RESUMING)
			json_array_append(list, session->inheritance);
		else if (session_is_public(session) && !session->tie)
			json_array_append_new(list, session_state(session));
	}
	machine_read(&machine);
	state = json_pack("{ss sI so so so*}", "boot_id", machine.boot_id, "last_buffer_id",
			  (json_int_t)last_buffer_id, "sessions", list, "triggers",
			  all_triggers_json(), "news", bad_news_save());
	text = wire_encode(state);
	err = cause ? 0 : state_sessions_replace(text);
	if (!err && !cause)
		return;
	/* With an outdated account, the next daemon could cut off what was written since. */
	state_file_remove(WEFT_STATE_SESSIONS);
	cds_list_for_each_entry(session, &sessions, link)
		note(&session->notes,
		     "it would not outlive the daemon, which cannot keep its state (%s).",
		     cause ? cause : strerror(-err));
}

void state_leave(void)
{
	AUTO_JSON *state = json_pack("{so*}", "news", bad_news_save());
	AUTO_FREE char *text = wire_encode(state);

	if (!state_folder || !json_object_size(state)) {
		state_folder_remove();
		return;
	}
	state_folder_empty();
	state_sessions_replace(text);
}
