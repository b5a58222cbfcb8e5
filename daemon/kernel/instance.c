// SPDX-License-Identifier: MIT
#include "daemon/kernel/instance.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/control-lock.h"
#include "daemon/drain/state-folder.h"

#define NAME_FORMAT "weft-%d.%" PRIu64
#define NAME_GLOB "weft-[0-9]*.[0-9]*"

/* Each but the channel's starts with SUFFIX_START. */
#define SUFFIX_START "-h"
static const char suffixes[NR_LANES][10] = {
	[LANE_HELPERS] = "-helpers", [LANE_HARDWARE] = "-hardware"
};

static char *lane_path(const char *name, enum lane lane)
{
	return format_text("instances/%s%s", name, suffixes[lane]);
}

/* The kernel refuses to remove an instance that has an open file. */
static void lane_remove(const char *name, enum lane lane)
{
	AUTO_FREE char *path = lane_path(name, lane);

	unlinkat(tracefs_root(), path, AT_REMOVEDIR);
}

static int lane_make(const char *name, enum lane lane)
{
	AUTO_FREE char *path = lane_path(name, lane);

	return mkdirat(tracefs_root(), path, 0700) ? -errno : 0;
}

static bool lane_exists(const char *name, enum lane lane)
{
	AUTO_FREE char *path = lane_path(name, lane);

	return !faccessat(tracefs_root(), path, F_OK, 0);
}

static int lane_open(struct instance *instance, enum lane lane)
{
	AUTO_FREE char *path = lane_path(instance->name, lane);

	instance->folder_fds[lane] =
		openat(tracefs_root(), path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return instance_has(instance, lane) ? 0 : -errno;
}

/*
 * A daemon in another pid namespace may have the same pid, and must never come to a name that a
 * killed daemon has saved. The time stands in while a kernel that has just booted has no entropy.
 */
static char *name_draw(void)
{
	uint64_t random = weft_now_ns();

	getrandom(&random, sizeof(random), GRND_NONBLOCK);
	return format_text(NAME_FORMAT, getpid(), random);
}

static int name_take(struct instance *instance)
{
	char *name = name_draw();
	int fd = tracefs_claim(name), err = fd < 0 ? fd : lane_make(name, LANE_CHANNEL);

	if (err) {
		close_at(&fd);
		free(name);
		return err;
	}
	instance->name = name;
	instance->claim_fd = fd;
	return 0;
}

int instance_add(struct instance *instance, enum lane lane)
{
	MAY_WAIT;
	int err;

	lane_remove(instance->name, lane);
	err = lane_make(instance->name, lane);
	err = err ? err : lane_open(instance, lane);
	return err ? err : LANE_SET(instance, lane, "tracing_on", "0");
}

/* The channel's lane is there already. */
static int lanes_complete(struct instance *instance)
{
	int err = lane_open(instance, LANE_CHANNEL);

	err = err ? err : LANE_SET(instance, LANE_CHANNEL, "tracing_on", "0");
	return err ? err : instance_add(instance, LANE_HELPERS);
}

int instance_make(struct instance *instance)
{
	MAY_WAIT;
	int err;

	do {
		err = name_take(instance);
	} while (err == -EEXIST);
	return err ? err : lanes_complete(instance);
}

int instance_adopt(struct instance *instance, const char *name, bool *is_remade)
{
	MAY_WAIT;
	int err;

	instance->claim_fd = tracefs_claim(name);
	if (instance->claim_fd < 0)
		return instance->claim_fd;
	instance->name = must(strdup(name));
	*is_remade = !lane_exists(name, LANE_HELPERS) || !lane_exists(name, LANE_CHANNEL);
	if (!*is_remade) {
		lane_open(instance, LANE_HARDWARE);
		err = lane_open(instance, LANE_HELPERS);
		return err ? err : lane_open(instance, LANE_CHANNEL);
	}
	/* A sweep leaves a lane whose files the dying daemon has yet to close. */
	lane_remove(name, LANE_HARDWARE);
	lane_remove(name, LANE_CHANNEL);
	err = lane_make(name, LANE_CHANNEL);
	return err ? err : lanes_complete(instance);
}

int instance_guard(struct instance *instance)
{
	MAY_WAIT;
	int err = 0;

	for (enum lane lane = 0; !err && lane < NR_LANES && instance_has(instance, lane); lane++) {
		int *fd = &instance->guard_fds[lane];

		if (*fd < 0)
			*fd = openat(instance->folder_fds[lane], "free_buffer",
				     O_WRONLY | O_CLOEXEC);
		err = *fd < 0 ? -errno :
				LANE_SET(instance, lane, "trace_options", "disable_on_free");
	}
	return err;
}

void instance_remove(struct instance *instance)
{
	MAY_WAIT;

	for (enum lane lane = 0; lane < NR_LANES; lane++) {
		close_at(&instance->guard_fds[lane]);
		close_at(&instance->folder_fds[lane]);
		if (instance->name)
			lane_remove(instance->name, lane);
	}
	close_at(&instance->claim_fd);
	free(instance->name);
	*instance = NO_INSTANCE;
}

static void lanes_sweep(const char *entry)
{
	const char *suffix = strstr(entry, SUFFIX_START);
	AUTO_FREE char *name = must(strndup(entry, suffix ? (size_t)(suffix - entry) : NAME_MAX));
	AUTO_CLOSE int seizure_fd = tracefs_seize(name);

	for (enum lane lane = 0; seizure_fd >= 0 && lane < NR_LANES; lane++)
		lane_remove(name, lane);
}

static void file_sweep(const char *name)
{
	if (!tracefs_is_claimed(name))
		state_file_remove(name);
}

void instances_sweep(void)
{
	AUTO_CLOSE int state_fd = state_folder ? fcntl(state_folder->fd, F_DUPFD_CLOEXEC, 0) : -1;
	MAY_WAIT;

	kernel_folder_for_each(tracefs_root(), "instances/" NAME_GLOB, lanes_sweep);
	kernel_folder_for_each(state_fd, NAME_GLOB, file_sweep);
}
