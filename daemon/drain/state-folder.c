// SPDX-License-Identifier: MIT
#include "daemon/drain/state-folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

struct output *state_folder;
static struct error trouble;
static CDS_LIST_HEAD(files);
static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before a file's lock */
static struct state_file *clock_file, *sessions_file;

/* Returns the folder, or a negative errno: -EEXIST if it is another user's. */
static int folder_make(const char *path)
{
	AUTO_FREE char *aside = format_text("%s-of-another-user-%d", path, getpid());
	struct stat st;
	int fd;

	/* Anyone may have taken the name in the run folder. Only root can move their file aside. */
	if (!lstat(path, &st) && st.st_uid != geteuid())
		rename(path, aside);
	mkdir(path, 0700);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!fstat(fd, &st) && st.st_uid == geteuid() && !fchmod(fd, 0700))
		return fd;
	close(fd);
	return -EEXIST;
}

void state_folder_open(const char *path)
{
	static struct output folder;
	int fd = folder_make(path);

	if (fd < 0) {
		fail(&trouble, "%s: %s", path,
		     fd == -EEXIST ? "it is another user's" : strerror(-fd));
		return;
	}
	output_init(&folder, path, &(struct rights){ .uid = geteuid(), .gid = getegid() });
	folder.fd = fd;
	folder.is_state_folder = true;
	state_folder = &folder;
	sessions_file = state_file_create(WEFT_STATE_SESSIONS);
}

const char *state_folder_trouble(void)
{
	return *trouble.text ? trouble.text : NULL;
}

static bool folder_is_in_place(void)
{
	return file_is_at(state_folder->fd, AT_FDCWD, state_folder->path);
}

void state_folder_empty(void)
{
	DIR *entries = state_folder ? opendir(state_folder->path) : NULL;
	const struct dirent *entry;

	if (!entries)
		return;
	while ((entry = readdir(entries)))
		state_file_remove(entry->d_name);
	closedir(entries);
}

void state_folder_remove(void)
{
	if (!state_folder)
		return;
	if (folder_is_in_place())
		tree_remove(state_folder->path);
	output_free(state_folder);
	state_folder = NULL;
}

/*
 * Opens a file to read and write it. If the folder has just been removed, the file is in memory
 * alone until state_folder_restore().
 */
static int file_open(const char *name, int flags)
{
	int fd = openat(state_folder->fd, name, O_RDWR | O_CREAT | O_CLOEXEC | flags, 0600);

	return fd < 0 && errno == ENOENT ? (int)syscall(SYS_memfd_create, name, MFD_CLOEXEC) : fd;
}

static int contents_copy(int from_fd, int to_fd)
{
	off_t offset = 0;
	ssize_t count;

	while ((count = sendfile(to_fd, from_fd, &offset, MIB)) > 0)
		;
	return count ? -errno : 0;
}

/*
 * Makes the file anew, with @data, or with its present contents if that is NULL. It gets its name
 * only when it is whole. The caller holds the file's lock.
 */
static int file_renew(struct state_file *file, const void *data, size_t size_bytes)
{
	AUTO_FREE char *draft = format_text(".%s", file->name);
	int fd = file_open(draft, O_TRUNC), err;

	if (fd < 0)
		return -errno;
	err = data ? output_append(fd, 0, data, size_bytes) : contents_copy(file->fd, fd);
	if (!err && file->address &&
	    mmap(file->address, file->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		 fd, 0) == MAP_FAILED)
		err = -errno;
	if (err) {
		close(fd);
		state_file_remove(draft);
		return err;
	}
	close_at(&file->fd);
	file->fd = fd;
	return output_rename(state_folder, draft, file->name);
}

/* The caller holds the file's lock. */
static bool file_is_missing(const struct state_file *file)
{
	return file->fd >= 0 && !file_is_at(file->fd, state_folder->fd, file->name);
}

bool state_folder_is_whole(void)
{
	struct state_file *file;
	bool whole;

	if (!state_folder)
		return true;
	whole = folder_is_in_place();
	pthread_mutex_lock(&files_lock);
	cds_list_for_each_entry(file, &files, link) {
		CHANGING(file);

		whole = whole && !file_is_missing(file);
	}
	pthread_mutex_unlock(&files_lock);
	return whole;
}

