// SPDX-License-Identifier: MIT
#include "daemon/ctf/trace.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/clock.h"
#include "daemon/base/compat.h"
#include "daemon/base/control-lock.h"

/* Readers join traces with one UUID. An early boot has no entropy yet, and must not wait for it. */
void uuid_generate(uint8_t *uuid)
{
	uint64_t now_ns = weft_now_ns();
	pid_t pid = getpid();

	memcpy(mempcpy(uuid, &now_ns, sizeof(now_ns)), &pid, sizeof(pid));
	if (getrandom(uuid, CTF_UUID_BYTES, GRND_NONBLOCK) < 0)
		uuid[CTF_UUID_BYTES - 1] = uuid[6];
	uuid[6] = 0x40 | (uuid[6] & 0x0f);
	uuid[8] = 0x80 | (uuid[8] & 0x3f);
}

static char *folder_name(const struct trace_identity *identity)
{
	if (identity->holds_gaps)
		return format_text(GAP_TRACE);
	if (identity->domain == DOMAIN_KERNEL)
		return format_text("kernel");
	return format_text("ust/uid/%u/%zu-bit", identity->uid, 8 * sizeof(long));
}

struct trace *trace_create(struct sink *sink, const struct trace_identity *identity)
{
	struct trace *trace = NEW(struct trace);

	CDS_INIT_LIST_HEAD(&trace->link);
	pthread_mutex_init(&trace->commit_lock, NULL);
	pthread_mutex_init(&trace->lock, NULL);
	trace->sink = sink;
	trace->identity = *identity;
	uuid_generate(trace->identity.uuid);
	trace->folder = folder_name(identity);
	trace->metadata = must(open_memstream(&trace->text, &trace->text_bytes));
	trace->stale = true;
	return trace;
}

struct trace *trace_create_copy(struct sink *sink, struct trace *origin)
{
	struct trace *trace;

	pthread_mutex_lock(&origin->lock);
	trace = trace_create(sink, &origin->identity);
	pthread_mutex_unlock(&origin->lock);
	trace->origin = origin;
	return trace;
}

void trace_destroy(struct trace *trace)
{
	cds_list_del(&trace->link);
	fclose(trace->metadata);
	free(trace->text);
	free(trace->folder);
	pthread_mutex_destroy(&trace->lock);
	pthread_mutex_destroy(&trace->commit_lock);
	free(trace);
}

void trace_resume(struct trace *trace, const char *whole)
{
	const char *text = whole ? metadata_split(whole, trace->identity.uuid) : NULL;

	trace->resumed = true;
	/* The last daemon's packets may be of any time until now. */
	trace->last_ns = text ? clock_now_ns() : 0;
	if (text)
		fputs(text, trace->metadata);
}

uint32_t trace_declare_stream(struct trace *trace, const struct contexts *contexts)
{
	uint32_t stream_id;

	pthread_mutex_lock(&trace->lock);
	fflush(trace->metadata);
	/* The last daemon may have written a class, and died before it saved their count. */
	do
		stream_id = trace->nr_stream_classes++;
	while (trace->resumed && metadata_has_stream(trace->text, stream_id, &(uint32_t){ 0 }));
	metadata_write_stream(trace->metadata, stream_id, contexts);
	trace->stale = true;
	pthread_mutex_unlock(&trace->lock);
	return stream_id;
}

uint32_t trace_resume_stream(struct trace *trace, uint32_t stream_id,
			     const struct contexts *contexts)
{
	uint32_t next_event_id;

	pthread_mutex_lock(&trace->lock);
	fflush(trace->metadata);
	if (!metadata_has_stream(trace->text, stream_id, &next_event_id))
		metadata_write_stream(trace->metadata, stream_id, contexts);
	trace->stale = true;
	pthread_mutex_unlock(&trace->lock);
	return next_event_id;
}

void trace_declare_event(struct trace *trace, uint32_t stream_id, uint32_t event_id,
			 const struct description *description)
{
	pthread_mutex_lock(&trace->lock);
	metadata_write_event(trace->metadata, stream_id, event_id, description);
	trace->stale = true;
	pthread_mutex_unlock(&trace->lock);
}

