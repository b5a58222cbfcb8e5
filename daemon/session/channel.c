// SPDX-License-Identifier: MIT
#include "daemon/session/channel.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/arena/arenas.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/ledger.h"
#include "daemon/drain/remains.h"
#include "daemon/drain/retained.h"
#include "daemon/drain/threads.h"
#include "daemon/kernel/buffer.h"
#include "daemon/session/coverage.h"
#include "daemon/session/inheritance.h"
#include "daemon/user/buffer.h"

static const json_t *buffer_saved(const struct channel *channel, const struct arena *arena)
{
	const struct session *session = channel->session;
	const json_t *saved;

	if (session->phase != SESSION_RESUMING)
		return NULL;
	saved = inheritance_buffer(inheritance_channel(session->inheritance, channel->config),
				   arena);
	/* If its ledger was removed, nothing tells which events of its rings are written already.
	 */
	return saved && ledger_nr_rings(json_count(saved, "id")) ? saved : NULL;
}

static void buffer_add(struct channel *channel, struct buffer *buffer)
{
	if (channel->session->condition)
		buffer->consumer = channel->session->condition;
	else if (channel->config->settings.retain)
		buffer->consumer = &retaining_consumer;
	else if (channel->config->drained)
		buffer->consumer = &drain_consumer;
	cds_list_add_tail(&buffer->link, &channel->buffers);
}

static struct trace *buffer_trace(struct channel *channel, const struct buffer *buffer)
{
	return session_trace(channel->session, channel->config->domain,
			     buffer->arena ? buffer->arena->uid : 0);
}

/* A user's arenas, present and past, share a trace, so their files need different names. */
static char *stream_stem(const struct channel *channel, const struct trace *trace)
{
	bool taken = channel->has_past;
	const struct buffer *other;

	cds_list_for_each_entry(other, &channel->buffers, link)
		taken |= other->open && other->classes.trace == trace;
	return taken ? format_text("%s@%u", channel->config->name, trace->nr_stream_classes) :
		       must(strdup(channel->config->name));
}

/* Lets writers in. During a rotation, the threads are left for its end to start. */
static int buffer_start(struct channel *channel, struct buffer *buffer, struct error *error)
{
	struct session *session = channel->session;

	if (!buffer->open) {
		struct trace *trace = buffer_trace(channel, buffer);
		AUTO_FREE char *stem = stream_stem(channel, trace);

		if (!buffer->arena && buffer->inherited && session->kernel_pids.narrowed)
			kernel_buffer_keep_pids(buffer);
		buffer->chunk = session->rotation.nr_chunks;
		if (buffer_open(buffer, trace, stem, error))
			return -1;
	}
	channel->opened = true;
	return session->rotation.switching ? 0 : drain_threads_start(buffer, error);
}

static int arena_extend(struct channel *channel, struct arena *arena, bool must_have_rings,
			struct error *error)
{
	const json_t *saved = buffer_saved(channel, arena);
	struct buffer *buffer;

	/* The region's directory has the channel's contexts, so those must be fixed first. */
	if (channel->config->persistent && !channel->opened && !saved)
		return 0;
	buffer = user_buffer_create(channel->config, arena, saved, error);
	if (!buffer && must_have_rings)
		return -1;
	if (!buffer) {
		note(channel->config->notes, "the programs of user %u have no buffers: %s",
		     arena->uid, error->text);
		buffer = user_buffer_create_empty(channel->config, arena);
	}
	if (!buffer)
		return 0;
	buffer_add(channel, buffer);
	/* While the session resumes, its own worker opens every buffer. */
	if (!channel->opened || channel->session->phase == SESSION_RESUMING)
		return 0;
	return buffer_start(channel, buffer, error);
}

int channel_add_arena(struct channel *channel, struct arena *arena, struct error *error)
{
	return arena_extend(channel, arena, false, error);
}

