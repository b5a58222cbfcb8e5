// SPDX-License-Identifier: MIT
#include "daemon/ctf/pipe.h"

#include <errno.h>
#include <string.h>

#include "daemon/ctf/stream-files.h"

#define PROMISE_PERIOD_US 100000

struct promise {
	const struct stream *stream;
	uint64_t ns;
};

struct packet_pipe {
	pthread_mutex_t write_lock; /* keeps each message in one piece; before @lock */
	int fd;
	const char *path;
	const struct rights *rights;
	uint64_t passed_ns;

	pthread_mutex_t lock; /* guards what follows, and is never held during a wait */
	struct promise *promises; /* of the rings that are not finished */
	size_t nr_promises;
};

static int bytes_send(int fd, const void *bytes, size_t size_bytes)
{
	for (const char *at = bytes, *end = at + size_bytes; at < end;) {
		ssize_t done = write(fd, at, (size_t)(end - at));

		if (done >= 0)
			at += done;
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}

static int pipe_open(struct packet_pipe *pipe)
{
	WITH_RIGHTS(pipe->rights);
	int fd = path_open(AT_FDCWD, pipe->path, O_WRONLY);
	struct stat st;

	if (fd >= 0 && !fstat(fd, &st) && S_ISFIFO(st.st_mode) && !fcntl(fd, F_SETFL, 0)) {
		pipe->fd = fd;
		return 0;
	}
	close_at(&fd);
	return -EPIPE;
}

/* The caller holds the write lock. */
static int message_send(struct packet_pipe *pipe, enum pipe_kind kind, const char *name,
			const void *body, size_t body_bytes)
{
	struct pipe_head head = { PIPE_MAGIC, kind, (uint32_t)strlen(name) + 1,
				  (uint32_t)body_bytes };
	int err = pipe->fd < 0 ? pipe_open(pipe) : 0;

	if (!err)
		err = bytes_send(pipe->fd, &head, sizeof(head));
	if (!err)
		err = bytes_send(pipe->fd, name, head.name_bytes);
	return err ? err : bytes_send(pipe->fd, body, body_bytes);
}

static int message_put(struct packet_pipe *pipe, enum pipe_kind kind, const char *name,
		       const void *body, size_t body_bytes)
{
	int err;

	pthread_mutex_lock(&pipe->write_lock);
	err = message_send(pipe, kind, name, body, body_bytes);
	pthread_mutex_unlock(&pipe->write_lock);
	return err;
}

/* The pipe comes first. A daemon that takes over from a killed one goes on from the folder. */
static int pipe_put_metadata(struct sink *sink, struct trace *trace)
{
	size_t size_bytes;
	AUTO_FREE char *text = trace_metadata(trace, &size_bytes);
	int err = text ? message_put(files_of(trace)->pipe, PIPE_METADATA, trace->folder, text,
				     size_bytes) :
			 -ENOMEM;

	return err || files_of(trace)->withholds_metadata ? err : files_put_metadata(sink, trace);
}

static int pipe_put_packet(struct stream *stream, const struct ctf_packet *header,
			   const struct packet *packet)
{
	AUTO_FREE char *name = format_text("%s/%s", stream->trace->folder, stream->name);

	return message_put(files_of(stream->trace)->pipe, PIPE_PACKET, name, header,
			   (size_t)(header->content_bits / 8));
}

static void pipe_attach(struct sink *sink, struct stream *const *streams, unsigned int count,
			struct notes *notes)
{
	struct packet_pipe *pipe = caa_container_of(sink, struct file_sink, sink)->pipe;

	pthread_mutex_lock(&pipe->lock);
	pipe->promises = must(
		reallocarray(pipe->promises, pipe->nr_promises + count, sizeof(struct promise)));
	for (unsigned int i = 0; i < count; i++) {
		if (streams[i]->habit != STREAM_ON_DEMAND)
			pipe->promises[pipe->nr_promises++] = (struct promise){ streams[i], 0 };
	}
	pthread_mutex_unlock(&pipe->lock);
}

/* Notes one stream's promise, and returns the earliest of all. */
static uint64_t promise_note(struct packet_pipe *pipe, const struct stream *stream, uint64_t ns)
{
	uint64_t least_ns = STREAM_SILENT;

	pthread_mutex_lock(&pipe->lock);
	for (size_t i = pipe->nr_promises; i--;) {
		struct promise *promise = &pipe->promises[i];

		if (promise->stream == stream)
			promise->ns = ns;
		if (promise->ns < least_ns)
			least_ns = promise->ns;
		if (promise->ns == STREAM_SILENT)
			*promise = pipe->promises[--pipe->nr_promises];
	}
	pthread_mutex_unlock(&pipe->lock);
	return least_ns;
}

static void pipe_promise(struct stream *stream, uint64_t from_ns)
{
	struct packet_pipe *pipe = files_of(stream->trace)->pipe;
	uint64_t ns;

	pthread_mutex_lock(&pipe->write_lock);
	ns = promise_note(pipe, stream, from_ns);
	if (ns && ns != pipe->passed_ns)
		message_send(pipe, PIPE_PASSED, "", &ns, sizeof(ns));
	pipe->passed_ns = ns;
	pthread_mutex_unlock(&pipe->write_lock);
}

/* A buffer that failed to start is closed with no last promise. */
static void pipe_close(struct stream *stream)
{
	pipe_promise(stream, STREAM_SILENT);
}

void pipe_pass(struct file_sink *files, uint64_t ns)
{
	message_put(files->pipe, PIPE_PASSED, "", &ns, sizeof(ns));
}

static const struct sink_ops pipe_ops = {
	.name = "a pipe",
	.put_metadata = pipe_put_metadata,
	.put_packet = pipe_put_packet,
	.attach = pipe_attach,
	.close = pipe_close,
	.promise = pipe_promise,
};

void file_sink_divert(struct file_sink *files, int fd, const char *path)
{
	files->pipe = NEW(struct packet_pipe);
	files->pipe->fd = fd;
	files->pipe->path = path;
	files->pipe->rights = &files->output->rights;
	pthread_mutex_init(&files->pipe->write_lock, NULL);
	pthread_mutex_init(&files->pipe->lock, NULL);
	files->sink.ops = &pipe_ops;
	files->sink.live_us = PROMISE_PERIOD_US;
}

void pipe_end(struct file_sink *files)
{
	struct packet_pipe *pipe = files->pipe;

	files->pipe = NULL;
	if (!pipe)
		return;
	close_at(&pipe->fd);
	/* The reader may have been killed, and a pipe that is left would hang "grep -r". */
	if (pipe->path) {
		ON_FILES_OF(pipe->rights);

		path_unlink(AT_FDCWD, pipe->path);
	}
	free(pipe->promises);
	free(pipe);
}
