// SPDX-License-Identifier: MIT
/* The state of the machine, from /proc and /sys: threads, descriptors and devices. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "daemon/base/tracefs.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/region.h"
#include "daemon/kernel/events.h"
#include "daemon/kernel/source.h"
#include "daemon/kernel/task.h"
#include "lib/shared/subject.h"

#define BATCH_BYTES (128 * KIB)

#define DUMP_BIT(event) (1U << ((event)-DUMP_START))
#define THREAD_EVENTS                                                                   \
	(DUMP_BIT(DUMP_START) | DUMP_BIT(DUMP_PROCESS) | DUMP_BIT(DUMP_PID_NAMESPACE) | \
	 DUMP_BIT(DUMP_END))

struct dump {
	struct kernel_buffer *kernel;
	struct ring *to;
	FILE *note; /* it takes the records if @to is NULL */
	struct tracker pids; /* a copy, since a command may change the buffer's tracker meanwhile */
	uint64_t ns;
	unsigned int wanted; /* a bit for each enum kernel_dump_event, from DUMP_START */
	struct kernel_task task; /* the task that the contexts describe */
	size_t used_bytes;
	uint64_t records[(BATCH_BYTES + 4 * PATH_MAX) / sizeof(uint64_t)];
};

/* The scalars, as fixed.c describes them. */
struct process_state {
	int32_t tid, pid, ppid;
	char name[WEFT_PROCNAME_BYTES];
	int32_t type, mode, submode, status;
	uint32_t cpu;
	uint64_t file_table;
};

struct descriptor {
	uint64_t file_table;
	int32_t pid, fd;
	uint32_t flags, mode;
};

/* These values are the same as LTTng's. */
enum {
	MODE_UNKNOWN = 5,
	SUBMODE_UNKNOWN = 1,
	STATUS_RUNNABLE = 2,
	STATUS_ZOMBIE = 4,
	STATUS_WAITING = 5,
	STATUS_DEAD = 7,
};

static bool wants(const struct dump *dump, enum kernel_dump_event event)
{
	return dump->wanted & DUMP_BIT(event);
}

static void batch_flush(struct dump *dump)
{
	if (dump->to)
		drain_inject(&dump->kernel->buffer, dump->to, dump->records,
			     (uint32_t)dump->used_bytes);
	else
		fwrite(dump->records, 1, dump->used_bytes, dump->note);
	dump->used_bytes = 0;
}

static uint8_t *part_write(uint8_t *to, const char *text)
{
	uint32_t size_bytes = text ? (uint32_t)strnlen(text, PATH_MAX) : 0;

	if (!text)
		return to;
	memcpy(mempcpy(to, &size_bytes, sizeof(size_bytes)), text, size_bytes);
	return to + sizeof(size_bytes) + ALIGN_UP(size_bytes, WEFT_PART_ALIGN);
}

/* @first and @second are the event's strings. Each may be NULL if the event has no such string. */
static void emit(struct dump *dump, enum kernel_dump_event event, const void *scalars,
		 size_t scalars_bytes, const char *first, const char *second)
{
	struct weft_record *record = (void *)&dump->records[dump->used_bytes / sizeof(uint64_t)];
	uint32_t mask = dump->kernel->context_mask;
	uint8_t *to;

	if (!wants(dump, event))
		return;
	to = kernel_task_write_contexts(&dump->task, WEFT_IN_TASK, mask, (void *)(record + 1));
	if (mask & 1U << WEFT_CONTEXT_CALLSTACK)
		to = mempcpy(to, &(uint64_t){ 0 }, sizeof(uint64_t));
	memcpy(to, scalars, scalars_bytes);
	to = part_write(part_write(to + ALIGN_UP(scalars_bytes, WEFT_RECORD_ALIGN), first), second);
	*record = (struct weft_record){
		ALIGN_UP((uint32_t)(to - (uint8_t *)record), WEFT_RECORD_ALIGN), event, dump->ns
	};
	dump->used_bytes += record->size_bytes;
	if (dump->used_bytes >= BATCH_BYTES)
		batch_flush(dump);
}

/*
 * Readers join descriptors to threads by the address of the file table. The process's id stands in
 * for that address.
 */