/* Each channel keeps the clock that it was opened with. */
static void clock_fall_back(struct session *session)
{
	struct channel *channel;

	session->clock_source = WEFT_CLOCK_MONOTONIC;
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (!channel->opened)
			channel->config->clock_source = WEFT_CLOCK_MONOTONIC;
		else
			note(&session->notes,
			     "channel \"%s\" started on another clock than the kernel's events have, so those that are close in time may be out of order.",
			     channel->config->name);
	}
}

static int kernel_buffer_add(struct channel *channel, struct error *error)
{
	struct buffer *buffer =
		kernel_buffer_create(channel->config, buffer_saved(channel, NULL), error);

	if (!buffer)
		return -1;
	buffer_add(channel, buffer);
	if (!kernel_buffer_has_clock(buffer, channel->session->clock_source))
		clock_fall_back(channel->session);
	return 0;
}

/* Gives the channel a buffer in each arena where it has none. */
static int user_buffers_add(struct channel *channel, struct error *error)
{
	struct arena *arena;

	cds_list_for_each_entry(arena, &arenas, link) {
		/*
		 * Another user or a container can spoil its arena, or be first in the region. That
		 * must not stop the session.
		 */
		bool must_have_rings = arena->own, has_buffer = false;
		const struct buffer *buffer;

		cds_list_for_each_entry(buffer, &channel->buffers, link) {
			has_buffer |= buffer->arena == arena;
			must_have_rings &= !buffer->seed;
		}
		if (!has_buffer && arena_extend(channel, arena, must_have_rings, error))
			return -1;
	}
	session_note_open_gaps(channel->session);
	return 0;
}

/* Nobody can record a crash again with more contexts, so each event tells its thread. */
static void config_persist(struct channel_config *config)
{
	bool is_kernels = config->domain == DOMAIN_KERNEL;

	config->persistent = true;
	config->contexts.unshown_mask = 1U << WEFT_CONTEXT_SEAL;
	contexts_add(&config->contexts, context_find(is_kernels ? "pid" : "vpid", config->domain));
	contexts_add(&config->contexts, context_find(is_kernels ? "tid" : "vtid", config->domain));
}

struct channel *channel_create(struct session *session, const char *name, enum domain domain,
			       const struct channel_settings *settings, struct error *error)
{
	struct channel_config *config = channel_config_create(name, domain, settings);
	struct channel *channel = NEW(struct channel);

	config->clock_source = session->clock_source;
	config->internal = session->condition;
	config->mortal = session->condition || session->tie;
	config->drained = session_streams(session) || settings->retain || config->internal;
	config->session_name = session->name;
	config->session_created = session->created;
	config->notes = &session->notes;
	if (session->persistence.recording)
		config_persist(config);
	if (settings->per_pid)
		contexts_add(&config->contexts, context_find("vpid", domain));

	channel->session = session;
	channel->config = config;
	channel->enabled = true;
	CDS_INIT_LIST_HEAD(&channel->buffers);
	cds_list_add_tail(&channel->link, &session->channels);
	if (!(domain == DOMAIN_KERNEL ? kernel_buffer_add : user_buffers_add)(channel, error))
		return channel;
	channel_destroy(channel);
	return NULL;
}

static void buffer_remove(struct channel *channel, struct buffer *buffer)
{
	buffer_finish(buffer);
	channel->has_past |= buffer->open;
	buffer_count(buffer, &channel->past_counts);
	for (unsigned int i = 0; buffer->open && i <= buffer->nr_rings; i++)
		channel->past_untold += buffer_ring(buffer, i)->nr_untold;
	cds_list_del(&buffer->link);
	buffer_put(buffer);
}

void channel_destroy(struct channel *channel)
{
	cds_list_del(&channel->link);
	while (!cds_list_empty(&channel->buffers))
		buffer_remove(channel, channel_first_buffer(channel));
	channel_config_put(channel->config);
	free(channel);
}

