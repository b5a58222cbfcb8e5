// SPDX-License-Identifier: MIT
/* weft doctor: what this machine lets Weft do, and the cure for what it does not. */
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <uapi/device.h>

#include "daemon/base/clock.h"
#include "daemon/base/kernel-limits.h"
#include "daemon/base/module.h"
#include "daemon/base/tracefs.h"
#include "lib/identity.h"
#include "lib/rseq.h"
#include "lib/shared/instance.h"
#include "tools/cli/control.h"
#include "tools/cli/leftovers.h"
#include "tools/cli/list-file.h"
#include "tools/cli/real-lttng.h"
#include "tools/commands/strays.h"
#include "daemon/base/tracefs-refusal.h"
#include "tools/cli/region.h"

/* With less free room than this, the default buffers shrink too far to hold a burst. */
#define COMFORTABLE_ROOM_BYTES (8 * MIB)

/*
 * The result of a check. The check also writes a text, with the finding on the first line and the
 * cure on further lines.
 */
enum verdict {
	FAULT = -1, /* recording cannot work; this is the value that fail() returns */
	LIMITED, /* recording works, but slower or only in part */
	FINE,
};

#define LIMITED_BY(...) (fail(__VA_ARGS__), LIMITED)
#define FINE_WITH(...) (fail(__VA_ARGS__), FINE)

static const char *program;

static enum verdict module_check(struct error *finding)
{
	struct weft_clock_sample sample = { .source = WEFT_CLOCK_MONOTONIC };
	AUTO_CLOSE int fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	int cause = fd >= 0 && !ioctl(fd, WEFT_IOC_CLOCK_SAMPLE, &sample) ? 0 : errno;
	uint64_t probes;

	if (!cause && ioctl(fd, WEFT_IOC_PROBES, &probes))
		return LIMITED_BY(
			finding,
			"loaded, but of another release, so kernel events come from tracefs\nRemove it with \"rmmod weft\". %s",
			module_cure());
	if (!cause)
		return FINE_WITH(finding, "loaded");
	return LIMITED_BY(finding, "%s, so buffers are in shared memory\n%s", module_trouble(cause),
			  cause == EACCES ? "Run \"chmod 666 " WEFT_DEVICE_PATH "\" as root." :
					    module_cure());
}

static enum verdict region_check(struct error *finding)
{
	struct weft_region_status region;
	int cause = region_ask(&region);

	if (cause)
		return FINE_WITH(finding, "%s; only \"create --persistent\" needs one",
				 cause == EPERM || cause == EACCES ?
					 "only root can see whether there is one" :
					 "none");
	if (region.left_bytes)
		return LIMITED_BY(
			finding,
			"of its %s, a recording that is left takes %s, so no persistent session can be made\n%s",
			SIZE_TEXT(region.size_bytes), SIZE_TEXT(region.left_bytes),
			REGION_LEFT_CURE);
	if (region.recording && !(region.flags & (WEFT_REGION_HELD | WEFT_REGION_ONLY_EARLY)))
		return LIMITED_BY(
			finding,
			"it is recording, but its daemon was killed, so new threads get no names\n\"weft list\" starts a daemon that resumes the session.");
	return FINE_WITH(finding, "%s, with %s free and %s; written back every %u ms",
			 SIZE_TEXT(region.size_bytes), SIZE_TEXT(region.free_bytes),
			 region.flags & WEFT_REGION_HELD ? "a session" : "no session",
			 region.interval_ms);
}

static enum verdict rseq_check(struct error *finding)
{
	if (weft_identity_init())
		weft_identity_refresh();
	if (weft_thread.rseq && weft_thread.rseq->cpu < WEFT_MAX_CPUS)
		return FINE_WITH(finding, "probes commit with no lock");
	return LIMITED_BY(
		finding,
		"not in use, so events take the slower spare rings\nIt needs a CPU that Weft has a port for, Linux with CONFIG_RSEQ, no WEFT_RSEQ=0, and no\nglibc.pthread.rseq=0 in GLIBC_TUNABLES.");
}

static enum verdict clock_check(struct error *finding)
{
	enum weft_clock_source source = clock_best_source();

	if (source != WEFT_CLOCK_MONOTONIC)
		return FINE_WITH(finding, "probes read the counter (%s)",
				 clock_source_name(source));
	return LIMITED_BY(
		finding,
		"the kernel does not use the CPU's counter or keeps programs from it, so probes call clock_gettime, which is slower\nSee /sys/devices/system/clocksource/clocksource0, and what dmesg says of the clock source.");
}

