// SPDX-License-Identifier: MIT
#include "daemon/base/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "daemon/base/control-lock.h"
#include "daemon/base/lives-format.h"
#include "lib/shared/namespace.h"

/* The unit of times in /proc, on every machine that Weft runs on. */
#define TICK_NS (10 * NS_PER_MS)

/* Among the kernel's flags of a task. */
#define PF_EXITING 4

FILE *process_file_open(pid_t pid, const char *name)
{
	AUTO_FREE char *path =
		pid ? format_text("/proc/%d/%s", pid, name) : format_text("/proc/self/%s", name);

	ASSERT_CONTROL_FREE();
	return fopen(path, "re");
}

static bool mapping_parse(char *line, bool all, struct mapping *mapping)
{
	unsigned int major;

	mapping->start = strtoull(line, &line, 16);
	mapping->end = strtoull(line + 1, &line, 16);
	mapping->writable = line[2] == 'w';
	mapping->executable = line[3] == 'x';
	mapping->offset = strtoull(line + 5, &line, 16);
	major = (unsigned int)strtoul(line, &line, 16);
	mapping->device = makedev(major, (unsigned int)strtoul(line + 1, &line, 16));
	mapping->inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	mapping->path = all || mapping->inode ? must(strndup(line, strcspn(line, "\n"))) : NULL;
	return mapping->path;
}

static void mappings_read(pid_t pid, bool all, struct process *process)
{
	FILE *file = process_file_open(pid, "maps");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	*process = (struct process){ .pid = pid };
	while (file && getline(&line, &capacity, file) > 0) {
		if (process->nr_mappings % 256 == 0)
			process->mappings =
				must(reallocarray(process->mappings, process->nr_mappings + 256,
						  sizeof(struct mapping)));
		process->nr_mappings +=
			mapping_parse(line, all, &process->mappings[process->nr_mappings]);
	}
	if (file)
		fclose(file);
}

void process_read(pid_t pid, struct process *process)
{
	mappings_read(pid, false, process);
}

void process_read_all(pid_t pid, struct process *process)
{
	mappings_read(pid, true, process);
}

void process_free(struct process *process)
{
	while (process->nr_mappings)
		free(process->mappings[--process->nr_mappings].path);
	free(process->mappings);
}

void processes_for_each(void (*visit)(const struct process *process, void *arg), void *arg)
{
	DIR *folder = opendir("/proc");
	struct dirent *entry;

	while (folder && (entry = readdir(folder))) {
		struct process process = { .pid = (pid_t)strtol(entry->d_name, NULL, 10) };

		if (!process.pid || process.pid == getpid())
			continue;
		process_read(process.pid, &process);
		if (process.nr_mappings)
			visit(&process, arg);
		process_free(&process);
	}
	if (folder)
		closedir(folder);
}

const struct mapping *process_mapping_at(const struct process *process, const void *address)
{
	for (size_t i = 0; i < process->nr_mappings; i++) {
		const struct mapping *mapping = &process->mappings[i];

		if ((uintptr_t)address >= mapping->start && (uintptr_t)address < mapping->end)
			return mapping;
	}
	return NULL;
}

char *process_variable(pid_t pid, const char *name)
{
	FILE *file = process_file_open(pid, "environ");
	size_t capacity = 0, length = strlen(name);
	AUTO_FREE char *entry = NULL;
	char *value = NULL;

	while (file && !value && getdelim(&entry, &capacity, '\0', file) > 0) {
		if (!strncmp(entry, name, length) && entry[length] == '=')
			value = must(strdup(entry + length + 1));
	}
	if (file)
		fclose(file);
	return value;
}

static void ids_parse(char *text, uint32_t *real, uint32_t *effective, uint32_t *saved)
{
	*real = (uint32_t)strtoul(text, &text, 10);
	*effective = (uint32_t)strtoul(text, &text, 10);
	*saved = (uint32_t)strtoul(text, NULL, 10);
}

bool process_identify(pid_t pid, struct process_identity *identity)
{
	struct weft_context_credentials *ids = &identity->credentials;
	AUTO_FREE char *folder = format_text("/proc/%d", pid);
	FILE *file = process_file_open(pid, "status");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	if (!file)
		return false;
	*identity = (struct process_identity){ .ids = { pid, pid } };
	while (getline(&line, &capacity, file) > 0) {
		char *rest = line, *key = strsep(&rest, "\t");

		if (!rest)
			continue;
		rest[strcspn(rest, "\n")] = '\0';
		if (!strcmp(key, "Name:"))
			snprintf(identity->procname, sizeof(identity->procname), "%s", rest);
		else if (!strcmp(key, "Uid:"))
			ids_parse(rest, &ids->uid, &ids->euid, &ids->suid);
		else if (!strcmp(key, "Gid:"))
			ids_parse(rest, &ids->gid, &ids->egid, &ids->sgid);
		/* The last id on the line is the id in the process's own namespace. */
		while (!strcmp(key, "NSpid:") && *rest)
			identity->ids.pid = identity->ids.tid =
				(int32_t)strtol(rest + (*rest == '\t'), &rest, 10);
	}
	fclose(file);
	weft_namespaces_read(folder, &identity->namespaces);
	return true;
}

bool thread_read(pid_t pid, pid_t tid, struct thread_facts *facts)
{
	/* The numbers that proc(5) gives to the fields. */
	enum {
		PARENT = 4,
		FLAGS = 9,
		START_TIME = 22,
		VSIZE,
		END_CODE = 27,
		START_STACK
	};
	AUTO_FREE char *path = format_text("/proc/%d/task/%d/stat", pid, tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[1024] = "", *name, *rest;
	uint64_t fields[START_STACK + 1];

	if (read(fd, text, sizeof(text) - 1) <= 0)
		return false;
	name = strchr(text, '(');
	rest = strrchr(text, ')');
	if (!name || !rest)
		return false;
	*rest = '\0';
	*facts = (struct thread_facts){ .tid = tid, .has_ended = rest[2] == 'Z' || rest[2] == 'X' };
	facts->is_running = rest[2] == 'R';
	snprintf(facts->name, sizeof(facts->name), "%s", lives_text_clean(name + 1));
	rest += strlen(") S");
	for (int i = PARENT; i <= START_STACK; i++)
		fields[i] = strtoull(rest, &rest, 10);
	facts->is_ending = fields[FLAGS] & PF_EXITING;
	facts->parent = (pid_t)fields[PARENT];
	facts->started_ns = (int64_t)((fields[START_TIME] + 1) * TICK_NS);
	facts->memory_bytes = fields[VSIZE];
	facts->image = fields[START_STACK] ? fields[START_STACK] + fields[END_CODE] : 0;
	return true;
}

struct thread_facts *threads_read(pid_t pid, size_t *count)
{
	AUTO_FREE char *path = format_text("/proc/%d/task", pid);
	struct thread_facts *threads = NULL;
	DIR *folder = opendir(path);
	const struct dirent *entry;

	*count = 0;
	while (folder && (entry = readdir(folder))) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (*count % 64 == 0)
			threads = must(reallocarray(threads, *count + 64, sizeof(*threads)));
		*count += tid && thread_read(pid, tid, &threads[*count]) &&
			  !threads[*count].has_ended;
	}
	if (folder)
		closedir(folder);
	return threads;
}
