// SPDX-License-Identifier: MIT
#include "tools/commands/strays.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <uapi/device.h>

#include "daemon/base/arena-users.h"
#include "daemon/base/wire.h"
#include "lib/shared/instance.h"

static bool module_offers(const struct weft_instance *instance, const struct arena_user *user)
{
	AUTO_CLOSE int fd = weft_module_arena_open(
		instance, user->uid == geteuid() ? WEFT_UID_SELF : user->uid, 0);
	struct weft_removed_request request = { .instance = instance->id,
						.version = WEFT_ARENA_VERSION };
	struct weft_arena_status status;

	/* The module also offers the arenas that were removed from it, and are still used. */
	while (fd < 0 || ioctl(fd, WEFT_IOC_SERVE, &status) || status.inode != user->inode) {
		close_at(&fd);
		fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC);
		if (fd < 0 || ioctl(fd, WEFT_IOC_OPEN_REMOVED, &request))
			return false;
	}
	return true;
}

json_t *strays_list(void)
{
	struct arena_place place;
	struct weft_instance instance;
	struct arena_query query = { .rundir = instance.rundir, .places = &place, .nr_places = 1 };
	json_t *list = json_array();
	struct survey survey;
	struct stat st;

	if (weft_instance_init(&instance, getenv("WEFT_RUNDIR")) || stat(instance.rundir, &st))
		return list;
	place = (struct arena_place){ st.st_dev, st.st_ino, instance.id };
	arena_users_find(&survey, &query);
	for (struct program *program = survey.programs; program; program = program->next) {
		const struct arena_user *user = arena_user_of(program);
		AUTO_FREE char *text = arena_user_text(user);

		if (user->module ? !module_offers(&instance, user) : user->deleted)
			json_array_append_new(list, wire_text(text));
	}
	survey_free(&survey);
	return list;
}