static enum verdict memory_check(struct error *finding)
{
	const char *rundir = client_rundir();
	uint64_t room_bytes;
	struct statfs fs;

	errno = -weft_rundir_make(getenv("WEFT_RUNDIR"));
	if (errno || access(rundir, W_OK | X_OK) || statfs(rundir, &fs))
		return fail(
			finding,
			"cannot use %s: %s\nMount a tmpfs there, or set WEFT_RUNDIR to a folder on one.",
			rundir, strerror(errno));
	room_bytes = (uint64_t)fs.f_bavail * (uint64_t)fs.f_bsize;
	if (fs.f_type != TMPFS_MAGIC)
		return LIMITED_BY(
			finding,
			"%s is not a tmpfs, so probes may wait for the disk\nSet WEFT_RUNDIR to a folder on a tmpfs.",
			rundir);
	if (fs.f_blocks && room_bytes < COMFORTABLE_ROOM_BYTES) {
		fail(finding,
		     "%s has only %s free\nEnlarge it, as with \"mount -o remount,size=64M\", or load the module.",
		     rundir, SIZE_TEXT(room_bytes));
		return room_bytes < MIB ? FAULT : LIMITED;
	}
	return FINE_WITH(finding, "%s has %s free", rundir,
			 fs.f_blocks ? SIZE_TEXT(room_bytes) : "all memory");
}

static enum verdict counters_check(struct error *finding)
{
	struct perf_event_attr cycles = {
		.type = PERF_TYPE_HARDWARE,
		.size = sizeof(cycles),
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.exclude_kernel = true,
		.exclude_hv = true,
	};
	AUTO_CLOSE int fd =
		(int)syscall(SYS_perf_event_open, &cycles, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0)
		return FINE_WITH(finding, "this user can open hardware counters");
	if (errno == ENOSYS)
		return LIMITED_BY(
			finding,
			kernel_lacks_perf_events() ?
				"this kernel was built without CONFIG_PERF_EVENTS\nBuild it with that option. perf:thread:task-clock, page-faults and context-switches work without." :
				"a sandbox denies perf_event_open\nAllow that system call there.");
	if (errno == EACCES || errno == EPERM)
		return LIMITED_BY(
			finding,
			"this user may not open hardware counters\nRecord as root, or run \"sysctl kernel.perf_event_paranoid=2\".");
	return LIMITED_BY(
		finding,
		"this machine offers no hardware counters\nIn a virtual machine, enable its virtual PMU.");
}

/* Opens a file of tracefs, because under lockdown its files are visible but cannot be opened. */
static int tracefs_try(void)
{
	int root = tracefs_root();
	AUTO_CLOSE int fd = root < 0 ? -1 : openat(root, "available_events", O_RDONLY | O_CLOEXEC);

	if (root < 0)
		return root;
	return fd < 0 || faccessat(root, "instances", W_OK, AT_EACCESS) ? -errno : 0;
}

static enum verdict tracefs_check(struct error *finding)
{
	int err = tracefs_try();

	if (!err)
		return FINE_WITH(finding, "this user can record kernel events");
	(void)tracefs_refuse(err, finding);
	return LIMITED;
}

static enum verdict probes_check(bool user, struct error *finding)
{
	if (tracefs_try())
		return LIMITED_BY(finding, "%s\nSee the cure for tracefs.",
				  lockdown_level() == LOCKDOWN_CONFIDENTIALITY ?
					  LOCKDOWN_CAUSE :
					  "this user cannot plant them without tracefs");
	if (tracefs_probes_check(user, finding))
		return LIMITED;
	return FINE_WITH(finding, "this user can give %s",
			 user ? "--userspace-probe" : "--probe and --function");
}

static enum verdict kprobes_check(struct error *finding)
{
	return probes_check(false, finding);
}

static enum verdict uprobes_check(struct error *finding)
{
	return probes_check(true, finding);
}

static enum verdict lockdown_check(struct error *finding)
{
	enum lockdown level = lockdown_level();

	if (level == LOCKDOWN_CONFIDENTIALITY)
		return LIMITED_BY(
			finding,
			"confidentiality, so only the probes of a signed module record the kernel\n" LOCKDOWN_CURE);
	return FINE_WITH(finding, level == LOCKDOWN_NONE ?
					  "none that this user can see" :
					  "integrity, which asks only that the module be signed");
}

static enum verdict hotplug_check(struct error *finding)
{
	return FINE_WITH(
		finding,
		kernel_lacks_cpu_hotplug() ?
			"this kernel was built without CONFIG_HOTPLUG_CPU, which no recording needs" :
			"a CPU that comes online is recorded");
}

