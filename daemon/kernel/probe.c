// SPDX-License-Identifier: MIT
#include "daemon/kernel/probe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/kernel-limits.h"
#include "daemon/base/output.h"
#include "daemon/base/path.h"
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

/* The kernel follows no more calls of one function at a time. */
#define RETURN_PROBE "r4096:%s/return %s"

/* The hash is the same for the same rule in any daemon, but changes if the binary is replaced. */
static uint64_t probe_hash(const struct rule *rule)
{
	MAY_WAIT;
	const struct probe *probe = rule->probe;
	struct stat file = { 0 };
	AUTO_FREE char *text = NULL;

	if (probe->fd >= 0)
		fstat(probe->fd, &file);
	text = format_text("%s %d %s %ju %ju %s", rule->patterns, probe->kind, probe->place,
			   (uintmax_t)file.st_dev, (uintmax_t)file.st_ino, probe->targets);
	return text_hash(text);
}

static int kprobe_define(const struct probe *probe)
{
	const char *target = probe->targets;
	int root = tracefs_root(), err;

	if (probe->kind == PROBE_PLAIN)
		return kernel_file_write(root, "kprobe_events", "p:%s/entry %s\n", probe->system,
					 target);
	err = kernel_file_write(root, "kprobe_events", RETURN_PROBE " retval=$retval\n",
				probe->system, target);
	/* A kernel with BTF knows when a function returns nothing, and then refuses $retval. */
	if (err == -ENOENT)
		err = kernel_file_write(root, "kprobe_events", RETURN_PROBE "\n", probe->system,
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
	for (unsigned int i = kernel_probe_nr_events(probe); i--;) {
		AUTO_FREE char *event = kernel_probe_event(probe, i);

		if (!is_defined(probe, event))
			return false;
	}
	return true;
}

/*
 * Each site is an event of its own. If an event has several sites, many kernels remove one without
 * asking whether it is in use, and free it while it is still planted.
 */
static int sites_define(const struct probe *probe)
{
	const char *target = probe->targets;
	int err = 0;

	for (unsigned int i = 0; *target && (!err || err == -EEXIST); i++) {
		AUTO_FREE char *event = kernel_probe_event(probe, i);
		int length = (int)strcspn(target, " ");

		/* A descriptor names the binary, whose path may have spaces or be another's now. */
		if (!is_defined(probe, event))
			err = kernel_file_write(tracefs_root(), "uprobe_events",
						"p:%s/%s /proc/self/fd/%d:%.*s\n", probe->system,
						event, probe->fd, length, target);
		target += length + 1;
	}
	return err;
}

int kernel_probe_define(const struct rule *rule, struct error *error)
{
	const struct probe *probe = rule->probe;
	int root = tracefs_root(), err;

	if (root < 0)
		return tracefs_refuse(root, error);
	if (probe->kind == PROBE_USER && uprobe_load_pages(probe, error))
		return -1;
	if (is_whole(probe))
		return 0;
	if (tracefs_probes_check(probe->kind == PROBE_USER, error))
		return -1;
	err = probe->kind == PROBE_USER ? sites_define(probe) : kprobe_define(probe);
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

/*
 * Without perf events, the module takes every event from one instance of ftrace. The kernel would
 * pause that instance, and lose other sessions' events, to remove a probe that has been in it.
 */
static bool removal_must_wait(void)
{
	return kernel_lacks_perf_events() &&
	       !faccessat(tracefs_root(), "instances/" WEFT_INSTANCE_NAME, F_OK, 0);
}

/*
 * The kernel refuses to remove an event of one site that is in use, as by a channel that the module
 * keeps. A uprobe under any other name than ours may have several sites, and is left alone.
 */
static void system_remove(const char *system)
{
	AUTO_CLOSE int seizure_fd = removal_must_wait() ? -1 : tracefs_seize(system);
	AUTO_FREE char *glob = format_text("events/%s/site*", system);
	AUTO_JSON *sites = NULL;
	int root = tracefs_root();

	if (seizure_fd < 0)
		return;
	sites = path_glob(root, glob);
	for (size_t i = 0; i < json_array_size(sites); i++)
		kernel_file_write(root, "uprobe_events", "-:%s\n",
				  json_string_value(json_array_get(sites, i)) + strlen("events/"));
	kernel_file_write(root, "kprobe_events", "-:%s/entry\n", system);
	kernel_file_write(root, "kprobe_events", "-:%s/return\n", system);
}

void kernel_probes_sweep(void)
{
	MAY_WAIT;

	kernel_folder_for_each(tracefs_root(), "events/" PROBE_SYSTEM_PREFIX "*", system_remove);
}

static void probe_release(const struct probe *probe)
{
	MAY_WAIT;

	close(probe->claim_fd);
	system_remove(probe->system);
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
	probe->claim_fd = tracefs_claim(probe->system);
	if (probe->claim_fd < 0)
		return tracefs_refuse(probe->claim_fd, error);
	probe->release = probe_release;
	return kernel_probe_define(rule, error);
}
