// SPDX-License-Identifier: MIT
#include "tools/recover/recover.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "tools/cli/control.h"
#include "tools/recover/account.h"
#include "tools/recover/facts.h"
#include "tools/recover/traces.h"

/*
 * Returns a folder that did not exist, and that no other user can enter: one recording has the
 * kernel's events and those of all users.
 */
static char *folder_make(struct recovery *recovery, const char *name, struct error *error)
{
	const struct rights self = { .uid = geteuid(), .gid = getegid() };
	int err;

	if (!recovery->folder)
		recovery->folder = output_dated_path(".", "weft-recovered", &self);
	err = folders_make(AT_FDCWD, recovery->folder);
	for (unsigned int serial = 1; !err; serial++) {
		char *path = serial > 1 ? format_text("%s/%s.%u", recovery->folder, name, serial) :
					  format_text("%s/%s", recovery->folder, name);

		if (!mkdir(path, S_IRWXU))
			return path;
		err = errno == EEXIST ? 0 : -errno;
		free(path);
	}
	fail(error, "cannot make a folder in \"%s\": %s.\nChoose another with -o.",
	     recovery->folder, path_strerror(-err));
	return NULL;
}

static int recording_take(struct recovery *recovery, struct recording *recording,
			  struct error *error)
{
	char *path = folder_make(recovery, recording->name, error);
	mode_t mask = umask(S_IRWXG | S_IRWXO);
	int result = path ? traces_write(recording, path, error) : -1;

	umask(mask);
	if (result) {
		free(path);
		return -1;
	}
	recovery->paths = must(
		reallocarray(recovery->paths, recovery->nr_traces + 1, sizeof(*recovery->paths)));
	recovery->paths[recovery->nr_traces++] = path;
	account_print(recording, path);
	return 0;
}

/* Returns how many entries from the one at @first on are of the same recording. */
static unsigned int entries_count(const struct image *image, unsigned int first)
{
	unsigned int end = first;

	while (end < image->nr_entries &&
	       image->entries[end].recording == image->entries[first].recording)
		end++;
	return end - first;
}

static void empty_count(struct recovery *recovery, const struct recording *recording)
{
	recovery->nr_empty++;
	recovery->has_ruins |= recording->is_damaged;
}

static int recordings_take(struct recovery *recovery, struct image *image, uint64_t live,
			   struct error *error)
{
	int result = 0;

	for (unsigned int i = 0; !result && i < image->nr_entries; i += entries_count(image, i)) {
		bool is_live = image->entries[i].recording == live;
		struct recording *recording;

		if (is_live && !recovery->takes_live)
			continue;
		recording = recording_create(image, &image->entries[i], entries_count(image, i),
					     is_live);
		if (recording_has_content(recording))
			result = recording_take(recovery, recording, error);
		else if (!is_live)
			empty_count(recovery, recording);
		recording_destroy(recording);
	}
	return result;
}

int recovery_take_image(struct recovery *recovery, int fd, struct error *error)
{
	AUTO_FREE struct image *image = NEW(struct image);
	off_t size_bytes = lseek(fd, 0, SEEK_END);

	image->fd = fd;
	image->size_bytes = size_bytes > 0 ? (uint64_t)size_bytes : 0;
	image_read_directory(image);
	if (image->read_errno)
		return fail(error, "it cannot be read: %s.", strerror(image->read_errno));
	if (!image->nr_entries && image->has_other_version)
		return fail(error, "it is a persistent region that needs a later Weft.");
	if (!image->nr_entries)
		return fail(
			error,
			"it is not an arena, and it holds no recording of a persistent region.\nA region keeps nothing over a loss of power. An image must start at the region's first byte.");
	if (recordings_take(recovery, image, 0, error))
		return -1;
	if (image->is_short)
		return fail(error,
			    "the file ends before the region does.\nCopy all of the region.");
	return 0;
}

/* Returns a descriptor of the module, or a negative errno. ENODEV means that there is no region. */
static int region_open(struct weft_region_status *status)
{
	int fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC), err;

	if (fd < 0)
		return errno == ENOENT || errno == ENXIO || geteuid() ? -ENODEV : -errno;
	if (!ioctl(fd, WEFT_IOC_REGION_STATUS, status))
		return fd;
	err = errno == ENOTTY ? -ENODEV : -errno;
	close(fd);
	return err;
}

static int refuse(int err, const char *action, struct error *error)
{
	if (err == -EPERM)
		return fail_as(
			error, "not-root",
			"only root can %s the persistent region, which has the events of all users.\nRun \"weft recover\" as root.",
			action);
	return fail(error, "cannot %s the persistent region: %s.", action, strerror(-err));
}

/* One that became left after the directory was read has not been written, and stays. */
static int left_discard(int fd, const struct image *image, uint64_t live, struct error *error)
{
	for (unsigned int i = 0; i < image->nr_entries; i += entries_count(image, i)) {
		__u64 id = image->entries[i].recording;

		if (id != live && ioctl(fd, WEFT_IOC_REGION_DISCARD, &id) && errno != ENOENT &&
		    errno != EBUSY)
			return refuse(-errno, "clear", error);
	}
	return 0;
}

int recovery_take_region(struct recovery *recovery, struct error *error)
{
	struct weft_region_status status = { 0 };
	AUTO_CLOSE int fd = region_open(&status);
	AUTO_FREE struct image *image = NULL;
	void *mapping;
	int result;

	if (fd < 0)
		return fd == -ENODEV ? 0 : refuse(fd, "read", error);
	recovery->has_region = true;
	if (ioctl(fd, WEFT_IOC_REGION_READ))
		return refuse(-errno, "read", error);
	mapping = mmap(NULL, (size_t)status.size_bytes, PROT_READ, MAP_SHARED, fd, 0);
	if (mapping == MAP_FAILED)
		return refuse(-errno, "map", error);
	image = NEW(struct image);
	image->mapping = mapping;
	image->size_bytes = status.size_bytes;
	image_read_directory(image);
	/* A recording that began in between is the live one too. */
	if (!status.recording)
		ioctl(fd, WEFT_IOC_REGION_STATUS, &status);
	/* The early channel alone is no session. */
	if (status.flags & WEFT_REGION_ONLY_EARLY)
		recovery->takes_live = false;
	result = recordings_take(recovery, image, status.recording, error);
	munmap(mapping, (size_t)status.size_bytes);
	if (result || left_discard(fd, image, status.recording, error))
		return -1;
	if (image->has_other_version && status.left_bytes)
		return fail(
			error,
			"the persistent region has a recording that needs a later Weft.\nRecover it with that, or run \"weft recover --discard\".");
	return 0;
}

int recovery_discard(uint64_t *freed_bytes, struct error *error)
{
	struct weft_region_status status = { 0 };
	AUTO_CLOSE int fd = region_open(&status);

	if (fd == -ENODEV)
		return fail(
			error,
			"there is no persistent region to clear.\nLoad the weft module with persistent=.");
	if (fd < 0)
		return refuse(fd, "clear", error);
	*freed_bytes = status.left_bytes;
	return ioctl(fd, WEFT_IOC_REGION_DISCARD, &(__u64){ 0 }) ? refuse(-errno, "clear", error) :
								   0;
}

void recovery_free(struct recovery *recovery)
{
	while (recovery->nr_traces)
		free(recovery->paths[--recovery->nr_traces]);
	free(recovery->paths);
	recovery->paths = NULL;
}