static enum verdict daemon_check(struct error *finding)
{
	AUTO_JSON *hello = control_try(json_pack("{ss}", "verb", "hello"));

	if (hello)
		return FINE_WITH(finding, "running, with pid %" JSON_INTEGER_FORMAT,
				 json_integer_value(json_object_get(hello, "pid")));
	if (error_is(&control.error, "no-daemon"))
		return FINE_WITH(finding, "none is running; \"weft create\" starts one");
	return fail(finding, "%s", control.error.text);
}

static enum verdict arenas_check(struct error *finding)
{
	AUTO_JSON *reply = control_try(json_pack("{ss}", "verb", "missed"));
	AUTO_JSON *found = reply ? json_incref(json_object_get(reply, "missed")) : strays_list();

	if (!json_array_size(found))
		return FINE_WITH(finding, "no running program is out of reach");
	return LIMITED_BY(
		finding, "%s: %.800s\n%s",
		reply ? "the daemon cannot record" : "these have lost the names of their arenas",
		texts_join(found, ", "),
		"Only root's daemon finds a program after its arena was removed, or the module unloaded, and\nonly for 16 arenas of one user. Restart those programs.");
}

/* Those of this user have just been finished, unless that failed or was forbidden. */
static enum verdict leftovers_check(struct error *finding)
{
	AUTO_JSON *paths = leftovers_list();

	if (!json_array_size(paths))
		return FINE_WITH(finding, "no killed recording holds buffers");
	return LIMITED_BY(
		finding,
		"killed recordings hold buffers: %.700s\nThe next command of each folder's owner finishes the trace and frees the folder.\nOr read it with \"weft recover FOLDER\", and remove it.",
		texts_join(paths, ", "));
}

static enum verdict programs_check(struct error *finding)
{
	AUTO_JSON *found = real_lttng_find(program);
	AUTO_FREE char *path = program ? file_locate(program) : NULL;

	if (path && access(path, R_OK))
		return fail(finding, "cannot read %s: %s\nName a program or a library.", program,
			    strerror(errno));
	if (!json_array_size(found))
		return FINE_WITH(finding, "%s linked to the real LTTng",
				 program ? "it is not" : "none that runs is");
	fail(finding, "still linked to the real LTTng: %.800s\n" REAL_LTTNG_CURE,
	     texts_join(found, ", "));
	return program ? FAULT : LIMITED;
}

static const struct {
	const char *name;
	enum verdict (*run)(struct error *finding);
} checks[] = {
	{ "module", module_check },	  { "rseq", rseq_check },
	{ "clock", clock_check },	  { "shared memory", memory_check },
	{ "counters", counters_check },	  { "tracefs", tracefs_check },
	{ "kprobes", kprobes_check },	  { "uprobes", uprobes_check },
	{ "lockdown", lockdown_check },	  { "CPU hotplug", hotplug_check },
	{ "daemon", daemon_check },	  { "arenas", arenas_check },
	{ "leftovers", leftovers_check }, { "region", region_check },
	{ "programs", programs_check },
};

static int run(int argc, char **argv)
{
	static const char *const verdicts[] = { "fault", "limited", "ok" };
	AUTO_JSON *results = json_pack("{s[]}", "checks");
	int status = EXIT_SUCCESS;

	operands_expect(argc, argv, 0, 1, "one program");
	program = argc ? argv[0] : NULL;
	control.quiet = control.json;
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		struct error finding;
		enum verdict verdict = checks[i].run(&finding);
		char *cure = finding.text, *text = strsep(&cure, "\n");

		json_array_append_new(json_object_get(results, "checks"),
				      json_pack("{ss ss so so?}", "name", checks[i].name, "verdict",
						verdicts[verdict + 1], "finding", wire_text(text),
						"cure", cure ? wire_text(cure) : NULL));
		tell("%-8s %-14s %s", verdicts[verdict + 1], checks[i].name, text);
		while (cure)
			tell("%24s%s", "", strsep(&cure, "\n"));
		status |= verdict == FAULT;
	}
	if (control.json)
		json_print(results);
	return status;
}

const struct command doctor_command = {
	.name = "doctor",
	.operands = "[PROGRAM]",
	.summary = "Check this machine, and a program, and give the cure for each fault",
	.details = "It exits with 1 only for a fault that would leave a recording empty.",
	.flags = (const struct flag[]){ JSON_FLAG, { 0 } },
	.run = run,
};
