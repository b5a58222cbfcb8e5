/* SPDX-License-Identifier: MIT */
/*
 * A stream's file, plain or compressed, and its index, in whatever state they are found. These
 * functions act with the caller's rights, and those that return int give a negative errno.
 */
#ifndef WEFTD_CTF_PACKET_FILE_H
#define WEFTD_CTF_PACKET_FILE_H

#include "daemon/base/util.h"
#include "daemon/ctf/index.h"

/* As an @end_sequence, this keeps all whole packets. */
#define ALL_PACKETS UINT64_MAX

/* The errno for a file in which whole packets follow a place that is not a packet. */
#define EDAMAGED EBADMSG

/* As path_strerror(), but it also explains EDAMAGED and EFOREIGN. */
const char *packet_file_strerror(int cause);

/* The packets at the start of a file that are known to be whole. */
struct extent {
	uint64_t nr_packets;
	uint64_t size_bytes; /* in the file */
	uint64_t plain_bytes;
	struct ctf_packet last;
};

struct packet_file {
	int folder_fd;
	const char *name;
	char *index_path;
	bool is_compressed;
	int fd;
	int index_fd; /* negative if it has none */
	uint32_t entry_bytes;
	uint64_t found_bytes; /* the file's size when it was opened */
	bool is_sound; /* the file and its index were found to have just @kept */
	bool lacks_entries; /* some of @kept could not be indexed */
	struct extent kept;
};

void packet_file_close(struct packet_file *file);

#define AUTO_PACKET_FILE __attribute__((cleanup(packet_file_close)))

/*
 * Opens a file of the trace in @folder_fd. @flags is 0 or O_CREAT. It keeps the packets that the
 * index vouches for, as far as their numbers are below @end_sequence. Trusting the index saves
 * reading all of a long stream. The file must be closed even if this fails.
 */
int packet_file_open(struct packet_file *file, int folder_fd, const char *name, int flags,
		     uint64_t end_sequence);

/*
 * Returns how many bytes of the file a whole packet at @offset takes, or 0 if there is none. It
 * fails as frame_check() does.
 */
int64_t packet_file_read(const struct packet_file *file, uint64_t offset,
			 struct ctf_packet *header);

/* Returns 0 if the file has only whole packets, and perhaps a torn tail. It changes nothing. */
int packet_file_verify(const struct packet_file *file);

/* Keeps and indexes one more packet, which takes @size_bytes. @event_ids may be NULL. */
int packet_file_add(struct packet_file *file, const struct ctf_packet *header, uint64_t size_bytes,
		    const uint8_t *event_ids);

/*
 * Also keeps the whole packets that follow, as far as their numbers are below @end_sequence. If it
 * fails, as with -EDAMAGED, the rest is more than a torn tail, and must not be cut off.
 */
int packet_file_scan(struct packet_file *file, uint64_t end_sequence);

/* Cuts the file and its index back to what is kept. If that is nothing, it removes them. */
int packet_file_cut(const struct packet_file *file);

/* Whether the folder has NAME, as "zstd -d" leaves it, for the @name NAME.zst. */
bool packet_file_has_plain_twin(int folder_fd, const char *name);

/* Removes the file of that name, and its index. */
void packet_file_remove(int folder_fd, const char *name);

#endif
