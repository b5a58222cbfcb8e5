// SPDX-License-Identifier: MIT
#include "daemon/ctf/trace.h"

#include <string.h>

#include "daemon/relay/relay.h"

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

static int trace_folders_make(struct trace *trace)
{
	AUTO_FREE char *index = format_text("%s/index", trace->folder);
	int err = output_make_folder(trace->output, index);

	trace->has_folder = !err;
	return err;
}

static void metadata_resume(struct trace *trace)
{
	AUTO_FREE char *path = format_text("%s/metadata", trace->folder);
	AUTO_FREE char *whole = output_read(trace->output, path, &(size_t){ 0 });
	const char *text = whole ? metadata_split(whole, trace->identity.uuid) : NULL;

	if (text)
		fputs(text, trace->metadata);
}

static struct trace *trace_alloc(struct output *output, const struct trace_identity *identity)
{
	struct trace *trace = NEW(struct trace);

	CDS_INIT_LIST_HEAD(&trace->link);
	pthread_mutex_init(&trace->lock, NULL);
	trace->output = output;
	trace->identity = *identity;
	uuid_generate(trace->identity.uuid);
	trace->folder = identity->domain == DOMAIN_KERNEL ?
				format_text("kernel") :
				format_text("ust/uid/%u/%zu-bit", identity->uid, 8 * sizeof(long));
	trace->metadata = must(open_memstream(&trace->text, &trace->text_bytes));
	trace->stale = true;
	return trace;
}

struct trace *trace_create_copy(struct output *output, struct trace *origin)
{
	struct trace *trace = trace_alloc(output, &origin->identity);

	trace->origin = origin;
	return trace;
}

struct trace *trace_create(struct output *output, const struct trace_identity *identity,
			   struct error *error)
{
	struct trace *trace = trace_alloc(output, identity);
	int err;

	/* A full disk must not cost a resumed session its rings. */
	if (output->resumed)
		metadata_resume(trace);
	err = output->resumed ? 0 : trace_commit(trace);
	if (!err)
		return trace;
	fail(error, "cannot write the trace in \"%s/%s\": %s.", output->path, trace->folder,
	     strerror(-err));
	trace_destroy(trace);
	return NULL;
}

void trace_destroy(struct trace *trace)
{
	cds_list_del(&trace->link);
	fclose(trace->metadata);
	free(trace->text);
	free(trace->folder);
	pthread_mutex_destroy(&trace->lock);
	free(trace);
}

uint32_t trace_declare_stream(struct trace *trace, const struct contexts *contexts)
{
	uint32_t stream_id;

	pthread_mutex_lock(&trace->lock);
	fflush(trace->metadata);
	/* A predecessor's metadata may have reached the disk before its count of classes did. */
	do
		stream_id = trace->nr_stream_classes++;
	while (trace->output->resumed &&
	       metadata_has_stream(trace->text, stream_id, &(uint32_t){ 0 }));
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

static int metadata_replace(struct trace *trace)
{
	AUTO_FREE char *whole = NULL;
	size_t whole_bytes;
	FILE *out;

	if (fflush(trace->metadata) || ferror(trace->metadata))
		return -ENOMEM;
	out = must(open_memstream(&whole, &whole_bytes));
	metadata_write_preamble(out, &trace->identity);
	fwrite(trace->text, 1, trace->text_bytes, out);
	if (fclose(out))
		return -ENOMEM;
	return output_replace(trace->output, trace->folder, "metadata", whole, whole_bytes);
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
	trace_commit(trace);
}

void trace_renew(struct trace *trace)
{
	pthread_mutex_lock(&trace->lock);
	uuid_generate(trace->identity.uuid);
	trace->identity.date_shift_ns = 0;
	trace->has_folder = false;
	trace->stale = true;
	pthread_mutex_unlock(&trace->lock);
}

/* The text only grows. */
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

int trace_commit(struct trace *trace)
{
	int err = 0;

	pthread_mutex_lock(&trace->lock);
	if (trace->origin)
		origin_follow(trace, trace->origin);
	if (trace->stale && trace->output->relay) {
		err = relay_commit(trace->output->relay, trace);
		trace->stale = err;
	} else if (trace->stale && trace->output->path) {
		err = trace->has_folder ? 0 : trace_folders_make(trace);
		if (!err)
			err = metadata_replace(trace);
		trace->stale = err;
	}
	pthread_mutex_unlock(&trace->lock);
	return err;
}
