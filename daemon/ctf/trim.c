// SPDX-License-Identifier: MIT
#include "daemon/ctf/trim.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/ctf/index.h"
#include "daemon/ctf/metadata-file.h"

#define MAX_DEPTH 16
#define OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* Other tracers' packets have other layouts. */
static bool is_our_trace(int folder_fd)
{
	AUTO_CLOSE int fd = openat(folder_fd, "metadata", O_RDONLY | OPEN_FLAGS);
	char text[4096] = "";

	return read(fd, text, sizeof(text) - 1) > 0 && strstr(text, "\n\tweft_format = 1;\n");
}

static bool packet_is_whole(int fd, uint64_t offset, uint64_t file_bytes, struct ctf_packet *header)
{
	return offset < file_bytes && packet_header_read(fd, offset, header) &&
	       header->packet_bits / 8 <= file_bytes - offset;
}

/*
 * Returns how many entries of the index are valid. Trusting them saves reading all of a long
 * stream.
 */
static uint64_t index_trust(int index_fd, uint32_t entry_bytes, int fd, uint64_t file_bytes,
			    uint64_t *end)
{
	off_t index_bytes = lseek(index_fd, 0, SEEK_END) - (off_t)index_offset(entry_bytes, 0);
	uint64_t count = entry_bytes && index_bytes > 0 ? (uint64_t)index_bytes / entry_bytes : 0;
	struct index_entry entry;
	struct ctf_packet header;

	for (; count; count--) {
		if (!index_read(index_fd, entry_bytes, count - 1, &entry))
			return 0;
		/* After a power cut, the end of the index may be zeroes. */
		if (packet_is_whole(fd, be64toh(entry.common.offset), file_bytes, &header) &&
		    be64toh(entry.common.packet_bits) == header.packet_bits) {
			*end = be64toh(entry.common.offset) + header.packet_bits / 8;
			break;
		}
	}
	return count;
}

/*
 * Detects a relay that is writing the file, since a relay holds no lock. The kernel refuses a lease
 * on a file that is open for writing.
 */
static bool is_being_written(int folder_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(folder_fd, name, O_RDONLY | OPEN_FLAGS);

	/* Use SIGURG for a broken lease, because the usual signal would end the process. */
	return !fcntl(fd, F_SETSIG, SIGURG) && fcntl(fd, F_SETLEASE, F_RDLCK) && errno == EAGAIN;
}

static void stream_trim(int folder_fd, const char *name, uint64_t file_bytes, struct trim *trim)
{
	AUTO_FREE char *index = format_text("index/%s.idx", name);
	bool busy = is_being_written(folder_fd, name);
	AUTO_CLOSE int fd = openat(folder_fd, name, O_RDWR | OPEN_FLAGS);
	uint32_t magic = CTF_PACKET_MAGIC, found = magic, entry_bytes;
	uint64_t end = 0, count;
	struct ctf_packet header;
	struct index_entry entry;
	bool indexed = true, mended;
	AUTO_CLOSE int index_fd = -1;

	if (fd < 0) {
		trim->cause = errno;
		return;
	}
	/* A file that the user has put there is not ours to cut. */
	if (read(fd, &found, sizeof(found)) < 0 || found != magic)
		return;
	index_fd = path_open(folder_fd, index, O_RDWR);
	entry_bytes = index_entry_bytes(index_fd);
	count = index_trust(index_fd, entry_bytes, fd, file_bytes, &end);
	if (!count)
		entry_bytes = LONG_ENTRY_BYTES;
	mended = !count || end != file_bytes ||
		 lseek(index_fd, 0, SEEK_END) != (off_t)index_offset(entry_bytes, count);
	if (mended && busy)
		trim->cause = EBUSY;
	if (!mended || busy)
		return;
	for (; packet_is_whole(fd, end, file_bytes, &header); end += header.packet_bits / 8) {
		/*
		 * Match a relay's index, or readers would not recognize this packet's duplicate
		 * there.
		 */
		header.sequence = CTF_INDEX_NO_SEQUENCE;
		index_entry_init(&entry, end, &header);
		indexed &= !index_append(index_fd, entry_bytes, count++, &entry);
	}
	/* Readers do without an index, and refuse a file with no packet. */
	if (!end || !indexed || ftruncate(index_fd, (off_t)index_offset(entry_bytes, count)))
		path_unlink(folder_fd, index);
	if (end ? ftruncate(fd, (off_t)end) : unlinkat(folder_fd, name, 0))
		trim->cause = errno;
	trim->nr_mended += index_fd >= 0 || !end || end != file_bytes;
	trim->cut_bytes += file_bytes - end;
}

static bool is_claimed(int folder_fd)
{
	return flock(folder_fd, LOCK_SH | LOCK_NB) ? errno == EWOULDBLOCK :
						     flock(folder_fd, LOCK_UN);
}

bool trim_is_busy(const char *path)
{
	AUTO_FREE char *folder = realpath(path, NULL);
	bool busy = false;

	for (char *end = folder ? strchr(folder, '\0') : NULL; !busy && end > folder;
	     end = strrchr(folder, '/')) {
		AUTO_CLOSE int fd = -1;

		*end = '\0';
		fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		busy = is_claimed(fd);
	}
	return busy;
}

/*
 * A relay makes a trace's files before it gets their contents. If it dies in between, readers
 * refuse the empty metadata, and with it the whole session. Returns whether it removed such a file.
 */
static bool stillborn_trace_remove(int folder_fd)
{
	struct stat st;

	return !fstatat(folder_fd, "metadata", &st, AT_SYMLINK_NOFOLLOW) && S_ISREG(st.st_mode) &&
	       !st.st_size && !is_being_written(folder_fd, "metadata") &&
	       !tree_bytes_at(folder_fd, ".") && !unlinkat(folder_fd, "metadata", 0);
}

static void folder_walk(int parent_fd, const char *path, int depth, struct trim *trim)
{
	int fd = depth ? path_open(parent_fd, path, O_RDONLY | O_DIRECTORY) :
			 path_open_folder(parent_fd, path);
	DIR *folder = fd < 0 ? NULL : must(fdopendir(fd));
	unsigned int nr_mended = trim->nr_mended;
	const struct dirent *entry;
	struct stat st;
	bool is_trace;
	int result;

	if (!folder) {
		trim->cause = -fd;
		return;
	}
	/* Leave out a subfolder that a running session has claimed. */
	if (depth && is_claimed(fd)) {
		trim->cause = EBUSY;
		trim->nr_traces++;
		closedir(folder);
		return;
	}
	result = metadata_file_mend(fd);
	trim->nr_mended += result > 0;
	trim->nr_mended += stillborn_trace_remove(fd);
	is_trace = is_our_trace(fd);
	trim->nr_traces += is_trace;
	while ((entry = readdir(folder))) {
		const char *name = entry->d_name;

		if (!strcmp(name, ".") || !strcmp(name, "..") ||
		    fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW))
			continue;
		if (S_ISDIR(st.st_mode) && !is_trace && depth < MAX_DEPTH)
			folder_walk(fd, name, depth + 1, trim);
		else if (S_ISREG(st.st_mode) && is_trace && *name != '.' &&
			 strcmp(name, "metadata") != 0)
			stream_trim(fd, name, (uint64_t)st.st_size, trim);
	}
	if (result >= 0 && is_trace && trim->nr_mended != nr_mended)
		result = tree_sync(fd, ".");
	if (result < 0)
		trim->cause = -result;
	closedir(folder);
}

void trim_folder(int parent_fd, const char *path, struct trim *trim)
{
	MAY_WAIT;
	folder_walk(parent_fd, path, 0, trim);
}
