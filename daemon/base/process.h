/* SPDX-License-Identifier: MIT */
/* What /proc tells of other processes. With no /proc, there are none. */
#ifndef WEFTD_PROCESS_H
#define WEFTD_PROCESS_H

#include <sys/types.h>

#include <uapi/ring.h>

#include "daemon/base/util.h"

/* The kernel's PROC_PID_INIT_INO. From that namespace, every task can be seen. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	dev_t device;
	uint64_t inode;
	bool executable;
	char *path;
};

/* The mappings of files, lowest first. */
struct process {
	pid_t pid;
	struct mapping *mappings;
	size_t nr_mappings;
};

/* As the process's own contexts would have them. */
struct process_identity {
	struct weft_context_ids ids;
	char procname[WEFT_PROCNAME_BYTES];
	struct weft_context_credentials credentials;
	struct weft_context_namespaces namespaces;
};

/* Visits each process whose mappings the caller may read, but for the caller. */
void processes_for_each(void (*visit)(const struct process *process, void *arg), void *arg);

/* The caller's own mapping at @address, without its path. */
bool own_mapping_find(const void *address, struct mapping *mapping);

bool process_identify(pid_t pid, struct process_identity *identity);

#endif
