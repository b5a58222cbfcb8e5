// SPDX-License-Identifier: MIT
#include "lib/shared/instance.h"

#include <dirent.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <uapi/device.h>

#include "lib/shared/spent.h"
#include "lib/shared/sys.h"

/* A name may be taken by another user: by mistake, as from a user namespace, or on purpose. */
#define NAMES_PER_USER 8

#define BOOT_ID_BYTES 36

#ifndef F_OFD_SETLK
#define F_OFD_SETLK 37
#endif

/* Makes the folder at @path, and those above it, as far as they are missing. */
static int folders_make(char *path)
{
	for (char *end = path; *end;) {
		char separator;
		int err = 0;

		end = strchrnul(end + 1, '/');
		separator = *end;
		*end = '\0';
		/* The umask may have taken the owner's own rights. */
		if (mkdir(path, S_IRWXU) || chmod(path, S_IRWXU))
			err = -errno;
		*end = separator;
		if (err && err != -EEXIST)
			return err;
	}
	return 0;
}

int weft_rundir_make(const char *rundir)
{
	char path[WEFT_MAX_RUNDIR + 1];
	struct stat st;

	if (!rundir || !*rundir)
		return 0;
	if (!stat(rundir, &st))
		return S_ISDIR(st.st_mode) ? 0 : -ENOTDIR;
	/* A program may start after its recording has ended, and nothing would remove the folder.
	 */
	if (errno != ENOENT || strstr(rundir, "/" WEFT_PRIVATE_PREFIX))
		return -errno;
	if (strlen(rundir) > WEFT_MAX_RUNDIR)
		return -ENAMETOOLONG;
	return folders_make(memcpy(path, rundir, strlen(rundir) + 1));
}

bool weft_folder_has_one_user(const struct stat *st)
{
	return !(st->st_mode & (S_IXGRP | S_IXOTH));
}

/* With one user, a user namespace that renames them must lead to the same files. */
static unsigned int uid_in_names(bool one_user)
{
	return one_user ? 0 : geteuid();
}

void weft_mark_name(char name[WEFT_MARK_NAME_BYTES], enum weft_adopter adopter, bool one_user)
{
	if (adopter == WEFT_ADOPTER_ROOT)
		snprintf(name, WEFT_MARK_NAME_BYTES, "weft-1.system");
	else
		snprintf(name, WEFT_MARK_NAME_BYTES, "weft-1-%u.user", uid_in_names(one_user));
}

int weft_instance_init(struct weft_instance *instance, const char *rundir)
{
	struct stat st;

	*instance = (struct weft_instance){ .rundir = WEFT_DEFAULT_RUNDIR };
	if (!rundir || !*rundir)
		return 0;
	if (strlen(rundir) > WEFT_MAX_RUNDIR)
		return -ENAMETOOLONG;
	if (stat(rundir, &st))
		return -errno;
	if (!S_ISDIR(st.st_mode))
		return -ENOTDIR;

	memcpy(instance->rundir, rundir, strlen(rundir) + 1);
	instance->id = weft_instance_id(&st);
	instance->one_user = weft_folder_has_one_user(&st);
	return 0;
}

int weft_module_arena_open(const struct weft_instance *instance, uint32_t uid, uint32_t flags)
{
	struct weft_arena_request request = {
		.instance = instance->id,
		.uid = uid,
		.flags = flags,
		.version = WEFT_ARENA_VERSION,
	};
	int fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC | O_NOCTTY);
	int err;

	if (fd < 0)
		return -errno;
	if (!ioctl(fd, WEFT_IOC_ARENA, &request))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

bool weft_file_arena_is_private(const struct stat *st)
{
	return S_ISREG(st->st_mode) && st->st_nlink == 1 && !(st->st_mode & (S_IRWXG | S_IRWXO));
}

static int allocate(int fd, off_t offset, off_t size_bytes)
{
	while (fallocate(fd, 0, offset, size_bytes)) {
		if (errno != EINTR)
			return -errno;
	}
	return 0;
}

void weft_boot_id_read(char text[40])
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	char found[40] = "";

	if (fd < 0)
		return;
	if (read(fd, found, BOOT_ID_BYTES) == BOOT_ID_BYTES)
		memcpy(text, found, sizeof(found));
	close(fd);
}

bool weft_file_arena_is_stale(int fd)
{
	char stamp[40] = "", ours[40] = "";

	if (pread(fd, stamp, sizeof(stamp), offsetof(struct weft_arena_header, boot_id)) > 0 &&
	    *stamp)
		weft_boot_id_read(ours);
	return *ours && memcmp(stamp, ours, sizeof(ours)) != 0;
}

