// SPDX-License-Identifier: MIT
#include "tools/record/targets.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/shared/namespace.h"
#include "tools/record/descendants.h"
#include "tools/record/options.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* The ends of further processes are found by looking. */
#define MAX_PIDFDS 64

struct targets targets;

const char *target_text(char text[48], const struct target *target)
{
	snprintf(text, 48, "process %d (%s)", target->pid, target->identity.procname);
	return text;
}

struct target *target_find(pid_t pid)
{
	for (size_t i = 0; i < targets.count; i++) {
		if (targets.items[i].pid == pid)
			return &targets.items[i];
	}
	return NULL;
}

static bool is_target(pid_t pid)
{
	return target_find(pid);
}

static pid_t process_of_thread(pid_t tid)
{
	FILE *file = process_file_open(tid, "status");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	pid_t pid = tid;

	while (file && getline(&line, &capacity, file) > 0) {
		if (!strncmp(line, "Tgid:", strlen("Tgid:")))
			pid = (pid_t)strtol(line + strlen("Tgid:"), NULL, 10);
	}
	if (file)
		fclose(file);
	return pid;
}

/* Reads the main thread, or another if that has ended. Returns false if all have. */
static bool living_thread_read(pid_t pid, struct thread_facts *facts)
{
	AUTO_FREE struct thread_facts *threads = NULL;
	size_t count;

	if (!facts->has_ended && facts->memory_bytes)
		return true;
	threads = threads_read(pid, &count);
	for (size_t i = 0; i < count && (facts->has_ended || !facts->memory_bytes); i++)
		*facts = threads[i];
	return count;
}

static int absence_explain(pid_t pid, struct error *error)
{
	if (kill(pid, 0) && errno == EPERM)
		return fail(error,
			    "process %d is another user's, and /proc hides it.\nRun weft as root.",
			    pid);
	return fail(error,
		    "there is no process %d.\n\"pidof NAME\" or \"ps -e\" gives a program's pid.",
		    pid);
}

/* The kernel asks for the same rights here as for watching a process. */
static int rights_check(const struct target *target, struct error *error)
{
	const struct weft_context_credentials *ids = &target->identity.credentials;
	FILE *maps = process_file_open(target->tid, "maps");

	if (maps) {
		fclose(maps);
		return 0;
	}
	if (errno != EACCES && errno != EPERM)
		return absence_explain(target->pid, error);
	if (!geteuid())
		return fail(
			error,
			"root may not look into %s from here.\nRun weft outside any user namespace, with CAP_SYS_PTRACE.",
			TARGET_TEXT(target));
	if (ids->euid != geteuid())
		return fail(error, "%s belongs to user %u.\nRun weft as that user, or as root.",
			    TARGET_TEXT(target), ids->euid);
	return fail(
		error,
		"%s has changed its ids, has capabilities or is not dumpable, so its user may not look into it.\nRun weft as root.",
		TARGET_TEXT(target));
}

static int target_read(struct target *target, pid_t pid, struct error *error)
{
	struct thread_facts facts;
	pid_t process = process_of_thread(pid);

	*target = (struct target){ .pid = pid, .pidfd = -1 };
	if (!thread_read(pid, pid, &facts) || !process_identify(pid, &target->identity))
		return absence_explain(pid, error);
	if (process == getpid())
		return fail(error,
			    "%d is the pid of this weft itself.\nName the process to record.", pid);
	if (process != pid)
		return fail(
			error,
			"%d is a thread of process %d.\nWrite -p %d, which records all its threads.",
			pid, process, process);
	target->started_ns = facts.started_ns;
	if (!living_thread_read(pid, &facts))
		return fail(
			error,
			"%s has exited, and is only a zombie that its parent, %d, has yet to reap.\nName a process that runs.",
			TARGET_TEXT(target), facts.parent);
	if (!facts.memory_bytes && facts.parent != 2 && pid != 2)
		return fail(error, "%s is exiting.\nName a process that runs.",
			    TARGET_TEXT(target));
	if (!facts.memory_bytes)
		return fail(
			error,
			"%s is a kernel thread, which runs no program.\nFor what the kernel does, use \"weft record --kernel -- sleep 5\".",
			TARGET_TEXT(target));
	target->tid = facts.tid;
	/* An image other than its parent's shows that it has executed a program. */
	if (thread_read(facts.parent, facts.parent, &facts))
		target->image = facts.image;
	return rights_check(target, error);
}

static int target_add(pid_t pid, bool is_named, struct error *error)
{
	struct target target;

	if (is_target(pid))
		return 0;
	if (target_read(&target, pid, error))
		return -1;
	target.is_named = is_named;
	targets.has_container |=
		target.identity.namespaces.pid != weft_namespace_id("/proc/self/ns/pid");
	if (targets.count < MAX_PIDFDS)
		target.pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	targets.items = must(reallocarray(targets.items, targets.count + 1, sizeof(target)));
	targets.items[targets.count++] = target;
	return 0;
}

/* A descendant that we may not look into, such as a set-id program, is left out. */
static void descendant_add(pid_t pid)
{
	target_add(pid, false, &(struct error){ 0 });
}

static struct family family = { .has = is_target, .add = descendant_add };

/* Returns false if the process has ended. */
static bool target_update(struct target *target)
{
	struct thread_facts facts;

	if (target->pid == family.stranger || !thread_read(target->pid, target->pid, &facts) ||
	    facts.started_ns != target->started_ns || !living_thread_read(target->pid, &facts))
		return false;
	target->parent = facts.parent;
	target->has_new_program = facts.image != target->image;
	target->image = facts.image;
	return true;
}

void targets_update(void)
{
	size_t kept = 0;

	descendants_find(&family);
	for (size_t i = 0; i < targets.count; i++) {
		if (target_update(&targets.items[i]))
			targets.items[kept++] = targets.items[i];
		else
			close_at(&targets.items[i].pidfd);
	}
	targets.count = kept;
}

int targets_open(struct error *error)
{
	json_t *pid;
	size_t i;

	if (!proc_is_ours())
		return fail(
			error,
			"-p needs the /proc of this pid namespace.\nMount it, with \"mount -t proc proc /proc\".");
	json_array_foreach(options.pids, i, pid) {
		if (target_add((pid_t)json_integer_value(pid), true, error))
			return -1;
	}
	targets.text = targets.count == 1 ?
			       format_text("%s", TARGET_TEXT(targets.items)) :
			       format_text("%s and %zu more", TARGET_TEXT(targets.items),
					   targets.count - 1);
	descendants_find(&family);
	return 0;
}

int targets_spare(pid_t daemon, struct error *error)
{
	for (size_t i = 0; i < targets.count; i++) {
		if (targets.items[i].pid == daemon && targets.items[i].is_named)
			return fail(
				error,
				"%s is the daemon that would write the trace, so it would record its own writing.\nName another process.",
				TARGET_TEXT(&targets.items[i]));
	}
	family.stranger = daemon;
	targets_update();
	return targets.count ?
		       0 :
		       fail(error, "%s has exited.\nName a process that runs.", targets.text);
}

pid_t *targets_pids(void)
{
	pid_t *pids = must(calloc(targets.count + 1, sizeof(*pids)));

	for (size_t i = 0; i < targets.count; i++)
		pids[i] = targets.items[i].pid;
	return pids;
}
