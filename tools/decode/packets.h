/* SPDX-License-Identifier: MIT */
/* Goes through the packets of one file of a stream, and past any damage. */
#ifndef WEFT_DECODE_PACKETS_H
#define WEFT_DECODE_PACKETS_H

#include "tools/decode/index.h"
#include "tools/decode/input.h"

/* The sizes are those from before the metadata was read, which therefore declares all within. */
struct stream_file {
	const struct metadata *metadata;
	const char *path;
	uint64_t size_bytes, index_bytes;
	bool is_compressed;
	bool may_be_cut; /* a daemon is writing it, or another file has its last packets too */
	bool is_missing; /* only its index is there */
	/* A daemon may move or remove the file at any moment. These are -1 if there were too many.
	 */
	int kept_fd, kept_index_fd;
	ino_t inode;
	size_t stem_bytes; /* of the path, less what marks it as compressed or as a segment */
	struct packet_head first; /* its channel is NULL if the file has no sound packet */
};

void stream_file_close(const struct stream_file *file);

struct packet_body {
	uint8_t *events;
	struct event_mark *marks;
	size_t nr_marks;
	size_t events_room_bytes, marks_room, nr_shared_bytes;
};

void packet_body_free(struct packet_body *body);

struct packets {
	const struct stream_file *file;
	struct input input;
	struct packet_index *index; /* see packets_index() */
	bool is_over;
	struct packet_head previous; /* the last sound packet; its channel is NULL before that */

	/* The packet at hand. After damage, the channel is NULL unless the header was sound. */
	struct packet_head head;
	const char *fault; /* after damage; NULL if the file is cut short */
	struct packet_body body;
};

enum packet_result {
	PACKET_SOUND,
	PACKET_DAMAGED, /* the next packet has been found */
	PACKET_NONE,
};

void packets_open(struct packets *packets, const struct stream_file *file);
void packets_close(struct packets *packets);

/* Reads a header. If that is sound, one of the next two functions must follow, or a seek. */
enum packet_result packets_next(struct packets *packets);
enum packet_result packets_load(struct packets *packets);
enum packet_result packets_skip(struct packets *packets);

/* Takes the next sound packet, with its events if @loads. Returns false at the end. */
bool packets_next_sound(struct packets *packets, bool loads);

/* The index is opened when it is first needed. */
struct packet_index *packets_index(struct packets *packets);

/* Reads the header that @entry stands for. If the two differ, it goes back and returns false. */
bool packets_jump(struct packets *packets, const struct indexed_packet *entry);

#endif