char *trace_metadata(struct trace *trace, size_t *size_bytes)
{
	char *whole = NULL;
	FILE *out = must(open_memstream(&whole, size_bytes));
	bool failed;

	pthread_mutex_lock(&trace->lock);
	failed = fflush(trace->metadata) || ferror(trace->metadata);
	metadata_write_preamble(out, &trace->identity);
	fwrite(trace->text, 1, trace->text_bytes, out);
	pthread_mutex_unlock(&trace->lock);
	if (!fclose(out) && !failed)
		return whole;
	free(whole);
	return NULL;
}

/* The origin's text only grows, so the copy needs no more than its end. */
static void origin_follow(struct trace *trace, struct trace *origin)
{
	pthread_mutex_lock(&origin->lock);
	fflush(origin->metadata);
	fflush(trace->metadata);
	if (origin->text_bytes > trace->text_bytes) {
		fputs(origin->text + trace->text_bytes, trace->metadata);
		trace->stale = true;
	}
	pthread_mutex_unlock(&origin->lock);
}

/* Returns what the flag was. */
static bool stale_swap(struct trace *trace, bool stale)
{
	bool was_stale;

	pthread_mutex_lock(&trace->lock);
	if (trace->origin)
		origin_follow(trace, trace->origin);
	was_stale = trace->stale;
	trace->stale = stale;
	pthread_mutex_unlock(&trace->lock);
	return was_stale;
}

int trace_commit(struct trace *trace)
{
	MAY_WAIT;
	struct sink *sink = trace->sink;
	int err = 0;

	/* A thread that finds nothing stale must not pass one that is still storing it. */
	pthread_mutex_lock(&trace->commit_lock);
	if (sink->ops->put_metadata && stale_swap(trace, false))
		err = sink->ops->put_metadata(sink, trace);
	if (err)
		stale_swap(trace, true);
	else
		WRITE_ONCE(trace->is_stored, true);
	pthread_mutex_unlock(&trace->commit_lock);
	return err;
}

void trace_mark_unstored(struct trace *trace)
{
	WRITE_ONCE(trace->is_stored, false);
	stale_swap(trace, true);
}

void trace_extend(struct trace *trace, uint64_t begin_ns, uint64_t end_ns)
{
	pthread_mutex_lock(&trace->commit_lock);
	trace->first_ns = trace->last_ns ? MIN(trace->first_ns, begin_ns) : begin_ns;
	trace->last_ns = MAX(trace->last_ns, end_ns);
	pthread_mutex_unlock(&trace->commit_lock);
}

int trace_redate(struct trace *trace, int64_t epoch_offset_ns)
{
	pthread_mutex_lock(&trace->lock);
	trace->identity.epoch_offset_ns = epoch_offset_ns;
	trace->nr_redates++;
	trace->stale = true;
	pthread_mutex_unlock(&trace->lock);
	return trace_commit(trace);
}

void trace_seal(struct trace *trace, int64_t date_shift_ns)
{
	pthread_mutex_lock(&trace->lock);
	trace->stale |= trace->identity.date_shift_ns != date_shift_ns;
	trace->identity.date_shift_ns = date_shift_ns;
	pthread_mutex_unlock(&trace->lock);
	/* A trace that no buffer has used in this chunk has no folder, and gets none. */
	if (READ_ONCE(trace->is_stored))
		trace_commit(trace);
}

void trace_renew(struct trace *trace)
{
	MAY_WAIT;

	pthread_mutex_lock(&trace->commit_lock);
	WRITE_ONCE(trace->is_stored, false);
	trace->first_ns = trace->last_ns = 0;
	pthread_mutex_lock(&trace->lock);
	uuid_generate(trace->identity.uuid);
	trace->identity.date_shift_ns = 0;
	trace->stale = true;
	pthread_mutex_unlock(&trace->lock);
	pthread_mutex_unlock(&trace->commit_lock);
}
