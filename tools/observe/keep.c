// SPDX-License-Identifier: MIT
#include "tools/observe/keep.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "daemon/base/recording-files.h"
#include "daemon/base/tree.h"
#include "tools/locate/debug-files.h"

#define MOST_SENT_BYTES (16 * MIB)

struct copy {
	struct copy *next;
	pthread_t thread;
	bool has_thread;
	int from_fd;
	char *name;
	int err;
};

static struct {
	char *folder;
	struct copy *copies;
} keeper;

void keep_start(const char *output)
{
	keeper.folder = format_text("%s/" KEPT_BINARIES, output);
}

/*
 * The file's owner may make it huge with holes, or let it grow for ever. So the copy has the same
 * holes, and the size that the file has now.
 */
static int contents_copy(int fd, int shared_fd)
{
	struct stat status;
	off_t offset = 0;

	if (fstat(shared_fd, &status))
		return -1;
	while (offset < status.st_size) {
		off_t data = lseek(shared_fd, offset, SEEK_DATA), end;
		ssize_t sent;

		if (data < 0 && errno == ENXIO)
			break;
		offset = MAX(offset, data);
		end = lseek(shared_fd, offset, SEEK_HOLE);
		end = end > offset ? MIN(end, status.st_size) : status.st_size;
		if (end <= offset)
			break;
		if (lseek(fd, offset, SEEK_SET) < 0)
			return -1;
		sent = sendfile(fd, shared_fd, &offset,
				(size_t)MIN(end - offset, (off_t)MOST_SENT_BYTES));
		if (sent <= 0)
			return (int)sent;
	}
	return ftruncate(fd, status.st_size);
}

/* A copy gets its name only when it is whole. */
static void *copy_run(void *arg)
{
	struct copy *copy = arg;
	AUTO_FREE char *draft = format_text("%s/.%s", keeper.folder, copy->name);
	AUTO_FREE char *path = format_text("%s/%s", keeper.folder, copy->name);
	AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0660);

	if (fd < 0 || contents_copy(fd, copy->from_fd) || rename(draft, path)) {
		copy->err = -errno;
		unlink(draft);
	}
	return NULL;
}

/* Takes over @name. */
static void copy_start(int from_fd, char *name)
{
	struct copy *copy;

	for (copy = keeper.copies; copy; copy = copy->next) {
		/* A thread keeps its stack until it is joined. */
		if (copy->has_thread && !pthread_tryjoin_np(copy->thread, NULL))
			copy->has_thread = false;
		if (!strcmp(copy->name, name)) {
			free(name);
			return;
		}
	}
	mkdir(keeper.folder, 0770);
	copy = NEW(struct copy);
	*copy = (struct copy){ .next = keeper.copies, .from_fd = from_fd, .name = name };
	keeper.copies = copy;
	copy->has_thread = !pthread_create(&copy->thread, NULL, copy_run, copy);
	if (!copy->has_thread)
		copy_run(copy);
}

static bool is_in_reach(const struct image *image)
{
	struct stat ours, named;

	return image->fd >= 0 && !fstat(image->fd, &ours) && !stat(image->path, &named) &&
	       ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

/* The file stays open, since the copy reads from it. */
static void debug_file_keep(const struct image *image, const char *name, pid_t pid)
{
	AUTO_FREE char *root = format_text("/proc/%d/root", pid);
	struct code_file *file = locate_open(image->elf, image->contents_fd, image->path, root);
	const struct debug_file *debug = &debug_files_get(file)->separate;
	int fd = debug->elf ? fcntl(debug->fd, F_DUPFD_CLOEXEC, 0) : -1;

	if (fd >= 0)
		copy_start(fd, format_text("%s" KEPT_DEBUG_SUFFIX, name));
	locate_close(file);
}

void keep_if_out_of_reach(const struct image *image, const struct weft_binary *binary, pid_t pid)
{
	char *name;

	if (is_in_reach(image) || (!binary->build_id_bytes && !binary->fingerprint.loaded))
		return;
	name = binary->build_id_bytes ?
		       must(calloc(2 * binary->build_id_bytes + 1, 1)) :
		       format_text(KEPT_UNNAMED_FORMAT, binary->fingerprint.loaded);
	for (size_t i = 0; i < binary->build_id_bytes; i++)
		sprintf(name + 2 * i, "%02x", ((const uint8_t *)binary->build_id)[i]);
	debug_file_keep(image, name, pid);
	copy_start(image->contents_fd, name);
}

int keep_finish(void)
{
	int err = 0;

	if (!keeper.copies)
		return 0;
	while (keeper.copies) {
		struct copy *copy = keeper.copies;

		if (copy->has_thread)
			pthread_join(copy->thread, NULL);
		err = err ? err : copy->err;
		keeper.copies = copy->next;
		free(copy->name);
		free(copy);
	}
	return err ? err : tree_sync(AT_FDCWD, keeper.folder);
}
