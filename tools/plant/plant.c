// SPDX-License-Identifier: MIT
#include "tools/plant/plant.h"

#include <fcntl.h>

#include "daemon/base/tracefs-refusal.h"
#include "daemon/base/tracefs.h"
#include "tools/cli/control.h"
#include "tools/plant/binaries.h"
#include "tools/plant/calls.h"
#include "tools/plant/exits.h"
#include "tools/plant/group.h"
#include "tools/plant/loader.h"
#include "tools/plant/sdt-semaphores.h"
#include "tools/plant/sdt.h"

int plant_check(struct error *error)
{
	int root = tracefs_root();
	AUTO_CLOSE int fd =
		root < 0 ? -1 : openat(root, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	int err = root < 0 ? root : -errno;

	if (fd >= 0)
		return 0;
	if ((err == -EACCES || err == -EPERM) && geteuid())
		return fail(
			error,
			"only root may plant a probe in a program.\nUse sudo, or give the program spans of its own with WEFT_SPAN.");
	return root >= 0 && tracefs_probes_check(true, error) ? -1 : tracefs_refuse(err, error);
}

int plant_start(const struct plant_config *config, struct error *error)
{
	if (!config->nr_calls && !config->nr_sdts)
		return 0;
	/* A command that is not there gets its usual error, and its usual status. */
	if (config->command && !loader_program(config->command) && errno == ENOENT)
		return 0;
	if (plant_check(error) || groups_start(error))
		return -1;
	binaries_learn(config->command);
	if (calls_add(config->calls, config->nr_calls, error) ||
	    sdts_add(config->sdts, config->nr_sdts, error))
		return -1;
	return sites_plant(error);
}

void plant_stop(void)
{
	sdt_semaphores_lower();
	sites_remove();
	if (exits_failure())
		say("warning: some calls have no time, since their ends could not be probed: %s",
		    exits_failure());
}
