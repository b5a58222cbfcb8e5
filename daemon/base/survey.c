// SPDX-License-Identifier: MIT
#include "daemon/base/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <urcu/list.h>

#include "daemon/base/clock.h"
#include "daemon/base/control-lock.h"
#include "daemon/base/elf-info.h"
#include "module/uapi/arena.h"

/* A process is passed over when one read of its mappings, or of a binary, takes this long. */
#define PATIENCE_NS (3 * NS_PER_S)

/* Once this many reads of one user's processes hang, the rest of them are not tried. */
#define MAX_HANGS_PER_USER 3

/* One survey waits no longer than this for all processes of one user. */
#define USER_BUDGET_NS (30 * NS_PER_S)

/* A user chooses the file, and with it the work. A larger binary has no fingerprint. */
#define MAX_FINGERPRINTED_BYTES (512 * MIB)

struct user_wait {
	struct user_wait *next;
	uid_t uid;
	uint64_t waited_ns;
};

struct arena_file {
	const void *base;
	struct mapping mapping;
};

/* Most programs have the same libraries. */
struct known_file {
	/* From stat(), since a mapping's device is the same for all subvolumes of a btrfs. */
	dev_t device;
	ino_t inode;
	struct weft_fingerprint fingerprint;
};

/* One thread's walk through /proc. */
struct reader {
	struct cds_list_head link; /* among the hanging ones */
	struct survey *survey; /* NULL once the survey has given this reader up */
	struct program **last;
	struct user_wait **waits; /* the survey's list */
	pid_t pid; /* that is being read; the reader starts after the first value */
	uid_t uid;
	uint32_t nr_steps; /* updated atomically */
	uint32_t done; /* a futex */
	enum survey_detail detail;
	const pid_t *pids; /* the survey's list, or NULL for all */
	size_t index; /* in that list */
	survey_look_fn *look; /* or NULL */
	survey_examine_fn *examine; /* NULL unless this is a search */
	struct known_file known_files[128]; /* by inode */
	size_t nr_arenas;
	struct arena_file arenas[]; /* a search has its context here instead */
};

/* Guards the list, and the members of each reader up to @uid. */
static pthread_mutex_t readers_lock = PTHREAD_MUTEX_INITIALIZER;
static CDS_LIST_HEAD(hanging);

static void *bytes_copy(const void *bytes, size_t size_bytes)
{
	return bytes ? memcpy(zeros_alloc(size_bytes + 1), bytes, size_bytes) : NULL;
}

/*
 * A user may run a file that they may not read, or have mapped it before dropping their rights. The
 * dump then has only what is in their memory.
 */
static bool is_unreadable(const struct stat *st, uid_t uid, gid_t gid)
{
	return uid && uid != st->st_uid && !(st->st_mode & (gid == st->st_gid ? S_IRGRP : S_IROTH));
}

/* A binary is a file that is mapped from its start, and in part executable. */
static void binary_add(struct reader *reader, struct program *program,
		       const struct process *process, const struct mapping *first)
{
	struct weft_binary binary = { .address = first->start, .is_pic = true };
	const struct mapping *end = process->mappings + process->nr_mappings;
	struct known_file *known =
		&reader->known_files[first->inode % ARRAY_SIZE(reader->known_files)];
	AUTO_CLOSE int fd = -1;
	bool executable = false;
	struct stat st;
	Elf *elf;

	for (const struct mapping *at = first; at < end && mappings_share_file(at, first); at++) {
		executable |= at->executable;
		binary.size_bytes = at->end - first->start;
	}
	if (first->offset || !executable ||
	    (first > process->mappings && mappings_share_file(first - 1, first)))
		return;

	elf = elf_open_mapped(process->pid, first, &fd);
	if (elf)
		elf_describe(elf, &binary);
	if (!elf || fstat(fd, &st) ||
	    is_unreadable(&st, program->identity.credentials.uid,
			  program->identity.credentials.gid)) {
		binary.debug_link_bytes = 0;
	} else if (!binary.build_id_bytes) {
		if (known->device != st.st_dev || known->inode != st.st_ino)
			*known = (struct known_file){ st.st_dev, st.st_ino,
						      elf_fingerprint(elf, fd,
								      MAX_FINGERPRINTED_BYTES) };
		binary.fingerprint = known->fingerprint;
	}
	binary.path = must(strdup(first->path));
	binary.build_id = bytes_copy(binary.build_id, binary.build_id_bytes);
	binary.debug_link = bytes_copy(binary.debug_link, binary.debug_link_bytes);
	elf_end(elf);
	program->binaries =
		must(reallocarray(program->binaries, program->nr_binaries + 1, sizeof(binary)));
	program->binaries[program->nr_binaries++] = binary;
}

/* Another daemon maps the same file, but only a program maps the state as a piece by itself. */
static bool process_uses(const struct process *process, const struct arena_file *arena)
{
	for (size_t i = 0; i < process->nr_mappings; i++) {
		if (mappings_share_file(&process->mappings[i], &arena->mapping) &&
		    process->mappings[i].offset == WEFT_STATE_OFFSET)
			return true;
	}
	return false;
}

