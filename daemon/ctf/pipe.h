/* SPDX-License-Identifier: MIT */
/*
 * The file sink's operations if its packets go down a pipe, to a reader that chooses which events
 * are stored. The metadata goes to both the pipe and the folder. A full pipe is as a slow disk.
 */
#ifndef WEFTD_CTF_PIPE_H
#define WEFTD_CTF_PIPE_H

#include "daemon/ctf/files.h"

/* The version is in the last byte. */
#define PIPE_MAGIC 0x01706677U

enum pipe_kind {
	PIPE_METADATA, /* the name is a trace's folder, and the body is all of its metadata */
	PIPE_PACKET, /* the name is FOLDER/STREAM */
	/*
	 * The body is a time in 64 bits, before which every ring's events have been sent. It is
	 * STREAM_SILENT while there is no ring.
	 */
	PIPE_PASSED,
};

/* The name follows, with its NUL, and then the body. */
struct pipe_head {
	uint32_t magic;
	uint32_t kind;
	uint32_t name_bytes;
	uint32_t body_bytes;
};

/*
 * Takes over @fd, which must block. If that is -1, the named pipe at @path is opened for the first
 * message, with the output's rights. @path must last until pipe_end().
 */
void file_sink_divert(struct file_sink *files, int fd, const char *path);

/* Closes the sink's pipe, if any, and removes its name. Its streams must be closed. It waits. */
void pipe_end(struct file_sink *files);

/* Sends PIPE_PASSED, for a caller that does not attach its streams. It waits. */
void pipe_pass(struct file_sink *files, uint64_t ns);

#endif
