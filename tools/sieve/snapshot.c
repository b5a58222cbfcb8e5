// SPDX-License-Identifier: MIT
#include "tools/sieve/snapshot.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/clock.h"
#include "daemon/base/output.h"
#include "daemon/base/recording-files.h"
#include "daemon/ctf/trace.h"
#include "tools/sieve/losses.h"
#include "tools/sieve/store.h"

#define WINDOW_KEY "\n\tweft_window_begin_ns = "
#define EARLIER_KEY "\n\tweft_earlier_events = "

static uint64_t nr_dropped;

/* Counts the events before @until_ns, from the stream's oldest packet on. */
static uint64_t events_count(const struct held_stream *stream, uint64_t until_ns, bool only_oldest)
{
	struct cursor cursor = { .packet = stream->oldest };
	struct held_event event;
	uint64_t count = 0;

	while (cursor_read(&cursor, stream, &event) && event.ns < until_ns &&
	       (!only_oldest || cursor.packet == stream->oldest))
		count++;
	return count;
}

void snapshot_trim(uint64_t most_bytes)
{
	while (backlog.size_bytes > most_bytes) {
		struct held_stream *stream = backlog_oldest();

		nr_dropped += events_count(stream, UINT64_MAX, true);
		backlog_drop(stream);
	}
}

/* Returns the paths of the metadata of the snapshot's traces. */
static json_t *metadata_list(void)
{
	json_t *paths = path_glob(store_folder_fd, "ust/uid/*/*/metadata");
	AUTO_JSON *kernel = path_glob(store_folder_fd, "kernel/metadata");

	json_array_extend(paths, kernel);
	return paths;
}

static char *metadata_read(const json_t *path)
{
	return path ? whole_file_read(store_folder_fd, json_string_value(path), &(size_t){ 0 }) :
		      NULL;
}

static void text_store(const char *path, const char *text)
{
	struct draft draft = { .path = path };

	draft_write(&draft, text, strlen(text));
	draft_finish(&draft);
}

/* All traces of a snapshot give the same window, and the same number of earlier events. */
static void metadata_amend(const json_t *path, const struct trace_identity *identity)
{
	AUTO_FREE char *text = metadata_read(path), *amended = NULL;
	char *window = text ? strstr(text, WINDOW_KEY) : NULL;
	char *earlier = text ? strstr(text, EARLIER_KEY) : NULL;
	const char *rest = earlier ? strchr(earlier + 1, '\n') : NULL;

	if (!window || !strchr(window + 1, '\n'))
		return;
	if (rest)
		memmove(earlier, rest, strlen(rest) + 1);
	amended = format_text("%.*s" WINDOW_KEY "%" PRIu64 ";" EARLIER_KEY "%" PRIu64 ";%s",
			      (int)(window - text), text, identity->window_ns[0],
			      identity->nr_earlier, strchr(window + 1, '\n'));
	text_store(json_string_value(path), amended);
}

static void metadata_store(const struct held_trace *trace, const struct trace_identity *identity)
{
	AUTO_FREE char *path = format_text("%s/metadata", trace->folder), *text = NULL;
	const char *rest = metadata_split(trace->metadata, (uint8_t[CTF_UUID_BYTES]){ 0 });
	FILE *out = must(open_memstream(&text, &(size_t){ 0 }));

	metadata_write_preamble(out, identity);
	fputs(rest ? rest : "", out);
	fclose(out);
	text_store(path, must(text));
}

static void stream_store(struct held_stream *stream, const struct trace_identity *identity,
			 struct sieve_snapshot *snapshot, bool compress)
{
	struct interval window = { identity->window_ns[0], identity->window_ns[1] };
	AUTO_FREE char *path = format_text("%s/%s", stream->trace->folder, stream->name);
	struct draft draft = { .path = path, .instance_id = stream->last.stream_instance_id };

	memcpy(stream->last.uuid, identity->uuid, CTF_UUID_BYTES);
	snapshot->nr_lost += losses_write(stream, window);
	if (stream->is_lasting)
		window.from_ns = 0;
	draft_copy(&draft, stream, stream->oldest, window, stream->is_lasting);
	if (draft_finish(&draft) && draft.nr_events && compress)
		store_compress(path);
	snapshot->nr_events += draft.nr_events;
	snapshot->written_bytes += draft.size_bytes;
}

/* A snapshot stands alone, so it gets the binaries that the observer has copied. */
static void binaries_link(int recording_fd)
{
	AUTO_JSON *paths = path_glob(recording_fd, KEPT_BINARIES "/[!.]*");
	json_t *path;
	size_t i;

	if (json_array_size(paths))
		mkdirat(store_folder_fd, KEPT_BINARIES, FOLDER_MODE);
	json_array_foreach(paths, i, path)
		linkat(recording_fd, json_string_value(path), store_folder_fd,
		       json_string_value(path), 0);
}

/* The daemon has dated the snapshot anew. One that has no trace gives only its window's dates. */
static int64_t offset_find(const json_t *path)
{
	AUTO_FREE char *text = metadata_read(path);

	return text ? metadata_offset_ns(text) : clock_epoch_offset_ns();
}

static void traces_store(struct sieve_snapshot *snapshot, bool compress)
{
	static time_t created;
	AUTO_JSON *paths = metadata_list();
	int64_t offset_ns = offset_find(json_array_get(paths, 0));
	struct trace_identity identity = {
		.domain = DOMAIN_USER,
		.uid = geteuid(),
		.name = RECORDING_SESSION,
		.created = created = created ? created : time(NULL),
		.epoch_offset_ns = offset_ns,
		.window_ns = { MAX((uint64_t)(snapshot->begin_ns - offset_ns), backlog.from_ns),
			       (uint64_t)(snapshot->end_ns - offset_ns) },
		.nr_earlier = snapshot->nr_earlier + nr_dropped,
	};
	struct held_stream *stream;
	json_t *path;
	size_t i;

	uuid_generate(identity.uuid);
	if (mkdirat(store_folder_fd, backlog.traces->folder, FOLDER_MODE))
		store_fail();
	for (stream = backlog.streams; stream; stream = stream->next) {
		if (!stream->is_lasting)
			identity.nr_earlier += events_count(stream, identity.window_ns[0], false);
		stream_store(stream, &identity, snapshot, compress);
	}
	/* No reader finds the trace before its packets are on the disk. */
	errno = -tree_sync(store_folder_fd, backlog.traces->folder);
	store_fail();
	if (store_errno) {
		tree_remove_at(store_folder_fd, backlog.traces->folder);
		return;
	}
	json_array_foreach(paths, i, path) {
		if (identity.nr_earlier != snapshot->nr_earlier)
			metadata_amend(path, &identity);
	}
	metadata_store(backlog.traces, &identity);
	snapshot->begin_ns = (int64_t)identity.window_ns[0] + offset_ns;
	snapshot->nr_earlier = identity.nr_earlier;
}

int snapshot_add(struct sieve_snapshot *snapshot, bool compress)
{
	AUTO_CLOSE int fd = open(snapshot->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int recording_fd = store_folder_fd;

	if (fd < 0 || !backlog.traces)
		return fd < 0 ? -errno : 0;
	store_folder_fd = fd;
	store_errno = 0;
	binaries_link(recording_fd);
	traces_store(snapshot, compress);
	store_folder_fd = recording_fd;
	return store_errno ? -store_errno : tree_sync(fd, ".");
}
