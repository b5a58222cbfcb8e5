// SPDX-License-Identifier: MIT
/* Narrows the session of "weft record -p" to the targets and what they start. */
#include "daemon/event/tracker.h"
#include "lib/shared/family.h"
#include "tools/record/place.h"
#include "tools/record/record.h"

/* The keys that the session has, as members. */
static json_t *sent;

static void key_add(json_t *keys, pid_t pid, uint32_t pid_namespace)
{
	uint32_t key = weft_family_key((uint32_t)pid, pid_namespace);
	AUTO_FREE char *name = format_text("%u", key);

	if (json_object_get(sent, name))
		return;
	json_object_set_new(sent, name, json_true());
	json_array_append_new(keys, json_integer(key));
}

static bool shares_our_proc(const struct target *target)
{
	AUTO_FREE char *path = format_text("/proc/%d/root/proc", target->tid);
	struct stat ours, theirs;

	return !stat("/proc", &ours) && !stat(path, &theirs) && is_same_file(&ours, &theirs);
}

/*
 * A program with no /proc, or with an earlier libweft, goes by its plain pid. A program that has
 * our /proc finds its ancestors there, under our pids.
 */
static void keys_add(json_t *keys, const struct target *target)
{
	const struct process_identity *identity = &target->identity;

	key_add(keys, identity->ids.pid, identity->namespaces.pid);
	if (json_object_size(sent) + 2 * targets.count > MAX_TRACKED)
		return;
	key_add(keys, identity->ids.pid, 0);
	if (identity->ids.pid != target->pid && shares_our_proc(target))
		key_add(keys, target->pid, identity->namespaces.pid);
}

static int values_track(struct recording *recording, bool kernel, json_t *values)
{
	AUTO_JSON *reply = NULL;

	if (!json_array_size(values))
		return 0;
	reply = daemon_ask(recording, "track",
			   json_pack("{sb ss sO so*}", "kernel", kernel, "attribute",
				     kernel ? "pid" : "vpid", "values", values, "families",
				     kernel ? NULL : json_true()));
	return reply ? 0 : -1;
}

int tracking_add(struct recording *recording)
{
	AUTO_JSON *keys = json_array();
	AUTO_JSON *pids = json_array();

	if (targets.count > MAX_TRACKED)
		return fail(
			&recording->error,
			"with their descendants the targets are %zu processes, and the limit is %d.\nName some of the descendants instead.",
			targets.count, MAX_TRACKED);
	sent = sent ? sent : json_object();
	for (struct target *target = targets.items; target < targets.items + targets.count;
	     target++) {
		if (target->is_tracked)
			continue;
		target->is_tracked = true;
		if (options_record_kernel())
			json_array_append_new(pids, json_integer(target->pid));
		if (recording->is_guest)
			keys_add(keys, target);
	}
	return values_track(recording, true, pids) || values_track(recording, false, keys);
}

void tracking_reset(void)
{
	json_object_clear(sent);
	for (size_t i = 0; i < targets.count; i++)
		targets.items[i].is_tracked = false;
}

/* Whether a program that starts in this process would find no recorded ancestor in /proc. */
static bool is_cut_off(const struct target *target)
{
	AUTO_FREE char *self = format_text("/proc/%d/root/proc/self", target->tid);
	const struct target *parent = target_find(target->parent);
	struct stat st;

	/* A child of fork() has its ancestors in memory. */
	if (target->has_new_program && lstat(self, &st) && errno == ENOENT)
		return true;
	if (!parent)
		return !target_find(getsid(target->pid));
	return parent->identity.namespaces.pid != target->identity.namespaces.pid &&
	       !shares_our_proc(target);
}

static bool was_late(const struct target *target)
{
	for (size_t i = 0; target && i < targets.count; i++) {
		if (target->is_late)
			return true;
		target = target_find(target->parent);
	}
	return false;
}

/* Keys are never taken back, so half of them are left for containers. */
static bool has_room(const struct target *target)
{
	return json_object_size(sent) + 2 <=
	       (target->identity.ids.pid == 1 ? MAX_TRACKED : MAX_TRACKED / 2);
}

void tracking_follow(struct recording *recording, uint64_t since_ns)
{
	struct target *end = targets.items + targets.count;
	AUTO_JSON *keys = json_array();

	if (!recording->is_guest)
		return;
	for (struct target *target = targets.items; target < end; target++) {
		const struct process_identity *identity = &target->identity;

		target->is_late = !target->is_tracked && is_cut_off(target);
		/* A container's first process may be about to mount its own /proc. */
		if (target->is_tracked || (!target->is_late && identity->ids.pid != 1) ||
		    !has_room(target))
			continue;
		target->is_tracked = true;
		key_add(keys, identity->ids.pid, identity->namespaces.pid);
		if (identity->ids.pid != 1)
			key_add(keys, identity->ids.pid, 0);
	}
	values_track(recording, false, keys);
	for (const struct target *target = targets.items; target < end; target++) {
		if (target->has_new_program && was_late(target) && target_uses_weft(target))
			json_decref(daemon_ask(recording, "track",
					       json_pack("{ss s[] si sI}", "attribute", "vpid",
							 "values", "late_pid", target->pid,
							 "since_ns", (json_int_t)since_ns)));
	}
}