static void descriptors_dump(struct dump *dump, pid_t pid)
{
	AUTO_FREE char *path = format_text("/proc/%d/fd", pid);
	DIR *folder = opendir(path);
	struct dirent *entry;

	while (folder && (entry = readdir(folder))) {
		struct descriptor descriptor = { (uint64_t)pid, pid,
						 (int32_t)strtol(entry->d_name, NULL, 10), 0, 0 };
		char target[PATH_MAX];
		ssize_t length =
			readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1);
		AUTO_FREE char *info = length < 0 ? NULL :
						    kernel_file_read(AT_FDCWD, "/proc/%d/fdinfo/%s",
								     pid, entry->d_name);
		const char *flags = info ? strstr(info, "flags:") : NULL;

		if (!flags)
			continue;
		target[length] = '\0';
		descriptor.flags = (uint32_t)strtoul(flags + strlen("flags:"), NULL, 8);
		descriptor.mode = (descriptor.flags + 1) & O_ACCMODE;
		emit(dump, DUMP_DESCRIPTOR, &descriptor, sizeof(descriptor), target, NULL);
	}
	if (folder)
		closedir(folder);
}

static void task_dump(struct dump *dump)
{
	const struct kernel_task *task = &dump->task;
	struct process_state state = {
		.tid = task->ids.tid,
		.pid = task->ids.pid,
		.ppid = task->ppid,
		.type = task->in_kernel,
		.mode = MODE_UNKNOWN,
		.submode = SUBMODE_UNKNOWN,
		.status = task->state == 'R' ? STATUS_RUNNABLE :
			  task->state == 'Z' ? STATUS_ZOMBIE :
			  task->state == 'X' ? STATUS_DEAD :
					       STATUS_WAITING,
		.cpu = task->cpu,
		.file_table = (uint64_t)task->ids.pid,
	};
	int32_t ids[] = { task->ids.tid, task->vids.tid, task->vids.pid,
			  (int32_t)task->nr_levels - 1, (int32_t)task->namespaces.pid };

	memcpy(state.name, task->name, sizeof(state.name));
	emit(dump, DUMP_PROCESS, &state, sizeof(state), NULL, NULL);
	emit(dump, DUMP_PID_NAMESPACE, ids, sizeof(ids), NULL, NULL);
}

/*
 * The module records how every thread is scheduled, so with the module the dump names untracked
 * threads too.
 */
static void thread_dump(pid_t tid, void *arg)
{
	static const struct tracker nobody = { .narrowed = true };
	struct dump *dump = arg;
	const struct tracker *pids = &dump->pids;
	bool tracked;

	if (!kernel_task_read(tid, &dump->task))
		return;
	tracked = tracker_has(pids, (uint32_t)dump->task.ids.pid) ||
		  (!pids->alone && kernel_task_leaves(dump->task.ppid, pids, &nobody));
	if (!tracked && !dump->kernel->in_module)
		return;
	if (!dump->task.in_kernel)
		kernel_task_read_namespaces(&dump->task);
	task_dump(dump);
	if (tracked && tid == dump->task.ids.pid && !dump->task.in_kernel &&
	    wants(dump, DUMP_DESCRIPTOR))
		descriptors_dump(dump, tid);
}

static char *line_read(const char *folder, const char *name, const char *file)
{
	char *text = kernel_file_read(AT_FDCWD, "%s/%s/%s", folder, name, file);

	if (text)
		text[strcspn(text, "\n")] = '\0';
	return text;
}

static void interrupt_dump(struct dump *dump, const char *folder, const char *name)
{
	AUTO_FREE char *actions = line_read(folder, name, "actions");
	AUTO_FREE char *chip = line_read(folder, name, "chip_name");
	uint32_t irq = (uint32_t)strtoul(name, NULL, 10);

	for (char *rest = actions, *action; rest && *rest && (action = strsep(&rest, ","));)
		emit(dump, DUMP_INTERRUPT, &irq, sizeof(irq), chip ? chip : "", action);
}

/* The device number has the kernel's internal encoding, as in its block events. */
static void disk_dump(struct dump *dump, const char *folder, const char *name)
{
	AUTO_FREE char *numbers = line_read(folder, name, "dev");
	char *minor = NULL;
	uint32_t device = numbers ? (uint32_t)strtoul(numbers, &minor, 10) << 20 : 0;

	if (!minor || *minor != ':')
		return;
	device |= (uint32_t)strtoul(minor + 1, NULL, 10);
	emit(dump, DUMP_BLOCK_DEVICE, &device, sizeof(device), name, NULL);
}

