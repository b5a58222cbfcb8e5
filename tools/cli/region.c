// SPDX-License-Identifier: MIT
#include "tools/cli/region.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "tools/client/client.h"

/* Each has a code, a cause, and a cure. With no cause here, the daemon's own holds. */
static const char *const refusals[][3] = {
	{ "not-root", "only root's daemon can have a persistent session, and this one is a user's.",
	  "Run this as root, or in the group \"tracing\" while root's daemon runs." },
	{ "no-module",
	  "a persistent session needs the weft module of this release, and the daemon cannot use one.",
	  "Reserve memory at boot, and run \"insmod weft.ko persistent=SIZE@ADDRESS\". See guide/black-box.md." },
	{ "no-region", "the module has no persistent region.",
	  "Reserve memory at boot, and name it as in \"insmod weft.ko persistent=SIZE@ADDRESS\". If you did, dmesg\nsays why it was refused. See guide/black-box.md." },
	{ "region-busy", "another session has the persistent region.",
	  "There is one persistent session at a time. Destroy that one first; root's \"weft list\" shows it." },
	{ "region-left",
	  "an earlier recording is left in the persistent region, and a new session may not overwrite it.",
	  REGION_LEFT_CURE },
	{ "region-full", NULL,
	  "It keeps 64 KiB for notes. Choose smaller buffers with --subbuf-size and --num-subbuf,\nor reserve more memory." },
	{ "region-snapshot", "a persistent session keeps only its newest events.",
	  "Make it with --snapshot." },
	{ "region-mode",
	  "a persistent channel keeps its newest events, so it overwrites, and never waits for room.",
	  "Leave out --discard and --blocking-timeout." },
	{ "region-filter",
	  "a persistent kernel channel takes no filter: the daemon runs those as it reads, so they would save no\nroom, and a recovery has no daemon.",
	  "Leave out --filter, or narrow the session with \"weft track -k\"." },
};

int region_ask(struct weft_region_status *status)
{
	AUTO_CLOSE int fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC);

	*status = (struct weft_region_status){ 0 };
	return fd < 0 || ioctl(fd, WEFT_IOC_REGION_STATUS, status) ? errno : 0;
}

void region_explain(struct error *error)
{
	const struct error given = *error;

	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++) {
		if (error_is(&given, refusals[i][0]))
			(void)fail_as(error, given.code, "%s\n%s",
				      refusals[i][1] ? refusals[i][1] : given.text, refusals[i][2]);
	}
}
