// SPDX-License-Identifier: MIT
#include "daemon/ctf/trim.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/ctf/compressor.h"
#include "daemon/ctf/metadata-file.h"
#include "daemon/ctf/packet-file.h"
#include "daemon/ctf/shortfall.h"

#define MAX_DEPTH 16
#define OPEN_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* Other tracers' packets have other layouts. */
static bool is_our_trace(int folder_fd)
{
	AUTO_CLOSE int fd = openat(folder_fd, "metadata", O_RDONLY | OPEN_FLAGS);
	char text[4096] = "";

	return read(fd, text, sizeof(text) - 1) > 0 && strstr(text, "\n\tweft_format = 1;\n");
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

/* A file that the user has put there is not ours to cut. */
static bool is_our_stream(const struct packet_file *file)
{
	uint32_t magic = file->is_compressed ? FRAME_MAGIC : CTF_PACKET_MAGIC, found = magic;
	struct index_entry entry;
	struct ctf_packet header;

	if (pread(file->fd, &found, sizeof(found), 0) < 0)
		return false;
	if (!file->is_compressed)
		return found == magic;
	/* An entry with no frame is of a plain trace, which the user has compressed. */
	if (packet_file_has_plain_twin(file->folder_fd, file->name) ||
	    (index_read(file->index_fd, index_entry_bytes(file->index_fd), 0, &entry) &&
	     entry.common.packet_bits && !entry.extra.frame_bytes))
		return false;
	/* After a power cut, the file may be zeroes. */
	if (file->index_fd >= 0)
		return found == magic || !found;
	return packet_file_read(file, 0, &header) > 0;
}

/* Gives the times that the index spans. Returns the plain size that it claims for the file. */
static uint64_t index_measure(int index_fd, struct shortfall *span)
{
	uint32_t entry_bytes = index_entry_bytes(index_fd);
	struct index_entry entry;
	uint64_t count;

	if (!entry_bytes || !index_read(index_fd, entry_bytes, 0, &entry))
		return 0;
	span->begin_ns = be64toh(entry.common.begin_ns);
	count = ((uint64_t)lseek(index_fd, 0, SEEK_END) - index_offset(0, 0)) / entry_bytes;
	/* After a power cut, the end of the index may be zeroes. */
	while (count-- && index_read(index_fd, entry_bytes, count, &entry) &&
	       !entry.common.packet_bits)
		;
	span->end_ns = be64toh(entry.common.end_ns);
	return be64toh(entry.common.offset) + be64toh(entry.common.packet_bits) / 8;
}

static void stream_trim(int folder_fd, const char *name, int depth, struct trim *trim)
{
	bool busy = is_being_written(folder_fd, name);
	AUTO_PACKET_FILE struct packet_file file;
	int err = packet_file_open(&file, folder_fd, name, 0, ALL_PACKETS);
	struct shortfall shortfall = { folder_fd, depth, 0, 0 };
	uint64_t cut_bytes, listed_bytes;

	if (!err && (file.is_sound || !is_our_stream(&file)))
		return;
	/* The scan may write to the index. */
	listed_bytes = index_measure(file.index_fd, &shortfall);
	if (!err)
		err = busy ? -EBUSY : packet_file_scan(&file, ALL_PACKETS);
	trim->nr_damaged += err == -EDAMAGED;
	if (err == -EDAMAGED || err == -EFOREIGN)
		return;
	if (file.kept.nr_packets)
		shortfall.begin_ns = file.kept.last.end_ns;
	if (!err && listed_bytes > file.kept.plain_bytes && trim->shortfall_keep) {
		err = trim->shortfall_keep(&shortfall, trim->gaps);
		trim->nr_short += err != 0;
	}
	if (!err)
		err = packet_file_cut(&file);
	if (err) {
		trim->cause = -err;
		return;
	}
	cut_bytes = file.found_bytes - file.kept.size_bytes;
	trim->nr_mended += file.index_fd >= 0 || !file.kept.nr_packets || cut_bytes;
	trim->cut_bytes += cut_bytes;
}

/* Returns whether it has compressed any. */
static bool segments_take(int folder_fd, struct trim *trim)
{
	struct compressor *own;
	unsigned int count;
	int err;

	if (trim->compressor) {
		compressor_adopt(trim->compressor, folder_fd);
		return false;
	}
	/* The compressor would mend the files that have been left. */
	if (trim->nr_short)
		return false;
	own = compressor_create(NULL, NULL);
	count = compressor_adopt(own, folder_fd);
	err = compressor_await(own);
	compressor_destroy(own);
	trim->nr_segments += count;
	trim->cause = err ? -err : trim->cause;
	return count;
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

/* Returns the next entry of the type @type, such as S_IFREG, or NULL. A link has neither type. */
static const char *entry_next(DIR *folder, mode_t type)
{
	struct stat st;

	for (const struct dirent *entry; (entry = readdir(folder));) {
		const char *name = entry->d_name;

		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
		    !fstatat(dirfd(folder), name, &st, AT_SYMLINK_NOFOLLOW) &&
		    (st.st_mode & S_IFMT) == type)
			return name;
	}
	return NULL;
}

/* Returns whether the folder is a trace. */
static bool folder_mend(DIR *folder, int depth, struct trim *trim)
{
	unsigned int nr_mended = trim->nr_mended;
	int fd = dirfd(folder), result = metadata_file_mend(fd);
	bool is_trace, has_changed;

	trim->nr_mended += result > 0;
	trim->nr_mended += stillborn_trace_remove(fd);
	is_trace = is_our_trace(fd);
	trim->nr_traces += is_trace;
	for (const char *name; is_trace && (name = entry_next(folder, S_IFREG));) {
		if (*name != '.' && strcmp(name, "metadata") != 0)
			stream_trim(fd, name, depth, trim);
	}
	has_changed = is_trace && (segments_take(fd, trim) || trim->nr_mended != nr_mended);
	if (result >= 0 && has_changed)
		result = tree_sync(fd, ".");
	if (result < 0)
		trim->cause = -result;
	return is_trace;
}

/* The owner must be able to read the new files, and must not steer root's writes with a link. */
static bool folder_mend_as_owner(DIR *folder, int depth, struct trim *trim)
{
	AUTO_FREE struct rights *owner = NEW(struct rights);

	if (rights_are_entered())
		return folder_mend(folder, depth, trim);
	rights_of_owner(owner, dirfd(folder));
	WITH_RIGHTS(owner);
	return folder_mend(folder, depth, trim);
}

static void folder_walk(int parent_fd, const char *path, int depth, struct trim *trim)
{
	int fd = depth ? path_open(parent_fd, path, O_RDONLY | O_DIRECTORY) :
			 path_open_folder(parent_fd, path);
	DIR *folder = fd < 0 ? NULL : must(fdopendir(fd));

	if (!folder) {
		trim->cause = -fd;
		return;
	}
	/* Leave out a subfolder that a running session has claimed. */
	if (depth && is_claimed(fd)) {
		trim->cause = EBUSY;
		trim->nr_traces++;
	} else if (!folder_mend_as_owner(folder, depth, trim) && depth < MAX_DEPTH) {
		for (const char *name; (name = entry_next(folder, S_IFDIR));)
			folder_walk(fd, name, depth + 1, trim);
	}
	closedir(folder);
}

void trim_folder(int parent_fd, const char *path, struct trim *trim)
{
	MAY_WAIT;
	folder_walk(parent_fd, path, 0, trim);
}

const char *trim_recover(const char *path, struct trim *trim)
{
	trim->shortfall_keep = shortfall_store;
	trim_folder(AT_FDCWD, path, trim);
	if (trim->cause == EOUTSIDE)
		return "a stream lacks packets that its index lists.\nName the recording's whole folder, so that a gap can be stored in it";
	if (trim->cause ? trim->cause == EDAMAGED : trim->nr_damaged != 0)
		return "a file is damaged before its last packet.\nIt is left as it is, and \"weft view\" reads its whole packets";
	return trim->cause ? packet_file_strerror(trim->cause) : NULL;
}
