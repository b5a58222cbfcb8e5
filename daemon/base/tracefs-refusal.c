// SPDX-License-Identifier: MIT
#include "daemon/base/tracefs-refusal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "daemon/base/kernel-limits.h"
#include "daemon/base/module.h"
#include "daemon/base/tracefs.h"

static int lockdown_refuse(struct error *error)
{
	if (module_probes())
		return fail_as(
			error, "no-kernel",
			LOCKDOWN_CAUSE
			", which leaves only the module's own probes on the scheduler, system calls, interrupts and packets.\n" LOCKDOWN_CURE);
	return fail_as(
		error, "no-kernel",
		LOCKDOWN_CAUSE
		", which closes tracefs.\n" LOCKDOWN_CURE
		" Or load a signed weft.ko, which still records the scheduler, system calls, interrupts and packets; see " SIGNING_PAGE
		".");
}

int tracefs_refuse(int err, struct error *error)
{
	if (kernel_lacks_tracing())
		return fail_as(
			error, "no-kernel",
			"this kernel was built without CONFIG_TRACING, so it has no events to record.\nBuild it with CONFIG_FTRACE and CONFIG_ENABLE_DEFAULT_TRACERS, which select that option.");
	/* If the module is loaded, tell an ordinary user about root's rights before lockdown. */
	if (lockdown_level() == LOCKDOWN_CONFIDENTIALITY && !(geteuid() && module_probes()))
		return lockdown_refuse(error);
	if ((err == -EACCES || err == -EPERM) && geteuid())
		return fail_as(
			error, "no-kernel",
			"only root may record kernel events.\nUse sudo, or join the group \"tracing\" and start weftd as root.");
	if (err == -EACCES || err == -EPERM || err == -EROFS)
		return fail_as(
			error, "no-kernel",
			"kernel events need the weft module or tracefs, and this process is denied tracefs: %s.\nRun it outside any container, or give that a writable " TRACEFS_PATH
			".",
			strerror(-err));
	return fail_as(
		error, "no-kernel",
		"most kernel events need tracefs, which does not work: %s.\nMount it at " TRACEFS_PATH
		", and see what dmesg says of tracing.",
		strerror(-err));
}

int tracefs_probes_check(bool user, struct error *error)
{
	if (!faccessat(tracefs_root(), user ? "uprobe_events" : "kprobe_events", F_OK, 0) ||
	    errno != ENOENT)
		return 0;
	return fail_as(
		error, "no-kernel",
		"this kernel was built without %s, so it cannot plant a probe in %s.\nBuild it with that option, which needs CONFIG_FTRACE and %s.",
		user ? "CONFIG_UPROBE_EVENTS" : "CONFIG_KPROBE_EVENTS",
		user ? "a program" : "its own code",
		user ? "CONFIG_PERF_EVENTS" : "CONFIG_KPROBES");
}
