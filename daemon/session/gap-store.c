// SPDX-License-Identifier: MIT
#include "daemon/session/gap-store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/arena/arena.h"
#include "daemon/base/recording-files.h"
#include "daemon/ctf/gap-trace.h"
#include "daemon/ctf/repair.h"
#include "daemon/session/archives.h"

/* Gaps may come in bursts, and each update waits for the disk. */
#define BURST_PAUSE_NS (200 * NS_PER_MS)

/* While writing fails, or streams have yet to take their counts, the counts in the trace are
 * renewed this often. */
#define TROUBLE_PERIOD_NS (2 * NS_PER_S)

/* If no daemon ever continues the trace, this mark is all that tells its readers so. */
static void mark_set(struct session *session, bool unfinished)
{
	struct gap_store *store = &session->gap_store;

	if (unfinished && store->has_mark && session_has_folder(session) &&
	    output_stat(&session->output, UNFINISHED_MARK, &(struct stat){ 0 }) == -ENOENT)
		mark_set(session, false);
	if (unfinished && !store->has_mark && session_has_folder(session)) {
		store->mark_fd = output_open(&session->output, UNFINISHED_MARK, O_WRONLY | O_CREAT);
		store->has_mark = store->mark_fd >= 0;
		fcntl(store->mark_fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
	}
	if (unfinished)
		return;
	if (session_has_folder(session))
		output_remove(&session->output, UNFINISHED_MARK);
	MAY_WAIT_IF(store->has_mark);
	if (store->has_mark)
		close(store->mark_fd);
	store->has_mark = false;
}

int gap_store_prepare(struct session *session, struct error *error)
{
	int err = session_has_folder(session) ? gap_trace_reserve(&session->output) : 0;

	mark_set(session, !err);
	return err ? fail(error, "cannot write the trace in \"%s\": %s.", session->output.path,
			  strerror(-err)) :
		     0;
}

/* Sums the losses for each channel and user. If there are too many, the last sum is for the rest.
 */
static void untold_add(struct gap_record *record, const struct untold *more)
{
	struct untold *sum = record->untold, *end = sum + record->nr_untold;

	if (!more->count)
		return;
	while (sum < end && (sum->channel != more->channel || sum->uid != more->uid))
		sum++;
	if (sum == end && record->nr_untold < MAX_UNTOLD) {
		record->untold[record->nr_untold++] = *more;
		return;
	}
	if (sum == end) {
		(--sum)->uid = GAP_ANY_USER;
		sum->channel = sum->channel == more->channel ? sum->channel : "";
	}
	sum->count += more->count;
	sum->begin_ns = MIN(sum->begin_ns, more->begin_ns);
}

static void untold_gather(const struct session *session, const struct channel *channel,
			  struct gap_record *record)
{
	struct untold more = { channel->config->domain, GAP_ANY_USER,	channel->past_untold,
			       session->began_ns,	clock_now_ns(), channel->config->name };
	struct buffer *buffer;

	untold_add(record, &more);
	cds_list_for_each_entry(buffer, &channel->buffers, link) {
		more.uid = buffer->arena ? buffer->arena->uid : GAP_ANY_USER;
		for (unsigned int i = 0; buffer->open && i <= buffer->nr_rings; i++) {
			const struct ring *ring = buffer_ring(buffer, i);

			more.count = READ_ONCE(ring->nr_untold);
			more.begin_ns = MAX(READ_ONCE(ring->told_ns), session->began_ns);
			untold_add(record, &more);
		}
	}
}

static struct gap_record *record_make(struct session *session, bool with_losses)
{
	struct gap_record *record = NEW(struct gap_record);
	const struct channel *channel;

	record->gaps = gaps_select(&session->notes, 0, session->gap_store.archived_serial);
	cds_list_for_each_entry(channel, &session->channels, link) {
		if (with_losses)
			untold_gather(session, channel, record);
	}
	return record;
}

static uint64_t record_untold(const struct gap_record *record)
{
	uint64_t total = 0;

	for (size_t i = 0; i < record->nr_untold; i++)
		total += record->untold[i].count;
	return total;
}

static int record_send(struct session *session, struct gap_record *record)
{
	struct gap_store *store = &session->gap_store;
	struct trace_identity identity = session_identity(session);

	if (session->files.is_watched)
		repair_output(&session->files);
	if (session_has_folder(session))
		return gap_trace_store(&session->output, &identity, record);
	gap_list_keep_newer(&record->gaps, store->stored_serial);
	if (!session->relay || !record->gaps.count)
		return 0;
	if (!store->stream.trace)
		gap_stream_open(&store->stream, session->sink, &identity);
	return gap_stream_write(&store->stream, record);
}

static void note_visit(struct buffer *buffer, void *arg)
{
	if (buffer->ops->note_gaps)
		buffer->ops->note_gaps(buffer);
}

static void update(struct session *session, bool with_losses)
{
	AUTO_FREE struct gap_record *record = record_make(session, with_losses);
	struct gap_store *store = &session->gap_store;
	int err;

	sessions_save_gaps();
	if (record->gaps.serial != store->stored_serial)
		session_for_each_buffer(session, note_visit, NULL);
	err = record_send(session, record);
	free(record->gaps.items);
	store->has_failed = err;
	store->stored_untold = record_untold(record);
	store->updated_ns = clock_now_ns();
	if (!err)
		store->stored_serial = record->gaps.serial;
	else if (session_has_folder(session))
		WRITE_ONCE(session->sink->write_errno, -err);
}

void gap_store_update(struct session *session)
{
	update(session, session_has_folder(session));
	mark_set(session, session->recording);
}

void gap_store_update_chunk(struct session *session)
{
	struct gap_store *store = &session->gap_store;
	struct trace_identity identity = session_identity(session);
	AUTO_FREE struct gap_record *nothing = NEW(struct gap_record);

	update(session, false);
	if (!gap_trace_reserve_anew(&session->output))
		return;
	/* The chunk would take the only room for counts with it, so its gaps wait for the next. */
	gap_trace_store(&session->output, &identity, nothing);
	store->stored_serial = store->archived_serial;
}

void gap_store_finish_chunk(struct session *session, const char *name, uint64_t switched_ns)
{
	uint64_t serial = session->gap_store.archived_serial;
	struct trace_identity identity = session_identity(session);
	AUTO_FREE char *path = format_text(ARCHIVE_UNSYNCED, name);
	AUTO_FREE struct gap_record *record = NEW(struct gap_record);
	struct output chunk = { .rights = session->output.rights };
	struct gap_list found;

	file_sink_catch_up(&session->files, UINT64_MAX);
	found = gaps_select(&session->notes, 0, serial);
	record->gaps.items = found.items;
	for (size_t i = 0; i < found.count; i++) {
		if (found.items[i].cause == GAP_FILE_CHANGED &&
		    found.items[i].begin_ns < switched_ns)
			record->gaps.items[record->gaps.count++] = found.items[i];
	}
	if (record->gaps.count) {
		chunk.fd = output_open(&session->output, path, O_RDONLY | O_DIRECTORY);
		if (chunk.fd >= 0 && !gap_trace_add(&chunk, &identity, record))
			gaps_backdate(&session->notes, GAP_FILE_CHANGED, switched_ns, serial);
		output_release(&chunk);
	}
	free(found.items);
}

uint64_t gap_store_due_ns(struct session *session)
{
	const struct gap_store *store = &session->gap_store;

	if (session->phase != SESSION_LIVE || !session_is_public(session))
		return NEVER;
	if (!store->has_failed && gaps_serial(&session->notes) != store->stored_serial)
		return store->updated_ns + BURST_PAUSE_NS;
	if (store->has_failed ||
	    (session->recording && (store->stored_untold || READ_ONCE(session->sink->write_errno))))
		return store->updated_ns + TROUBLE_PERIOD_NS;
	return NEVER;
}

void gap_store_update_if_due(struct session *session)
{
	struct gap_store *store = &session->gap_store;
	AUTO_FREE struct gap_record *record = NULL;

	if (gap_store_due_ns(session) > clock_now_ns())
		return;
	record = record_make(session, session_has_folder(session));
	free(record->gaps.items);
	if (store->has_failed || record->gaps.serial != store->stored_serial ||
	    record_untold(record) != store->stored_untold)
		gap_store_update(session);
	store->updated_ns = clock_now_ns();
}

bool gap_store_has_news(struct session *session)
{
	AUTO_FREE struct gap_record *record = record_make(session, true);

	gap_list_keep_newer(&record->gaps, session->gap_store.archived_serial);
	free(record->gaps.items);
	return record->gaps.count || record->nr_untold;
}

bool gap_store_catch_up(struct session *session)
{
	const struct gap_store *store = &session->gap_store;

	if (!session_has_folder(session) || store->has_failed ||
	    gaps_serial(&session->notes) == store->stored_serial)
		return false;
	/* The last chunk has the losses already. */
	update(session, !session->rotation.nr_chunks);
	return true;
}

void gap_store_close(struct session *session)
{
	mark_set(session, false);
	if (session_has_folder(session))
		gap_trace_unreserve(&session->output);
	if (session->gap_store.stream.trace)
		gap_stream_close(&session->gap_store.stream);
}