int state_folder_restore(void)
{
	struct state_file *file;
	int err = 0;

	if (!state_folder)
		return 0;
	if (!folder_is_in_place()) {
		AUTO_CLOSE int fd = folder_make(state_folder->path);

		/* Other threads use the descriptor, so it keeps its number. */
		if (fd < 0 || dup3(fd, state_folder->fd, O_CLOEXEC) < 0)
			return fd < 0 ? fd : -errno;
	}
	pthread_mutex_lock(&files_lock);
	cds_list_for_each_entry(file, &files, link) {
		CHANGING(file);

		if (!err && file_is_missing(file))
			err = file_renew(file, NULL, 0);
	}
	pthread_mutex_unlock(&files_lock);
	return err;
}

static struct state_file *file_add(const char *name, int fd, void *address, size_t mapped_bytes)
{
	struct state_file *file = NEW(struct state_file);

	*file = (struct state_file){ .name = must(strdup(name)),
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .fd = fd,
				     .address = address,
				     .mapped_bytes = mapped_bytes };
	pthread_mutex_lock(&files_lock);
	/* The sessions stay last, so they are put back after the files that they refer to. */
	cds_list_add(&file->link, &files);
	pthread_mutex_unlock(&files_lock);
	return file;
}

struct state_file *state_file_create(const char *name)
{
	return file_add(name, -1, NULL, 0);
}

struct state_file *state_file_inherit(const char *name)
{
	return file_add(name, openat(state_folder->fd, name, O_RDWR | O_CLOEXEC), NULL, 0);
}

struct state_file *state_file_map(const char *name, size_t size_bytes, bool keep)
{
	int fd = state_folder ? file_open(name, keep ? 0 : O_TRUNC) : -1;
	void *address = MAP_FAILED;

	if (fd >= 0 && !posix_fallocate(fd, 0, (off_t)size_bytes))
		address = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (address != MAP_FAILED)
		return file_add(name, fd, address, size_bytes);
	close_at(&fd);
	state_file_remove(name);
	return NULL;
}

static void file_give_up(struct state_file *file)
{
	close_at(&file->fd);
	file->fd = -1;
}

int state_file_replace(struct state_file *file, const void *data, size_t size_bytes)
{
	int err;

	pthread_mutex_lock(&file->lock);
	err = state_folder ? file_renew(file, data, size_bytes) : 0;
	/* A draft that was removed before its renaming is whole, and will be put back. */
	if (err == -ENOENT)
		err = 0;
	if (err)
		file_give_up(file);
	pthread_mutex_unlock(&file->lock);
	return err;
}

int state_sessions_replace(const char *text)
{
	return state_file_replace(sessions_file, text, strlen(text));
}

void state_file_append(struct state_file *file, uint64_t offset, const void *data,
		       size_t size_bytes)
{
	pthread_mutex_lock(&file->lock);
	if (file->fd >= 0 && output_append(file->fd, offset, data, size_bytes))
		file_give_up(file);
	pthread_mutex_unlock(&file->lock);
}

void state_file_destroy(struct state_file *file)
{
	if (!file)
		return;
	pthread_mutex_lock(&files_lock);
	cds_list_del(&file->link);
	pthread_mutex_unlock(&files_lock);
	state_file_remove(file->name);
	if (file->address)
		munmap(file->address, file->mapped_bytes);
	close_at(&file->fd);
	free(file->name);
	free(file);
}

void state_file_remove(const char *name)
{
	if (state_folder)
		output_remove(state_folder, name);
}

void state_clock_open(bool inherit)
{
	clock_file = state_file_map("clock", sizeof(struct weft_clock_page), inherit);
	if (clock_file && inherit)
		clock_import(clock_file->address);
}

void state_note_clock(enum weft_clock_source source)
{
	clock_cursor_init(&(struct clock_cursor){ 0 }, source);
	if (!clock_file)
		return;
	pthread_mutex_lock(&clock_file->lock);
	clock_publish(clock_file->address);
	pthread_mutex_unlock(&clock_file->lock);
}
