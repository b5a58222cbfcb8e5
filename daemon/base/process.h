/* SPDX-License-Identifier: MIT */
/* What /proc tells of other processes. With no /proc, no process is found. */
#ifndef WEFTD_BASE_PROCESS_H
#define WEFTD_BASE_PROCESS_H

#include <stdio.h>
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
	bool writable, executable;
	char *path;
};

static inline bool mappings_share_file(const struct mapping *a, const struct mapping *b)
{
	return a->device == b->device && a->inode == b->inode;
}

/* The mappings of files, lowest first. */
struct process {
	pid_t pid;
	struct mapping *mappings;
	size_t nr_mappings;
};

/* A process's ids and name, as its own contexts would record them. */
struct process_identity {
	struct weft_context_ids ids;
	char procname[WEFT_PROCNAME_BYTES];
	struct weft_context_credentials credentials;
	struct weft_context_namespaces namespaces;
};

/* What a thread's "stat" file says. */
struct thread_facts {
	pid_t tid;
	pid_t own_tid; /* in its own namespace; left for the caller to set */
	pid_t parent;
	bool has_ended;
	bool is_ending;
	bool is_running; /* or ready to run */
	int64_t started_ns; /* by CLOCK_BOOTTIME, and up to a tick late */
	int64_t first_ns; /* the same by the clock of traces; left for the caller to set */
	uint64_t memory_bytes;
	uint64_t image; /* addresses that an exec changes; 0 if they are not shown */
	char name[WEFT_PROCNAME_BYTES]; /* with no newline */
};

/* Opens a file in /proc of the process, or of the caller if @pid is 0. */
FILE *process_file_open(pid_t pid, const char *name);

/* Visits each other process whose mappings the caller may read. */
void processes_for_each(void (*visit)(const struct process *process, void *arg), void *arg);

/* A @pid of 0 stands for the caller. A process that cannot be read has no mappings. */
void process_read(pid_t pid, struct process *process);

/* The same, with the mappings that are of no file too. */
void process_read_all(pid_t pid, struct process *process);
void process_free(struct process *process);

/* Returns NULL if no file is mapped at @address. */
const struct mapping *process_mapping_at(const struct process *process, const void *address);

/* Returns the value that a variable had as the process started, or NULL. The caller frees it. */
char *process_variable(pid_t pid, const char *name);

bool process_identify(pid_t pid, struct process_identity *identity);

bool thread_read(pid_t pid, pid_t tid, struct thread_facts *facts);

/* Returns the process's threads that have not ended. The caller frees them. */
struct thread_facts *threads_read(pid_t pid, size_t *count);

#endif
