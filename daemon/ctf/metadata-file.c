// SPDX-License-Identifier: MIT
#include "daemon/ctf/metadata-file.h"

#include <string.h>
#include <sys/stat.h>

#include "daemon/ctf/ctf.h"

/* Readers pass over a name that starts with a dot. */
#define DRAFT ".metadata"
#define NEXT CTF_NEXT_METADATA

/* Each declaration ends so. */
#define ENDING "\n};\n\n"

void metadata_files_init(struct metadata_files *files, struct output *output, int *write_errno)
{
	*files = (struct metadata_files){ .output = output,
					  .lock = PTHREAD_MUTEX_INITIALIZER,
					  .idle = PTHREAD_COND_INITIALIZER };
	files->write_errno = write_errno;
}

static bool is_still_next(int trace_fd, int fd)
{
	struct stat named, opened;

	return !fstatat(trace_fd, NEXT, &named, AT_SYMLINK_NOFOLLOW) && !fstat(fd, &opened) &&
	       named.st_ino == opened.st_ino;
}

static int next_settle(int trace_fd, pthread_mutex_t *lock)
{
	AUTO_CLOSE int fd = path_open(trace_fd, NEXT, O_RDONLY);
	int sync_err, err = 0;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	/* If the sync fails, the newest packets still need this text. */
	sync_err = file_sync(fd);
	pthread_mutex_lock(lock);
	/* Whoever has put a newer text there has also asked for another round. */
	if (is_still_next(trace_fd, fd))
		err = path_rename(trace_fd, NEXT, "metadata");
	pthread_mutex_unlock(lock);
	if (sync_err || err)
		return sync_err ? sync_err : err;
	return folder_sync(trace_fd, ".");
}

int metadata_files_settle(struct metadata_files *files, const char *path)
{
	ON_FILES_OF(&files->output->rights);
	AUTO_CLOSE int fd = path_find(files->output->fd, path);
	AUTO_JSON *traces = path_glob(fd, "ust/uid/*/*-bit");
	int first_err = 0;

	json_array_append_new(traces, json_string("kernel"));
	for (size_t i = 0; i < json_array_size(traces); i++) {
		AUTO_CLOSE int trace_fd =
			path_find(fd, json_string_value(json_array_get(traces, i)));
		int err = trace_fd < 0 ? 0 : next_settle(trace_fd, &files->lock);

		first_err = first_err ? first_err : err;
	}
	return first_err;
}

static void *settler_run(void *arg)
{
	struct metadata_files *files = arg;

	pthread_mutex_lock(&files->lock);
	while (files->has_work) {
		int err;

		files->has_work = false;
		pthread_mutex_unlock(&files->lock);
		err = metadata_files_settle(files, ".");
		if (err)
			WRITE_ONCE(*files->write_errno, -err);
		pthread_mutex_lock(&files->lock);
	}
	files->has_thread = false;
	pthread_cond_broadcast(&files->idle);
	pthread_mutex_unlock(&files->lock);
	return NULL;
}

/* The lock is held. If no thread is to be had, the caller has to do the work after all. */
static void settler_wake(struct metadata_files *files)
{
	pthread_t thread;

	files->has_work = true;
	if (files->has_thread)
		return;
	files->has_thread = true;
	if (!pthread_create(&thread, NULL, settler_run, files)) {
		pthread_setname_np(thread, "weftd-sync");
		pthread_detach(thread);
		return;
	}
	pthread_mutex_unlock(&files->lock);
	settler_run(files);
	pthread_mutex_lock(&files->lock);
}

int metadata_files_put(struct metadata_files *files, const char *trace_folder, const char *text,
		       size_t size_bytes)
{
	MAY_WAIT;
	AUTO_FREE char *draft = format_text("%s/" DRAFT, trace_folder);
	int err = output_write(files->output, draft, text, size_bytes);
	AUTO_FREE char *path = NULL;

	if (err)
		return err;
	pthread_mutex_lock(&files->lock);
	path = format_text("%s/%s", trace_folder, files->is_promised ? NEXT : "metadata");
	err = output_rename(files->output, draft, path);
	if (err)
		output_remove(files->output, draft);
	else if (files->is_promised)
		settler_wake(files);
	pthread_mutex_unlock(&files->lock);
	return err;
}

void metadata_files_promise(struct metadata_files *files)
{
	MAY_WAIT;

	pthread_mutex_lock(&files->lock);
	WRITE_ONCE(files->is_promised, true);
	pthread_mutex_unlock(&files->lock);
}

void metadata_files_await(struct metadata_files *files)
{
	MAY_WAIT;

	pthread_mutex_lock(&files->lock);
	while (files->has_thread)
		pthread_cond_wait(&files->idle, &files->lock);
	pthread_mutex_unlock(&files->lock);
}

bool metadata_file_has_changed(struct output *output, const char *trace_folder, size_t size_bytes)
{
	AUTO_FREE char *next = format_text("%s/" NEXT, trace_folder);
	AUTO_FREE char *path = format_text("%s/metadata", trace_folder);
	struct stat st;
	/* The other thread may rename the first to the second meanwhile, so the order matters. */
	int err = output_stat(output, next, &st);

	if (err == -ENOENT)
		err = output_stat(output, path, &st);
	return err ? err == -ENOENT : (size_t)st.st_size != size_bytes;
}

/* A power cut may have left the file short, or with zeroes in it. */
static bool text_is_whole(const char *text, size_t size_bytes)
{
	return strlen(text) == size_bytes && size_bytes >= strlen(ENDING) &&
	       !strcmp(text + size_bytes - strlen(ENDING), ENDING);
}

int metadata_file_mend(int trace_fd)
{
	size_t size_bytes;
	AUTO_FREE char *text = whole_file_read(trace_fd, NEXT, &size_bytes);
	int err;

	if (!text)
		return 0;
	err = text_is_whole(text, size_bytes) ?
		      next_settle(trace_fd, &(pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER) :
		      path_unlink(trace_fd, NEXT);
	return err ? err : 1;
}