void channel_finish_abandoned(struct channel *channel)
{
	struct buffer *buffer, *next;

	cds_list_for_each_entry_safe(buffer, next, &channel->buffers, link) {
		if (!buffer->abandoned)
			continue;
		channel_note_departure(channel, buffer);
		buffer_remove(channel, buffer);
	}
}

void channel_replace_unopened(struct channel *channel)
{
	struct buffer *buffer, *next;
	struct error error;

	cds_list_for_each_entry_safe(buffer, next, &channel->buffers, link) {
		struct arena *arena = buffer->arena;

		if (!arena || !buffer->inherited || buffer->abandoned)
			continue;
		buffer_remove(channel, buffer);
		if (channel_add_arena(channel, arena, &error))
			note(channel->config->notes, "%s", error.text);
	}
}

uint64_t channel_settle_remains(struct channel *channel, const json_t *saved,
				struct cds_list_head *settled)
{
	struct buffer *buffer = remains_create(channel->config, saved);
	struct session *session = channel->session;
	uid_t uid = (uid_t)json_count(saved, "uid");
	uint64_t whole_ns;

	if (!buffer)
		return 0;
	buffer_add(channel, buffer);
	buffer->chunk = session->rotation.nr_chunks;
	buffer_open(buffer, session_trace(session, channel->config->domain, uid), "",
		    &(struct error){ 0 });
	whole_ns = remains_settle(buffer);
	buffer_remove(channel, buffer_get(buffer));
	cds_list_add(&buffer->link, settled);
	return whole_ns;
}

int channel_store_traces(struct channel *channel, struct error *error)
{
	struct buffer *buffer;

	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		struct trace *trace = buffer_trace(channel, buffer);
		bool is_due = !buffer->open && !READ_ONCE(trace->is_stored);
		int err = is_due ? trace_commit(trace) : 0;

		if (err)
			return fail(error, "cannot write the trace in \"%s/%s\": %s.",
				    session_destination(channel->session), trace->folder,
				    strerror(-err));
	}
	return 0;
}

int channel_open(struct channel *channel, struct error *error)
{
	struct buffer *buffer;

	if (channel->config->persistent && channel->config->domain == DOMAIN_USER) {
		channel->opened = true;
		if (user_buffers_add(channel, error)) {
			channel->opened = !cds_list_empty(&channel->buffers);
			return -1;
		}
	}
	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (buffer_start(channel, buffer, error))
			return -1;
	}
	channel->opened = true;
	return 0;
}

/* Moves the events that the sink may never store from recorded to lost. */
static void unconfirmed_discount(const struct channel *channel, struct counts *counts)
{
	struct sink *sink = channel->session->sink;
	uint64_t nr_events = 0, size_bytes = 0;

	if (sink->ops->count_unconfirmed)
		sink->ops->count_unconfirmed(sink, channel->config,
					     channel->session->shown_recording, &nr_events,
					     &size_bytes);
	/* A drain thread may have handed over a packet that it has yet to count. */
	nr_events = MIN(nr_events, counts->recorded);
	counts->recorded -= nr_events;
	counts->lost[LOSS_UNCONFIRMED] += nr_events;
	counts->written_bytes -= MIN(size_bytes, counts->written_bytes);
}

void channel_count(const struct channel *channel, struct counts *counts)
{
	const struct buffer *buffer;

	*counts = (struct counts){ 0 };
	if (channel->session->phase == SESSION_RESUMING)
		return;
	counts_add(counts, &channel->past_counts);
	cds_list_for_each_entry(buffer, &channel->buffers, link)
		buffer_count(buffer, counts);
	counts_subtract(counts, &channel->cleared_counts);
	unconfirmed_discount(channel, counts);
}

void channel_clear(struct channel *channel)
{
	struct counts cleared = channel->past_counts;
	struct buffer *buffer;

	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (buffer->open)
			buffer_clear(buffer, &cleared);
	}
	channel->cleared_counts = cleared;
	channel->past_untold = 0;
}
