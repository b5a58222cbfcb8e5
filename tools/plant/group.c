// SPDX-License-Identifier: MIT
/*
 * Asked to remove an event of several uprobes, many kernels free them without a look at whether the
 * event is in use. So the first uprobe of each group, its fuse, lies in a file that is empty except
 * while we open the event for the first time. The kernel refuses a uprobe past the end of its file.
 * So once the last user has left, nobody can enable the event again, and a try fails with EINVAL.
 * Only that answer lets a group be removed.
 */
#include "tools/plant/group.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "daemon/base/clock.h"
#include "daemon/base/path.h"
#include "daemon/base/tracefs-refusal.h"
#include "daemon/base/tracefs.h"

/* A daemon's sweep removes only the events of such a system that are named "site...". */
#define SYSTEM_PREFIX "weft_probe_"
#define NAME_BYTES 64
#define FUSE_OFFSET 8
#define JANITOR_PAUSE_US 100000
#define JANITOR_TRIES 600

static struct {
	char system[32];
	int claim_fd;
	int fuse_fd;
	int janitor_fd; /* the janitor waits for the end of this pipe */
	pid_t janitor;
	int *keeper_fds; /* each keeps its group enabled in the kernel, or is -1 */
	unsigned int count;
} groups;

/*
 * Until 5.16 and its backports, perf planted only an event's first uprobe in a running process.
 * There a group has one uprobe and no fuse, and the kernel itself refuses to remove it too early.
 */
size_t group_max_probes(void)
{
	unsigned long major, minor, patch;
	struct utsname system;
	char *at;

	uname(&system);
	major = strtoul(system.release, &at, 10);
	minor = strtoul(at + !!*at, &at, 10);
	patch = strtoul(at + !!*at, &at, 10);
	if (major > 5 ||
	    (major == 5 && (minor >= 16 || (minor == 15 && patch >= 6) ||
			    (minor == 10 && patch >= 83) || (minor == 4 && patch >= 163))))
		return SIZE_MAX;
	return 1;
}

static void name_make(char name[NAME_BYTES], unsigned int number)
{
	snprintf(name, NAME_BYTES, "%s/%s%u", groups.system,
		 group_max_probes() > 1 ? "group" : "site", number);
}

/* With enable_on_exec, the kernel plants nothing in the calling process. */
static int event_open(uint64_t id)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr),
					.config = id,
					.disabled = true,
					.enable_on_exec = true };
	long fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

/* Returns 0 if there is no such event. @name is "SYSTEM/EVENT". */
static uint64_t event_id(int root, const char *name)
{
	char path[128], text[24] = "";
	AUTO_CLOSE int fd = -1;

	snprintf(path, sizeof(path), "events/%s/id", name);
	fd = openat(root, path, O_RDONLY | O_CLOEXEC);
	return fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strtoull(text, NULL, 10) : 0;
}

/* Returns whether the group is gone. It takes no lock and no memory, for the janitor's sake. */
static bool group_remove(int root, const char *name)
{
	uint64_t id = event_id(root, name);
	bool has_fuse = !strstr(name, "/site");
	AUTO_CLOSE int fd = id && has_fuse ? event_open(id) : -ENOENT;
	char command[128];

	if (!id || (has_fuse && fd != -EINVAL))
		return !id;
	snprintf(command, sizeof(command), "-:%s\n", name);
	fd = openat(root, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	return write(fd, command, strlen(command)) > 0;
}

/* The last goes first, so that those which are left can still be found by counting. */
static bool own_remove(int root)
{
	unsigned int count = 0;
	char name[NAME_BYTES];

	do
		name_make(name, count);
	while (event_id(root, name) && ++count);
	while (count--) {
		name_make(name, count);
		if (!group_remove(root, name))
			return false;
	}
	return true;
}

/* A system's name is never used again, and is claimed before it has any event. */
static void strays_remove(int root)
{
	AUTO_JSON *paths = path_glob(root, "events/" SYSTEM_PREFIX "*/group*");

	for (size_t i = json_array_size(paths); i--;) {
		const char *name = json_string_value(json_array_get(paths, i)) + strlen("events/");
		AUTO_FREE char *system = must(strndup(name, strcspn(name, "/")));

		if (!tracefs_is_claimed(system))
			group_remove(root, name);
	}
}

static int highest_fd(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int highest = 0;

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		highest = MAX(highest, (int)strtol(entry->d_name, NULL, 10));
	if (folder)
		closedir(folder);
	return highest;
}

static void janitor_run(int root, int pipe_fd, int last_fd)
{
	sigset_t all;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "weft-janitor");
	for (int fd = 0; fd <= last_fd; fd++) {
		if (fd != root && fd != pipe_fd && fd != groups.fuse_fd)
			close(fd);
	}
	if (TEMP_FAILURE_RETRY(read(pipe_fd, &byte, 1)) || ftruncate(groups.fuse_fd, 0))
		return;
	/* The pipe may close before the recording's perf events do. */
	for (int i = 0; i < JANITOR_TRIES && !own_remove(root); i++)
		usleep(JANITOR_PAUSE_US);
}

