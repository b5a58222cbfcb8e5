// SPDX-License-Identifier: MIT
#include "daemon/drain/state-folder.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct output *state_folder;
static struct error trouble;
static struct weft_clock_page *clock_page;

void state_folder_open(const char *rundir)
{
	AUTO_FREE char *path = format_text(WEFT_STATE_FOLDER_FORMAT, rundir, geteuid());
	AUTO_FREE char *aside = format_text("%s-of-another-user-%d", path, getpid());
	static struct output folder;
	struct stat st;
	int fd;

	/* Anyone may have taken the name in the run folder. Only root can move their file aside. */
	if (!lstat(path, &st) && st.st_uid != geteuid())
		rename(path, aside);
	mkdir(path, 0700);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) || st.st_uid != geteuid() || fchmod(fd, 0700)) {
		fail(&trouble, "%s: %s", path, fd < 0 ? strerror(errno) : "it is another user's");
		close_at(&fd);
		return;
	}
	output_init(&folder, path, &(struct rights){ .uid = geteuid(), .gid = getegid() });
	folder.fd = fd;
	folder.is_state_folder = true;
	state_folder = &folder;
}

const char *state_folder_trouble(void)
{
	return *trouble.text ? trouble.text : NULL;
}

void state_folder_remove(void)
{
	if (!state_folder)
		return;
	tree_remove(state_folder->path);
	output_free(state_folder);
	state_folder = NULL;
}

void *state_file_map(const char *name, size_t size_bytes, bool keep)
{
	AUTO_CLOSE int fd = -1;
	void *address;

	if (!state_folder)
		return NULL;
	fd = openat(state_folder->fd, name, O_RDWR | O_CREAT | O_CLOEXEC | (keep ? 0 : O_TRUNC),
		    0600);
	if (fd < 0 || posix_fallocate(fd, 0, (off_t)size_bytes))
		return NULL;
	address = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return address == MAP_FAILED ? NULL : address;
}

void state_file_remove(const char *name)
{
	if (state_folder)
		output_remove(state_folder, name);
}

void state_clock_open(bool inherit)
{
	clock_page = state_file_map("clock", sizeof(*clock_page), inherit);
	if (clock_page && inherit)
		clock_import(clock_page);
}

void state_note_clock(enum weft_clock_source source)
{
	clock_cursor_init(&(struct clock_cursor){ 0 }, source);
	if (clock_page)
		clock_publish(clock_page);
}