/* Returns a clock that runs only while this thread does not. */
static uint64_t waiting_clock_ns(void)
{
	return weft_now_ns() - clock_thread_cpu_ns();
}

static void threads_add(struct reader *reader, struct program *program, pid_t pid)
{
	struct process_identity identity;
	size_t count;

	program->threads = threads_read(pid, &count);
	for (size_t i = 0; i < count; i++) {
		add_relaxed(&reader->nr_steps, 1);
		if (!process_identify(program->threads[i].tid, &identity))
			continue;
		program->threads[i].own_tid = identity.ids.tid;
		program->threads[program->nr_threads++] = program->threads[i];
	}
}

/* Returns a list, with the process once for each arena that it uses. It stops at @deadline_ns. */
static struct program *programs_read(struct reader *reader, pid_t pid, uint64_t deadline_ns)
{
	struct process_identity identity;
	struct program *programs = NULL;
	struct process process;

	if (reader->look)
		return reader->look(reader->index, reader->uid, reader->arenas);
	process_read(pid, &process);
	if (reader->examine)
		programs = reader->examine(&process, reader->arenas);
	for (size_t i = 0; i < reader->nr_arenas; i++) {
		struct program *program;

		if (!process_uses(&process, &reader->arenas[i]) ||
		    !process_identify(pid, &identity))
			continue;
		program = NEW(struct program);
		*program = (struct program){ .next = programs,
					     .arena_base = reader->arenas[i].base,
					     .identity = identity };
		if (reader->detail == SURVEY_THREADS && !programs)
			threads_add(reader, program, pid);
		programs = program;
		for (size_t j = 0; reader->detail == SURVEY_BINARIES && j < process.nr_mappings;
		     j++) {
			if (waiting_clock_ns() >= deadline_ns)
				break;
			add_relaxed(&reader->nr_steps, 1);
			binary_add(reader, program, &process, &process.mappings[j]);
		}
	}
	process_free(&process);
	return programs;
}

static bool would_hang(pid_t pid, uid_t uid)
{
	const struct reader *reader;
	unsigned int count = 0;

	cds_list_for_each_entry(reader, &hanging, link)
		count += reader->pid == pid ? MAX_HANGS_PER_USER : reader->uid == uid;
	return count >= MAX_HANGS_PER_USER;
}

static struct user_wait *user_wait_get(const struct reader *reader, uid_t uid)
{
	struct user_wait **at = reader->waits;

	while (*at && (*at)->uid != uid)
		at = &(*at)->next;
	if (!*at) {
		*at = NEW(struct user_wait);
		(*at)->uid = uid;
	}
	return *at;
}

/* The caller holds the readers' lock, which this lets go of while it reads. */
static void process_visit(struct reader *reader, pid_t pid, uid_t uid)
{
	struct user_wait *wait = user_wait_get(reader, uid);
	uint64_t began_ns = waiting_clock_ns(), deadline_ns, ended_ns;
	struct survey found = { 0 };

	if (would_hang(pid, uid) || wait->waited_ns >= USER_BUDGET_NS) {
		reader->survey->silent_pid = pid;
		return;
	}
	reader->pid = pid;
	reader->uid = uid;
	add_relaxed(&reader->nr_steps, 1);
	deadline_ns = began_ns + USER_BUDGET_NS - wait->waited_ns;
	pthread_mutex_unlock(&readers_lock);
	found.programs = programs_read(reader, pid, deadline_ns);
	ended_ns = waiting_clock_ns();
	pthread_mutex_lock(&readers_lock);
	if (reader->survey && ended_ns > began_ns)
		wait->waited_ns += ended_ns - began_ns;
	if (reader->survey && ended_ns >= deadline_ns)
		reader->survey->silent_pid = pid;
	if (!reader->survey || ended_ns >= deadline_ns) {
		survey_free(&found);
		return;
	}
	for (*reader->last = found.programs; *reader->last;)
		reader->last = &(*reader->last)->next;
}

static void entry_visit(struct reader *reader, DIR *folder, const char *name)
{
	pid_t pid = (pid_t)strtol(name, NULL, 10);
	struct stat st;

	if (pid > reader->pid && pid != getpid() && !fstatat(dirfd(folder), name, &st, 0))
		process_visit(reader, pid, st.st_uid);
}