/* A child with no signal for its exit is not among those that the recording waits for. */
static int janitor_start(int root)
{
	int fds[2], last_fd, err;

	if (pipe2(fds, O_CLOEXEC))
		return -errno;
	last_fd = highest_fd();
	groups.janitor = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
	if (!groups.janitor) {
		janitor_run(root, fds[0], last_fd);
		_exit(0);
	}
	err = groups.janitor < 0 ? -errno : 0;
	close(fds[0]);
	groups.janitor_fd = fds[1];
	return err;
}

int groups_start(struct error *error)
{
	AUTO_FREE char *boot = kernel_file_read(AT_FDCWD, "/proc/sys/kernel/random/uuid");
	AUTO_FREE char *seed =
		format_text("%s %d %" PRIu64, boot ? boot : "", getpid(), clock_now_ns());
	int root = tracefs_root(), err;

	snprintf(groups.system, sizeof(groups.system), SYSTEM_PREFIX "%016" PRIx64,
		 text_hash(seed));
	groups.claim_fd = tracefs_claim(groups.system);
	if (groups.claim_fd < 0)
		return tracefs_refuse(groups.claim_fd, error);
	strays_remove(root);
	groups.fuse_fd = (int)syscall(SYS_memfd_create, "weft-fuse", MFD_CLOEXEC);
	err = groups.fuse_fd < 0 ? -errno : janitor_start(root);
	return err ? fail(error, "cannot start the process that clears probes away: %s.",
			  strerror(-err)) :
		     0;
}

/*
 * The kernel plants an event's uprobes in each process in which a living thread has it open. So a
 * thread that ends at once opens the keeper, and weft's own calls are not slowed.
 */
static void *keeper_open(void *group)
{
	int *fd = &groups.keeper_fds[groups.count - 1];

	*fd = ftruncate(groups.fuse_fd, FUSE_OFFSET * 2L) ? -errno :
							    event_open(((struct group *)group)->id);
	if (ftruncate(groups.fuse_fd, 0))
		abort();
	return NULL;
}

static int keeper_make(struct group *group)
{
	pthread_t thread;
	int err = pthread_create(&thread, NULL, keeper_open, group);

	if (err)
		return -err;
	pthread_join(thread, NULL);
	return MIN(groups.keeper_fds[groups.count - 1], 0);
}

static int probes_define(const char *name, char *const *probes, size_t nr_probes)
{
	int root = tracefs_root(), err = 0;

	if (group_max_probes() > 1)
		err = kernel_file_write(root, "uprobe_events", "p:%s /proc/self/fd/%d:%d%s\n", name,
					groups.fuse_fd, FUSE_OFFSET, strchr(probes[0], ' '));
	if (err)
		return err;
	groups.keeper_fds = must(reallocarray(groups.keeper_fds, groups.count + 1, sizeof(int)));
	groups.keeper_fds[groups.count++] = -1;
	for (size_t i = 0; !err && i < nr_probes; i++)
		err = kernel_file_write(root, "uprobe_events", "p:%s %s\n", name, probes[i]);
	return err;
}

int group_define(char *const *probes, size_t nr_probes, struct group *group, struct error *error)
{
	static const char mark[] = " n;\toffset:";
	AUTO_FREE char *format = NULL;
	char name[NAME_BYTES];
	const char *field;
	int err;

	name_make(name, groups.count);
	err = probes_define(name, probes, nr_probes);
	if (err == -EACCES || err == -EPERM)
		return tracefs_refuse(err, error);
	if (err)
		return fail(error,
			    "the kernel refuses the definition of a probe: %s.\n" TRACEFS_PATH
			    "/error_log may say why.",
			    strerror(-err));
	format = tracefs_read("events/%s/format", name);
	field = format ? strstr(format, mark) : NULL;
	group->id = event_id(tracefs_root(), name);
	group->values_offset = field ? (unsigned int)strtoul(field + strlen(mark), NULL, 10) : 0;
	err = group->id && field ? keeper_make(group) : -ENOENT;
	if (err)
		return fail(
			error,
			"the kernel cannot plant a probe: %s.\nIt needs CAP_SYS_ADMIN, and a binary in a file system that can be mapped, with no DAX.",
			strerror(-err));
	return 0;
}

void groups_remove(void)
{
	if (groups.janitor <= 0)
		return;
	while (groups.count)
		close_at(&groups.keeper_fds[--groups.count]);
	/* If another tool has enabled a group, the janitor goes on trying. */
	if (own_remove(tracefs_root())) {
		kill(groups.janitor, SIGKILL);
		waitpid(groups.janitor, NULL, __WALL);
	}
	groups.janitor = 0;
	close(groups.janitor_fd);
	close(groups.fuse_fd);
	close(groups.claim_fd);
}
