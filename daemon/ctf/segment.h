/* SPDX-License-Identifier: MIT */
/*
 * A segment is a plain file, with an index, that holds the next few packets of a compressed file.
 * It is named NAME.plainN, where N is the sequence number of its first packet. Its packets are
 * appended to NAME.zst before it is removed. So at every moment each packet is in one of the two,
 * and the sequence numbers show which are in both.
 *
 * These functions act with the caller's rights, and those that return int give a negative errno.
 */
#ifndef WEFTD_CTF_SEGMENT_H
#define WEFTD_CTF_SEGMENT_H

#include "daemon/ctf/frame.h"
#include "daemon/ctf/trace.h"

/* A trace's folder. It is held open, so its segments are found after a rotation has moved it. */
struct segment_folder {
	struct cds_list_head link;
	unsigned int nr_users;
	int fd;
	dev_t device;
	ino_t inode;
	const struct trace *trace; /* which gets a gap if packets have gone; or NULL */
	bool is_archived;
};

struct segment {
	struct cds_list_head link;
	struct segment_folder *folder;
	char *target; /* NAME.zst */
	char *name; /* NULL if it has no file, and only asks whether the target is whole */
	uint64_t size_bytes;
	uint64_t first_sequence;
	uint64_t end_sequence; /* after its last packet; 0 if that is not known */
	uint64_t end_ns;
	bool continues; /* the target should have earlier packets */
	bool may_be_synced; /* so it must not go before its frames are on the disk */
	bool is_dropped; /* atomic: its target was removed on purpose */
	uint64_t serial; /* in the compressor's order */
	uint64_t most_bytes; /* these two are for the stream that writes it */
	uint64_t opened_ns;
};

/*
 * Appends the packets that the target lacks, and removes the segment. If it fails, both are left as
 * they were, as they are if either has whole packets after some damage. It mends a target that
 * somebody has cut or replaced, and notes a gap for what has gone.
 */
int segment_compress(const struct segment *segment, struct frame_writer *writer);

#endif
