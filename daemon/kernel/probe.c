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
#include "daemon/event/arguments.h"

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

/*
 * The registers that have a function's first arguments, in a 32-bit and in a 64-bit kernel, and the
 * word of the stack that has the next.
 */
#if defined(__x86_64__) || defined(__i386__)
static const char registers[2][9][3] = { { "ax", "dx", "cx" },
					 { "di", "si", "dx", "cx", "r8", "r9" } };
#define FIRST_STACK_WORD 1
#elif defined(__aarch64__) || defined(__arm__)
static const char registers[2][9][3] = { { "r0", "r1", "r2", "r3" },
					 { "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7" } };
#define FIRST_STACK_WORD 0
#else
static const char registers[2][9][3];
#define FIRST_STACK_WORD 0
#endif

#define PLACE_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:+"

/* The kernel follows no more calls of one function at a time. */
#define RETURN_PROBE "r4096:%s/return %.*s"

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

/* The target is the place, and then how tracefs is to fetch each argument. */
static int kprobe_define(const struct probe *probe)
{
	const char *target = probe->targets;
	int root = tracefs_root(), length = (int)strcspn(target, " "), err;

	if (probe->kind == PROBE_PLAIN)
		return kernel_file_write(root, "kprobe_events", "p:%s/entry %s\n", probe->system,
					 target);
	err = kernel_file_write(root, "kprobe_events", RETURN_PROBE " retval=$retval\n",
				probe->system, length, target);
	/* A kernel with BTF knows when a function returns nothing, and then refuses $retval. */
	if (err == -ENOENT)
		err = kernel_file_write(root, "kprobe_events", RETURN_PROBE "\n", probe->system,
					length, target);
	if (err && err != -EEXIST)
		return err;
	return kernel_file_write(root, "kprobe_events", "p:%s/entry %.*s%s%s\n", probe->system,
				 length, target, PARENT_IP, target + length);
}

/* Returns why a function's argument cannot be recorded as that field, or NULL. */
static const char *argument_check(const struct field *field, unsigned int size_bytes)
{
	if (!**registers[1])
		return "Weft does not know where this machine has arguments";
	if (field->type == WEFT_TYPE_FLOAT || size_bytes > kernel_long_bytes())
		return "the kernel's functions take only integers that fit a register, and pointers";
	if (!strcmp(field->name, "ip") || !strcmp(field->name, "parent_ip") ||
	    !strncmp(field->name, "common_", 7) || !strncmp(field->name, "__probe", 7))
		return "the event has a field of that name already";
	return NULL;
}

static int arguments_add(struct probe *probe, const char *list, struct error *error)
{
	unsigned int long_bytes = kernel_long_bytes(), stack_word = FIRST_STACK_WORD;
	const char(*next)[3] = registers[long_bytes == 8];
	struct arguments arguments;

	if (arguments_parse(list, &arguments, error))
		return -1;
	for (unsigned int i = 0; i < arguments.count; i++) {
		const struct field *field = &arguments.fields[i];
		unsigned int size_bytes =
			field->flags & WEFT_FIELD_POINTER ? long_bytes : field->size_bytes;
		const char *why = argument_check(field, size_bytes);
		AUTO_FREE char *word = **next ? format_text("%%%s", *next++) :
						format_text("$stack%u", stack_word++);
		char *before = probe->targets;

		if (why)
			return fail(error, "cannot record \"%s\": %s.", field->name, why);
		if (field->flags & WEFT_FIELD_HIDDEN)
			continue;
		probe->targets = format_text(
			field->shape == WEFT_SHAPE_STRING ? "%s %s=+0(%s):string" : "%s %s=%s:%c%u",
			before, field->name, word,
			field->type == WEFT_TYPE_SIGNED ? 's' :
			field->flags & WEFT_FIELD_HEX	? 'x' :
							  'u',
			8 * size_bytes);
		free(before);
	}
	return 0;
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

	uprobe_semaphores_stop(probe);
	if (probe->claim_fd < 0)
		return;
	close(probe->claim_fd);
	system_remove(probe->system);
}

int kernel_probe_set(struct rule *rule, enum probe_kind kind, const char *place,
		     const struct rights *client, struct error *error)
{
	struct probe *probe = NEW(struct probe);
	size_t length = kind == PROBE_FUNCTION ? strcspn(place, "(") : strlen(place);
	uint64_t hash;

	*probe = (struct probe){ .kind = kind,
				 .place = must(strdup(place)),
				 .fd = -1,
				 .claim_fd = -1,
				 .release = probe_release };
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
	} else if (!length || strspn(place, PLACE_BYTES) != length || length > WEFT_MAX_NAME) {
		return fail(
			error,
			"a place in the kernel is SYMBOL, SYMBOL+OFFSET or 0xADDRESS, not \"%.200s\".",
			place);
	} else {
		probe->targets = must(strndup(place, length));
		if (arguments_add(probe, place + length, error))
			return -1;
	}
	hash = probe_hash(rule);
	snprintf(probe->system, sizeof(probe->system), PROBE_SYSTEM_PREFIX "%016" PRIx64, hash);
	probe->claim_fd = tracefs_claim(probe->system);
	if (probe->claim_fd < 0)
		return tracefs_refuse(probe->claim_fd, error);
	return kernel_probe_define(rule, error) ? -1 : uprobe_semaphores_start(probe, error);
}
