/* SPDX-License-Identifier: MIT */
/* Random traces of several streams, and what the command's reader makes of them. */
#ifndef WEFT_TESTS_TRACES_H
#define WEFT_TESTS_TRACES_H

#include <glib.h>

#include "recording.h"

#define MAX_STREAMS 3

struct written {
	char *folder;
	unsigned int nr_streams;
	char *paths[MAX_STREAMS]; /* of their files; NULL for one with no packet */
	char *values[MAX_STREAMS]; /* as recording_print() has them, from the ring */
	struct losses losses;
	bool is_compressed;
};

/* Writes a trace in the scratch folder, with the daemon's encoder and its sink. */
void written_choose(struct written *written, bool may_compress);
void written_free(struct written *written);

struct found_event {
	int64_t ns;
	unsigned int stream;
	uint32_t id;
	char *line; /* with all that the types say, too */
};

struct found {
	bool has_failed;
	GArray *events;
	GString *values[MAX_STREAMS];
	GPtrArray *loss_lines;
	struct losses losses;
	unsigned int nr_gaps;
	GString *damages;
};

/* Reads with the direct decoder, or with libbabeltrace2. Ids that are multiples of 3 are recalled.
 */
void found_read(struct found *found, const char *folder, bool by_library, int64_t begin_ns);
void found_free(struct found *found);

/* Requires the same events and losses. Those of one time may be in either order. */
void found_compare(const struct found *direct, const struct found *library);

struct bytes file_load(const char *path);
void file_store(const char *path, struct bytes bytes);

#endif
