// SPDX-License-Identifier: MIT
#include "daemon/session/channel.h"

#include <string.h>

#include "daemon/arena/arenas.h"
#include "daemon/base/clock.h"
#include "daemon/drain/drain.h"
#include "daemon/kernel/buffer.h"
#include "daemon/session/session.h"
#include "daemon/user/buffer.h"

void counts_add(struct counts *counts, const struct counts *more)
{
	counts->recorded += READ_ONCE(more->recorded);
	counts->through_spares += READ_ONCE(more->through_spares);
	counts->written_bytes += READ_ONCE(more->written_bytes);
	counts->waited_ns += READ_ONCE(more->waited_ns);
	for (int cause = 0; cause < NR_LOSSES; cause++)
		counts->lost[cause] += READ_ONCE(more->lost[cause]);
}

uint64_t counts_lost(const struct counts *counts)
{
	uint64_t total = 0;

	for (int cause = 0; cause < NR_LOSSES; cause++)
		total += READ_ONCE(counts->lost[cause]);
	return total;
}

int channel_add_arena(struct channel *channel, struct arena *arena, struct error *error)
{
	if (user_buffer_create(channel, arena, error))
		return 0;
	/* Another user can spoil their own arena, and that must not stop the session. */
	if (arena->uid == geteuid())
		return -1;
	session_note(channel->session, "the programs of user %u are not recorded: %s", arena->uid,
		     error->text);
	return 0;
}

static int buffers_create(struct channel *channel, struct error *error)
{
	struct arena *arena;

	if (channel->domain == DOMAIN_KERNEL)
		return kernel_buffer_create(channel, error) ? 0 : -1;
	cds_list_for_each_entry(arena, &arenas, link) {
		if (channel_add_arena(channel, arena, error))
			return -1;
	}
	return 0;
}

struct channel *channel_create(struct session *session, const char *name, enum domain domain,
			       const struct channel_settings *settings, struct error *error)
{
	struct channel *channel = NEW(struct channel);

	channel->session = session;
	channel->name = must(strdup(name));
	channel->domain = domain;
	channel->settings = *settings;
	channel->enabled = true;
	channel->inspector = session->inspector;
	channel->drained = session->output.path || settings->retain || channel->inspector;
	if (settings->per_pid)
		contexts_add(&channel->contexts, context_find("vpid", domain));
	channel->clock_source = session->clock_source;
	CDS_INIT_LIST_HEAD(&channel->rules);
	CDS_INIT_LIST_HEAD(&channel->buffers);
	cds_list_add_tail(&channel->link, &session->channels);
	if (!buffers_create(channel, error))
		return channel;
	channel_destroy(channel);
	return NULL;
}

void channel_destroy(struct channel *channel)
{
	struct buffer *buffer, *next_buffer;
	struct rule *rule, *next_rule;

	cds_list_for_each_entry_safe(buffer, next_buffer, &channel->buffers, link)
		buffer_destroy(buffer);
	cds_list_for_each_entry_safe(rule, next_rule, &channel->rules, link)
		rule_destroy(rule);
	cds_list_del(&channel->link);
	free(channel->name);
	free(channel);
}

/* A user's arenas, present and past, share a trace, so their files need different names. */
static char *stream_stem(const struct buffer *buffer, const struct trace *trace)
{
	const struct channel *channel = buffer->channel;
	bool taken = channel->has_past;
	const struct buffer *other;

	cds_list_for_each_entry(other, &channel->buffers, link)
		taken |= other->open && other->classes.trace == trace;
	return taken ? format_text("%s@%u", channel->name, trace->nr_stream_classes) :
		       must(strdup(channel->name));
}

static int buffer_start(struct buffer *buffer, struct error *error)
{
	struct channel *channel = buffer->channel;
	struct trace *trace = session_trace(channel->session, channel->domain,
					    buffer->arena ? buffer->arena->uid : 0, error);
	AUTO_FREE char *stem = trace ? stream_stem(buffer, trace) : NULL;

	return trace ? buffer_open(buffer, trace, stem, error) : -1;
}

int channel_open(struct channel *channel, struct error *error)
{
	struct buffer *buffer;

	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (!buffer->open && buffer_start(buffer, error))
			return -1;
		channel->opened = true;
		if (drain_start(buffer, error))
			return -1;
	}
	channel->opened = true;
	return 0;
}

void channel_count(const struct channel *channel, struct counts *counts)
{
	const struct counts *cleared = &channel->cleared_counts;
	const struct buffer *buffer;

	*counts = channel->past_counts;
	cds_list_for_each_entry(buffer, &channel->buffers, link)
		buffer_count(buffer, counts);
	counts->recorded -= cleared->recorded;
	counts->through_spares -= cleared->through_spares;
	counts->written_bytes -= cleared->written_bytes;
	counts->waited_ns -= cleared->waited_ns;
	for (int cause = 0; cause < NR_LOSSES; cause++)
		counts->lost[cause] -= cleared->lost[cause];
}

void channel_clear(struct channel *channel)
{
	struct buffer *buffer;

	channel->cleared_counts = channel->past_counts;
	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		if (buffer->open)
			buffer_clear(buffer);
	}
}
