// SPDX-License-Identifier: MIT
#include "tools/record/descendants.h"

#include <dirent.h>

#include "daemon/base/process.h"

/* The climb could go round in a circle if pids are reused meanwhile. */
#define MAX_GENERATIONS 4096

/* Returns -1 if the process, or one of its ancestors, cannot be read. */
static int is_descendant(const struct family *family, pid_t pid)
{
	struct thread_facts facts = { .parent = pid };
	pid_t self = getpid();

	for (int i = 0; facts.parent && i < MAX_GENERATIONS; i++) {
		if (facts.parent == self || facts.parent == family->stranger)
			return 0;
		if (!thread_read(facts.parent, facts.parent, &facts))
			return -1;
		if (family->has ? family->has(facts.parent) : facts.parent == self)
			return 1;
	}
	return 0;
}

static void process_consider(const struct family *family, pid_t pid)
{
	int answer = is_descendant(family, pid);

	/* If an ancestor has just gone, the process has another by now. */
	if (answer > 0 || (answer && is_descendant(family, pid) > 0))
		family->add(pid);
}

/* /proc lists processes in the order of their pids. */
void descendants_find(struct family *family)
{
	struct known_pids *known = &family->known, now = { 0 };
	DIR *folder = opendir("/proc");
	const struct dirent *entry;
	size_t next = 0;

	if (!folder)
		return;
	while ((entry = readdir(folder))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (!pid)
			continue;
		if (now.count % 256 == 0)
			now.items = must(reallocarray(now.items, now.count + 256, sizeof(pid)));
		now.items[now.count++] = pid;
		while (next < known->count && known->items[next] < pid)
			next++;
		if (family->add && (next == known->count || known->items[next] != pid))
			process_consider(family, pid);
	}
	closedir(folder);
	free(known->items);
	*known = now;
}

bool proc_is_ours(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}