int weft_file_arena_prepare(int fd)
{
	static const struct {
		uint64_t magic;
		uint32_t version;
	} __attribute__((packed)) ours = { WEFT_ARENA_MAGIC, WEFT_ARENA_VERSION };
	static const char unset[sizeof(ours)];
	char found[sizeof(ours)] = { 0 };
	struct rlimit limit;
	int err;

	if (pread(fd, found, sizeof(found), WEFT_HEADER_OFFSET) < 0)
		return -errno;
	if (memcmp(found, unset, sizeof(found)) != 0 && memcmp(found, &ours, sizeof(found)) != 0)
		return -EPROTO;
	/* The header comes last, so only a truncation can leave it on a short file. */
	if (found[0] && lseek(fd, 0, SEEK_END) >= (off_t)WEFT_BASE_BYTES)
		return 0;

	/* Going past this limit would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit))
		return -errno;
	if (limit.rlim_cur < WEFT_BASE_BYTES)
		return -EFBIG;

	/* Unlike ftruncate(), this never shrinks a file that a daemon has grown meanwhile. */
	err = allocate(fd, WEFT_BASE_BYTES - 1, 1);
	if (!err)
		err = allocate(fd, WEFT_HEADER_OFFSET, sizeof(struct weft_arena_header));
	if (!err)
		err = allocate(fd, WEFT_STATE_OFFSET, sizeof(struct weft_arena_state));
	if (!err)
		err = allocate(fd, WEFT_BUCKETS_OFFSET, WEFT_NR_BUCKETS * sizeof(uint32_t));
	if (!err && pwrite(fd, &ours, sizeof(ours), WEFT_HEADER_OFFSET) != sizeof(ours))
		err = -EIO;
	return err;
}

enum opening {
	OPEN_AS_IT_IS,
	OPEN_UNLESS_SPENT,
	OPEN_OR_CREATE,
};

static int open_own_file(int folder_fd, const char *path, enum opening how)
{
	int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	int fd = openat(folder_fd, path, flags | (how == OPEN_OR_CREATE ? O_CREAT : 0),
			S_IRUSR | S_IWUSR);
	struct stat st;
	int err;

	if (fd < 0)
		return errno == ELOOP || errno == EISDIR || errno == ENXIO ? -EACCES : -errno;
	/*
	 * Mappings keep this lock, which tells daemons that a removed arena is still used. It comes
	 * before the check that the file has a name, so a daemon cannot drop the arena in between.
	 */
	flock(fd, LOCK_SH | LOCK_NB);
	if (fstat(fd, &st))
		err = -errno;
	else if (st.st_uid != geteuid() || !weft_file_arena_is_private(&st))
		err = -EACCES;
	else
		err = weft_file_arena_is_stale(fd) ? -EPROTO : weft_file_arena_prepare(fd);
	if (!err && how == OPEN_UNLESS_SPENT &&
	    weft_spent_file_set_aside(fd, folder_fd, path, st.st_ino))
		err = -ENOENT;
	if (err) {
		close(fd);
		return err;
	}
	/* The umask may have taken the owner's own rights. */
	if (~st.st_mode & (S_IRUSR | S_IWUSR))
		fchmod(fd, S_IRUSR | S_IWUSR);
	return fd;
}

static int open_by_uid(const struct weft_instance *instance, enum opening how)
{
	unsigned int uid = uid_in_names(instance->one_user);
	char path[WEFT_MAX_PATH];
	int fd = -EACCES;

	for (int i = 0; i < NAMES_PER_USER && (fd == -EACCES || fd == -EPROTO); i++) {
		snprintf(path, sizeof(path), "%s/" WEFT_ARENA_PREFIX "%u-%d" WEFT_ARENA_SUFFIX,
			 instance->rundir, uid, i);
		fd = open_own_file(AT_FDCWD, path, how);
	}
	return fd;
}

bool weft_file_arena_is_named(const char *name)
{
	const char *suffix = strrchr(name, '.');

	return !strncmp(name, WEFT_ARENA_PREFIX, strlen(WEFT_ARENA_PREFIX)) && suffix &&
	       !strcmp(suffix, WEFT_ARENA_SUFFIX);
}

/*
 * Also sweeps the spent arenas that it passes. Not by opendir(), which calls malloc(): under
 * valgrind, a probe comes here.
 */
static int open_by_owner(const struct weft_instance *instance, enum opening how)
{
	int folder_fd = open(instance->rundir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), fd = -ENOENT;
	struct dirent entries[2]; /* laid out as the kernel's, given 64-bit file offsets */
	long size_bytes;

	if (folder_fd < 0)
		return -errno;
	while (fd < 0 &&
	       (size_bytes = syscall(SYS_getdents64, folder_fd, entries, sizeof(entries))) > 0) {
		for (long at = 0; fd < 0 && at < size_bytes;) {
			const struct dirent *entry = (const void *)((const char *)entries + at);

			at += entry->d_reclen;
			if (!weft_file_arena_is_named(entry->d_name))
				continue;
			if (weft_spent_is_named(entry->d_name))
				weft_spent_sweep(folder_fd, entry->d_name);
			else
				fd = open_own_file(folder_fd, entry->d_name, how);
		}
	}
	close(folder_fd);
	return fd;
}

int weft_file_arena_open(const struct weft_instance *instance, bool create)
{
	enum opening how = create ? OPEN_UNLESS_SPENT : OPEN_AS_IT_IS;
	struct flock lock = { .l_type = F_RDLCK,
			      .l_start = weft_instance_lock_offset(instance->id),
			      .l_len = 1 };
	int fd = open_by_uid(instance, how);

	/*
	 * A user namespace may have renamed a user who has an arena. Their daemon serves that one
	 * already, and would find a new one only after its first events.
	 */
	if (fd < 0)
		fd = open_by_owner(instance, how);
	if (fd < 0 && create)
		fd = open_by_uid(instance, OPEN_OR_CREATE);
	if (fd >= 0)
		fcntl(fd, F_OFD_SETLK, &lock);
	return fd;
}
