// SPDX-License-Identifier: MIT
#include "daemon/kernel/probe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/kernel-limits.h"
#include "daemon/base/output.h"
#include "daemon/base/tracefs-refusal.h"
#include "daemon/base/tracefs.h"

/* Where a function that has just been entered has its return address. */
#if defined(__x86_64__) || defined(__i386__)
#define PARENT_IP " parent_ip=$stack0"
#elif defined(__aarch64__)
#define PARENT_IP " parent_ip=%x30"
#elif defined(__arm__)
#define PARENT_IP (kernel_long_bytes() == 8 ? " parent_ip=%x30" : " parent_ip=%lr")
#else
#define PARENT_IP ""
#endif

#define PLACE_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:+"

static bool any_defined, sweep_is_owed, is_sweeping;
static unsigned int nr_holds;

/* The hash is the same for the same rule in any daemon, but changes if the binary is replaced. */
static uint64_t probe_hash(const struct rule *rule)
{
	MAY_WAIT;
	const struct probe *probe = rule->probe;
	uint64_t hash = 0xcbf29ce484222325;
	struct stat file = { 0 };
	AUTO_FREE char *text = NULL;

	if (probe->fd >= 0)
		fstat(probe->fd, &file);
	text = format_text("%s %d %s %ju %ju %s", rule->patterns, probe->kind, probe->place,
			   (uintmax_t)file.st_dev, (uintmax_t)file.st_ino, probe->targets);
	for (const char *c = text; *c; c++)
		hash = (hash ^ (uint8_t)*c) * 0x100000001b3;
	return hash;
}

static int target_define(const struct probe *probe, const char *target, int length)
{
	int root = tracefs_root(), err;

	/* The binary is named by descriptor: its path may have spaces, or be another file's now. */
	if (probe->kind == PROBE_USER)
		return kernel_file_write(root, "uprobe_events",
					 "p:%s/entry /proc/self/fd/%d:%.*s\n", probe->system,
					 probe->fd, length, target);
	if (probe->kind == PROBE_PLAIN)
		return kernel_file_write(root, "kprobe_events", "p:%s/entry %s\n", probe->system,
					 target);
	err = kernel_file_write(root, "kprobe_events", "r512:%s/return %s retval=$retval\n",
				probe->system, target);
	/* A kernel with BTF knows when a function returns nothing, and then refuses $retval. */
	if (err == -ENOENT)
		err = kernel_file_write(root, "kprobe_events", "r512:%s/return %s\n", probe->system,
					target);
	if (err && err != -EEXIST)
		return err;
	return kernel_file_write(root, "kprobe_events", "p:%s/entry %s%s\n", probe->system, target,
				 PARENT_IP);
}

static bool is_defined(const struct probe *probe, const char *event)
{
	AUTO_FREE char *format = tracefs_read("events/%s/%s/format", probe->system, event);

	return format;
}

static bool is_whole(const struct probe *probe)
{
	return is_defined(probe, "entry") &&
	       (probe->kind != PROBE_FUNCTION || is_defined(probe, "return"));
}

static int targets_define(const struct probe *probe)
{
	int err = 0;

	kernel_probes_hold();
	for (const char *target = probe->targets; *target && (!err || err == -EEXIST);) {
		size_t length = strcspn(target, " ");

		err = target_define(probe, target, (int)length);
		target += length + (target[length] != '\0');
	}
	kernel_probes_release();
	return err;
}