/* /proc lists processes in the order of their pids. */
static void *reader_run(void *arg)
{
	uint64_t began_ns = clock_thread_cpu_ns();
	DIR *folder = opendir("/proc");
	struct reader *reader = arg;
	const struct dirent *entry;

	pthread_mutex_lock(&readers_lock);
	for (; reader->pids && reader->survey && folder && reader->pids[reader->index];
	     reader->index++) {
		AUTO_FREE char *name = format_text("%d", reader->pids[reader->index]);

		entry_visit(reader, folder, name);
	}
	while (!reader->pids && reader->survey && folder && (entry = readdir(folder)))
		entry_visit(reader, folder, entry->d_name);
	if (folder)
		closedir(folder);
	if (reader->survey) {
		reader->survey->cpu_ns += clock_thread_cpu_ns() - began_ns;
		WRITE_ONCE(reader->done, 1);
		weft_futex_wake(&reader->done);
	} else {
		cds_list_del(&reader->link);
		free(reader);
	}
	pthread_mutex_unlock(&readers_lock);
	return NULL;
}

/* Returns once the reader is done, or has made no step for too long. */
static void reader_await(struct reader *reader)
{
	uint32_t nr_steps = READ_ONCE(reader->nr_steps);

	/* Short sleeps are counted, so that a daemon which was stopped blames no process. */
	for (unsigned int idle = 0; idle < 10 && !READ_ONCE(reader->done);) {
		weft_futex(&reader->done, FUTEX_WAIT, 0, PATIENCE_NS / 10);
		idle = nr_steps == READ_ONCE(reader->nr_steps) ? idle + 1 : 0;
		nr_steps = READ_ONCE(reader->nr_steps);
	}
}

/* Walks on from where @position stands. Returns false if a process has made the walk hang. */
static bool walk_continue(struct reader *position, size_t size_bytes)
{
	struct reader *reader = bytes_copy(position, size_bytes);
	pthread_t thread;
	bool done;

	if (pthread_create(&thread, NULL, reader_run, reader)) {
		reader_run(reader);
	} else {
		pthread_detach(thread);
		reader_await(reader);
	}

	pthread_mutex_lock(&readers_lock);
	done = READ_ONCE(reader->done);
	position->pid = reader->pid;
	position->last = reader->last;
	if (done) {
		free(reader);
	} else {
		user_wait_get(reader, reader->uid)->waited_ns +=
			USER_BUDGET_NS / MAX_HANGS_PER_USER;
		reader->survey->silent_pid = reader->pid;
		reader->survey = NULL;
		cds_list_add(&reader->link, &hanging);
	}
	pthread_mutex_unlock(&readers_lock);
	return done;
}

static void walk_run(struct survey *survey, struct reader *position, size_t size_bytes)
{
	struct user_wait *waits = NULL, *wait;

	position->survey = survey;
	position->last = &survey->programs;
	position->waits = &waits;
	while (!walk_continue(position, size_bytes))
		;
	position->waits = NULL;
	while ((wait = waits)) {
		waits = wait->next;
		free(wait);
	}
}

static void search_run(struct survey *survey, const pid_t *pids, survey_examine_fn *examine,
		       survey_look_fn *look, const void *context, size_t context_bytes)
{
	MAY_WAIT;
	size_t size_bytes = sizeof(struct reader) + context_bytes;
	AUTO_FREE struct reader *position = zeros_alloc(size_bytes);

	*survey = (struct survey){ 0 };
	position->pids = pids;
	position->look = look;
	position->examine = examine;
	memcpy(position->arenas, context, context_bytes);
	walk_run(survey, position, size_bytes);
}

void survey_search(struct survey *survey, pid_t pid, survey_examine_fn *examine,
		   const void *context, size_t context_bytes)
{
	const pid_t pids[] = { pid, 0 };

	search_run(survey, pid ? pids : NULL, examine, NULL, context, context_bytes);
}

void survey_each(struct survey *survey, const pid_t *pids, survey_look_fn *look,
		 const void *context, size_t context_bytes)
{
	search_run(survey, pids, NULL, look, context, context_bytes);
}

void survey_take(struct survey *survey, const void *const *arena_bases, size_t nr_arenas,
		 enum survey_detail detail)
{
	MAY_WAIT;
	size_t size_bytes = sizeof(struct reader) + nr_arenas * sizeof(struct arena_file);
	AUTO_FREE struct reader *position = zeros_alloc(size_bytes);
	struct process self;

	*survey = (struct survey){ 0 };
	position->detail = detail;
	process_read(0, &self);
	for (size_t i = 0; i < nr_arenas; i++) {
		const struct mapping *mapping = process_mapping_at(&self, arena_bases[i]);

		if (mapping)
			position->arenas[position->nr_arenas++] =
				(struct arena_file){ arena_bases[i],
						     { .device = mapping->device,
						       .inode = mapping->inode } };
	}
	process_free(&self);
	if (position->nr_arenas)
		walk_run(survey, position, size_bytes);
}

void survey_free(struct survey *survey)
{
	while (survey->programs) {
		struct program *program = survey->programs;

		survey->programs = program->next;
		if (program->release)
			program->release(program);
		for (size_t i = 0; i < program->nr_binaries; i++) {
			free((void *)program->binaries[i].path);
			free((void *)program->binaries[i].build_id);
			free((void *)program->binaries[i].debug_link);
		}
		free(program->binaries);
		free(program->threads);
		free(program);
	}
}