static uint32_t number_read(const char *folder, const char *name, const char *file)
{
	AUTO_FREE char *text = line_read(folder, name, file);

	return text ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

/* Only a driver with a table of frequencies is sure to tell of each change. */
static void policy_dump(struct dump *dump, const char *folder, const char *name)
{
	AUTO_FREE char *table = line_read(folder, name, "scaling_available_frequencies");
	AUTO_FREE char *cpus = table ? line_read(folder, name, "related_cpus") : NULL;

	if (cpus)
		emit(dump, DUMP_CPUFREQ,
		     (uint32_t[]){ number_read(folder, name, "cpuinfo_cur_freq"),
				   number_read(folder, name, "scaling_max_freq") },
		     2 * sizeof(uint32_t), cpus, table);
}

/* To read the state of another kind of device may take the firmware long. */
static void cooling_dump(struct dump *dump, const char *folder, const char *name)
{
	AUTO_FREE char *type = line_read(folder, name, "type");

	if (type && strstr(type, "cpufreq"))
		emit(dump, DUMP_COOLING, &(uint32_t){ number_read(folder, name, "cur_state") },
		     sizeof(uint32_t), type, NULL);
}

static void folder_dump(struct dump *dump, const char *path,
			void (*visit)(struct dump *dump, const char *folder, const char *name))
{
	DIR *folder = opendir(path);
	struct dirent *entry;

	while (folder && (entry = readdir(folder))) {
		if (*entry->d_name != '.')
			visit(dump, path, entry->d_name);
	}
	if (folder)
		closedir(folder);
}

static void event_want(const struct kernel_event *event, void *arg)
{
	struct dump *dump = arg;

	if (event->id >= DUMP_START && event->id <= DUMP_LAST)
		dump->wanted |= DUMP_BIT(event->id);
}

static void machine_dump(struct dump *dump)
{
	MAY_WAIT;

	emit(dump, DUMP_START, "", 0, NULL, NULL);
	/* These come first, since they change soonest. */
	if (wants(dump, DUMP_CPUFREQ))
		folder_dump(dump, "/sys/devices/system/cpu/cpufreq", policy_dump);
	if (wants(dump, DUMP_COOLING))
		folder_dump(dump, "/sys/class/thermal", cooling_dump);
	/* Within a container, /proc has other ids than the events do. */
	if (in_first_pid_namespace() &&
	    (wants(dump, DUMP_PROCESS) || wants(dump, DUMP_PID_NAMESPACE) ||
	     wants(dump, DUMP_DESCRIPTOR)))
		kernel_threads_for_each(0, thread_dump, dump);
	dump->task = (struct kernel_task){ 0 };
	if (wants(dump, DUMP_INTERRUPT))
		folder_dump(dump, "/sys/kernel/irq", interrupt_dump);
	if (wants(dump, DUMP_BLOCK_DEVICE))
		folder_dump(dump, "/sys/class/block", disk_dump);
	emit(dump, DUMP_END, "", 0, NULL, NULL);
	batch_flush(dump);
}

bool kernel_buffer_dump(struct buffer *buffer, struct ring *to, uint64_t ns)
{
	AUTO_FREE struct dump *dump = NEW(struct dump);
	AUTO_FREE char *records = NULL;
	const struct rule *rule;
	size_t size_bytes;

	dump->kernel = kernel_of(buffer);
	dump->to = to;
	dump->ns = ns;
	cds_list_for_each_entry(rule, &buffer->config->rules, link) {
		if (rule->enabled && !rule->syscall)
			kernel_rule_for_each(rule, event_want, dump);
	}
	if (!to) {
		/* Descriptors change too often for a note to be right about them. */
		dump->wanted = (dump->wanted | THREAD_EVENTS) & ~DUMP_BIT(DUMP_DESCRIPTOR);
		dump->note = must(open_memstream(&records, &size_bytes));
	}
	if (!dump->wanted)
		return false;

	tracker_copy(&dump->pids, &dump->kernel->pids);
	machine_dump(dump);
	tracker_reset(&dump->pids, true);
	if (!to && !fclose(dump->note))
		region_note(buffer->config->notes, NOTE_KERNEL_STATE, buffer->seed, records,
			    size_bytes);
	return true;
}
