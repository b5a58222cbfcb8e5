/* SPDX-License-Identifier: MIT */
/*
 * The queue of a sink's segments, which are compressed one at a time and in order. A thread of low
 * priority does that, and so does any thread that has to wait for it. A segment that fails is set
 * aside with the later ones of its target, and they are tried again when the queue next grows.
 *
 * All of these but the first and the last may wait. They act with the caller's rights.
 */
#ifndef WEFTD_CTF_COMPRESSOR_H
#define WEFTD_CTF_COMPRESSOR_H

#include "daemon/base/rights.h"
#include "daemon/ctf/segment.h"

struct compressor;

/* Its thread acts with @rights. If that is NULL, it has no thread. @notes may be NULL. */
struct compressor *compressor_create(const struct rights *rights, struct notes *notes);

/* The segments that are still queued stay on the disk. */
void compressor_destroy(struct compressor *compressor);

/*
 * Makes a segment of the file @name in a trace's folder. It has no file yet. Returns NULL, and sets
 * errno, if the folder cannot be opened. @trace may be NULL.
 */
struct segment *compressor_new_segment(struct compressor *compressor, int parent_fd,
				       const char *folder, const char *name,
				       const struct trace *trace);
void compressor_free_segment(struct compressor *compressor, struct segment *segment);

/* Takes over the segment. The stream's ledger must have all of its packets. */
void compressor_add(struct compressor *compressor, struct segment *segment);

/* Queues the segments that a killed daemon left in a trace's folder. Returns their number. */
unsigned int compressor_adopt(struct compressor *compressor, int folder_fd);

/* While it is held, nothing is compressed, and nothing waits for that. */
void compressor_hold(struct compressor *compressor, bool held);

/* Returns an object whose keys are the targets of the segments in the folder of @like. */
json_t *compressor_targets(struct compressor *compressor, const struct segment *like);

/* Calls @visit for each waiting segment with the target of @like. */
void compressor_visit(struct compressor *compressor, const struct segment *like,
		      void (*visit)(struct segment *segment, void *arg), void *arg);

/*
 * Removes the target of @like, and its segments. Unless it @waits, the removed segments' names must
 * not be used again.
 */
void compressor_drop(struct compressor *compressor, const struct segment *like, bool waits);

/* Says that all segments so far are in a chunk. If one of them fails, it is not tried again. */
void compressor_archive(struct compressor *compressor);

/* Returns once one more segment has been tried, or returns false if there is none to try. */
bool compressor_advance(struct compressor *compressor);

/* Returns once each segment so far has been tried. Gives a negative errno if some are set aside. */
int compressor_await(struct compressor *compressor);

/* The size of the segments that it has yet to compress. */
uint64_t compressor_waiting_bytes(const struct compressor *compressor);

#endif