int kernel_probe_define(const struct rule *rule, struct error *error)
{
	const struct probe *probe = rule->probe;
	int root = tracefs_root(), err;

	if (root < 0)
		return tracefs_refuse(root, error);
	any_defined = true;
	if (probe->kind == PROBE_USER && uprobe_load_pages(probe, error))
		return -1;
	if (is_whole(probe))
		return 0;
	if (tracefs_probes_check(probe->kind == PROBE_USER, error))
		return -1;
	err = targets_define(probe);
	if (!err || err == -EEXIST)
		return 0;
	if (err == -EACCES || err == -EPERM)
		return tracefs_refuse(err, error);
	if (probe->kind == PROBE_USER)
		return fail(error, "the kernel cannot probe \"%s\": %s.", probe->place,
			    strerror(-err));
	return fail(
		error,
		"the kernel cannot probe \"%s\": %s.\nName one function of /proc/kallsyms that may be traced%s.",
		probe->place,
		err == -ENOENT || err == -EINVAL ? "there is no such symbol, or it is off limits" :
						   strerror(-err),
		probe->kind == PROBE_PLAIN ? ", and the start of an instruction in it" : "");
}

int kernel_probe_set(struct rule *rule, enum probe_kind kind, const char *place,
		     const struct rights *client, struct error *error)
{
	struct probe *probe = NEW(struct probe);
	uint64_t hash;

	*probe = (struct probe){ .kind = kind, .place = must(strdup(place)), .fd = -1 };
	rule->probe = probe;
	if (strpbrk(rule->patterns, "*\\") || strlen(rule->patterns) + 1 < rule->patterns_bytes ||
	    rule->patterns_bytes > WEFT_MAX_NAME - strlen("return") || rule->syscall)
		return fail(
			error,
			"a probe takes one plain name for its event, of at most %zu bytes, and no exclusion.",
			WEFT_MAX_NAME - sizeof("return"));
	if (kernel_events_refresh() && kernel_rule_reach(rule, error) == REACH_NONE)
		return -1;
	if (kind == PROBE_USER) {
		ON_FILES_OF(client);

		if (uprobe_resolve(probe, error))
			return -1;
	} else if (!*place || place[strspn(place, PLACE_BYTES)] || strlen(place) > WEFT_MAX_NAME) {
		return fail(
			error,
			"a place in the kernel is SYMBOL, SYMBOL+OFFSET or 0xADDRESS, not \"%.200s\".",
			place);
	} else {
		probe->targets = must(strdup(place));
	}
	hash = probe_hash(rule);
	snprintf(probe->system, sizeof(probe->system), PROBE_SYSTEM_PREFIX "%016" PRIx64, hash);
	return kernel_probe_define(rule, error);
}

/*
 * Without perf events, the module takes every event from one instance of ftrace. The kernel would
 * pause that instance, and lose other sessions' events, to remove a probe that has been in it.
 */
static bool sweep_must_wait(void)
{
	return kernel_lacks_perf_events() &&
	       !faccessat(tracefs_root(), "instances/" WEFT_INSTANCE_NAME, F_OK, 0);
}

/*
 * The kernel refuses to remove a probe that is in use. A rule whose unused probe is removed defines
 * that probe again when it needs it.
 */
static void unused_remove(void)
{
	MAY_WAIT;
	AUTO_FREE char *all = sweep_must_wait() ? NULL : tracefs_read("dynamic_events");

	for (char *rest = all, *line; rest && (line = strsep(&rest, "\n"));) {
		const char *name = strchr(line, ':');

		if (name && !strncmp(++name, PROBE_SYSTEM_PREFIX, strlen(PROBE_SYSTEM_PREFIX)))
			kernel_file_write(tracefs_root(), "dynamic_events", "-:%.*s\n",
					  (int)strcspn(name, " "), name);
	}
}

void kernel_probes_sweep(void)
{
	/* A sweep that is under way may have passed a probe that has only now become unused. */
	CONTROL_AWAIT(!is_sweeping);
	sweep_is_owed = nr_holds;
	if (!any_defined || nr_holds)
		return;
	is_sweeping = true;
	unused_remove();
	is_sweeping = false;
	control_notify();
}

void kernel_probes_hold(void)
{
	CONTROL_AWAIT(!is_sweeping);
	nr_holds++;
}

void kernel_probes_release(void)
{
	if (!--nr_holds && sweep_is_owed)
		kernel_probes_sweep();
}
