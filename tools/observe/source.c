// SPDX-License-Identifier: MIT
#include "tools/observe/source.h"

#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "daemon/base/clock.h"
#include "daemon/base/tracefs.h"
#include "tools/observe/anchors.h"
#include "tools/observe/unwatched.h"

/* A fork copies its parent's events at its start, and its record comes at most this much later. */
#define LONGEST_FORK_NS NS_PER_S

#define SWEEP_EVERY 64

struct source {
	uint64_t id;
	int fd; /* or -1; the rings may still have its records */
	unsigned int kind;
	unsigned int cpu;
};

static struct {
	struct source_kind **kinds;
	unsigned int nr_kinds;
	unsigned int nr_open_kinds;
	struct source **all; /* by id, which the kernel counts upwards */
	size_t count;
	size_t nr_swept; /* so many had been opened at the last sweep */
	pid_t doubted_tid; /* the latest child that was given events */
	bool are_open;
	bool are_disabled;
	bool has_closed_taps;
} sources;

int source_kind_add(const struct source_kind *kind, struct error *error)
{
	struct source_kind *copy;

	if (rings_open(kind->role, error))
		return -1;
	copy = NEW(struct source_kind);
	*copy = *kind;
	copy->attr.inherit = true;
	sources.kinds =
		must(reallocarray(sources.kinds, sources.nr_kinds + 1, sizeof(*sources.kinds)));
	sources.kinds[sources.nr_kinds++] = copy;
	return sources.are_open ? sources_open(false, NULL, error) : 0;
}

/* The event is enabled only when it has a ring, so that it drops nothing in silence. */
static int source_open(const struct task *task, unsigned int kind, unsigned int cpu, bool from_exec)
{
	struct perf_event_attr attr = sources.kinds[kind]->attr;
	struct source source = { .kind = kind, .cpu = cpu };
	int err;

	if (attr.type == PERF_TYPE_TRACEPOINT && sources.has_closed_taps)
		return 0;
	attr.disabled = true;
	attr.enable_on_exec = from_exec;
	source.fd = perf_open(&attr, task->tid, cpu);
	if (source.fd < 0)
		return source.fd;
	if (ioctl(source.fd, PERF_EVENT_IOC_ID, &source.id) ||
	    ioctl(source.fd, PERF_EVENT_IOC_SET_OUTPUT, ring_fd(sources.kinds[kind]->role, cpu)) ||
	    (!from_exec && ioctl(source.fd, PERF_EVENT_IOC_ENABLE, 0))) {
		err = -errno;
		close(source.fd);
		return err;
	}
	if (sources.count % 256 == 0)
		sources.all =
			must(reallocarray(sources.all, sources.count + 256, sizeof(*sources.all)));
	sources.all[sources.count] = NEW(struct source);
	*sources.all[sources.count++] = source;
	return 0;
}

static int refuse(const struct task *task, const struct source_kind *kind, int err,
		  struct error *error)
{
	const char *cure = "";

	if (err == -EACCES || err == -EPERM)
		cure = geteuid() ?
			       "\nOnly root can watch another user's process, or one that has changed its user or made itself undumpable." :
			       "\nIn a container, weft needs CAP_PERFMON and CAP_SYS_PTRACE.";
	else if (err == -EMFILE)
		cure = "\nEach of its threads takes a few descriptors for each CPU. Raise \"ulimit -Hn\".";
	return fail(error, "cannot %s process %d: %s.%s", kind->what, task->pid, strerror(-err),
		    cure);
}

static int task_open(struct task *task, unsigned int nr_kinds, bool from_exec, struct error *error)
{
	bool is_last = nr_kinds && nr_kinds == sources.nr_kinds && !sources.are_disabled;
	int anchor_err = is_last ? anchors_open(task, from_exec) : 0;

	if (anchor_err)
		return refuse(task, sources.kinds[nr_kinds - 1], anchor_err, error);
	if (task->nr_opened_kinds >= nr_kinds || sources.are_disabled)
		return 0;
	if (!task->opened_ns || task->nr_opened_kinds < task->first_fresh_kind)
		task->first_fresh_kind = task->nr_opened_kinds;
	while (task->nr_opened_kinds < nr_kinds) {
		unsigned int kind = task->nr_opened_kinds++;

		for (unsigned int cpu = 0; cpu < rings_cpu_limit(); cpu++) {
			int err = ring_fd(sources.kinds[kind]->role, cpu) < 0 ?
					  0 :
					  source_open(task, kind, cpu, from_exec);
			struct thread_facts facts;

			if (!err)
				continue;
			/* A thread that is ending gives all kinds of errors. */
			if (err == -ESRCH || !thread_read(task->pid, task->tid, &facts) ||
			    facts.has_ended)
				break;
			return refuse(task, sources.kinds[kind], err, error);
		}
	}
	/* Before its exec, the process waits for us, and so cannot be in a fork. */
	task->opened_ns = from_exec ? 0 : clock_now_ns();
	task->settled_ns = task->opened_ns + LONGEST_FORK_NS;
	return 0;
}

static int tasks_open(unsigned int nr_kinds, bool from_exec, struct error *error)
{
	size_t count;
	AUTO_FREE pid_t *tids = tasks_list(&count);

	sources.nr_open_kinds = nr_kinds;
	for (size_t i = 0; i < count; i++) {
		if (task_open(task_find(tids[i]), nr_kinds, from_exec, error))
			return -1;
	}
	return 0;
}

int sources_open_first(struct error *error)
{
	return tasks_open(1, false, error);
}

int sources_open(bool from_exec, void (*pause)(void), struct error *error)
{
	while (sources.nr_open_kinds < sources.nr_kinds) {
		if (tasks_open(sources.nr_open_kinds + 1, from_exec, error))
			return -1;
		if (pause)
			pause();
	}
	sources.are_open = true;
	return 0;
}

void sources_assume_inherited(struct task *task)
{
	task->nr_opened_kinds = sources.nr_open_kinds;
	if (sources.are_open && !sources.are_disabled)
		anchors_open(task, false);
}

static void source_close(struct source *source)
{
	close_at(&source->fd);
	source->fd = -1;
}

/* An event hangs up once its thread and all of its heirs have ended. */
static void sources_sweep(void)
{
	if (sources.count < sources.nr_swept + SWEEP_EVERY)
		return;
	sources.nr_swept = sources.count;
	for (size_t i = 0; i < sources.count; i++) {
		struct pollfd event = { .fd = sources.all[i]->fd };

		if (event.fd >= 0 && poll(&event, 1, 0) > 0 && event.revents & POLLHUP)
			source_close(sources.all[i]);
	}
}

/* Whether /proc shows that the thread waits in a system call other than a fork. */
static bool is_outside_fork(const struct task *task)
{
	AUTO_FREE char *line =
		kernel_file_read(AT_FDCWD, "/proc/%d/task/%d/syscall", task->pid, task->tid);
	/* A program of another word size has other numbers: 2, 120 and 190 on i386 and ARM. */
	static const long forks[] = { SYS_clone, 435 /* clone3 */, 2, 120, 190,
#ifdef SYS_fork
				      SYS_fork,	 SYS_vfork
#endif
	};
	char *end = line;
	long number = line ? strtol(line, &end, 10) : -1;

	for (size_t i = 0; i < ARRAY_SIZE(forks); i++) {
		if (number == forks[i])
			return false;
	}
	return end != line && number >= 0;
}

void sources_note_outside_fork(struct task *task, uint64_t ns)
{
	if (task->opened_ns && ns > task->opened_ns && ns < task->settled_ns)
		task->settled_ns = ns;
}

/*
 * A fork that was under way as the parent got an event may or may not have copied it. The child
 * then gets the event again, and source_kind_of() drops what comes twice.
 */
void sources_pass_on(struct task *parent, struct task *child, uint64_t ns)
{
	bool is_doubtful = parent->opened_ns && ns < parent->settled_ns;
	struct error why;

	child->nr_opened_kinds = is_doubtful ? parent->first_fresh_kind : parent->nr_opened_kinds;
	/* A thread makes one child at a time. */
	if (ns > parent->opened_ns)
		parent->opened_ns = 0;
	if (task_open(child, sources.nr_open_kinds, false, &why))
		unwatched_note(child, ns, &why);
	if (child->opened_ns)
		sources.doubted_tid = child->tid;
	sources_sweep();
}

void sources_review(void)
{
	struct task *task = sources.doubted_tid ? task_find(sources.doubted_tid) : NULL;

	if (task && task->opened_ns && clock_now_ns() < task->settled_ns) {
		if (!is_outside_fork(task))
			return;
		sources_note_outside_fork(task, clock_now_ns());
	}
	sources.doubted_tid = 0;
}

static int id_compare(const void *id, const void *item)
{
	uint64_t a = *(const uint64_t *)id, b = (*(const struct source *const *)item)->id;

	return (a > b) - (a < b);
}

static int purpose_compare(const void *left, const void *right)
{
	const struct source *a = left, *b = right;

	return a->kind != b->kind ? (int)(a->kind - b->kind) : (int)(a->cpu - b->cpu);
}

/* Of a thread's events with the same purpose, the first that fires counts, and fires for ever. */
const struct source_kind *source_kind_of(const struct record *record, struct task *task)
{
	struct source **found = sources.count ?
					bsearch(&record->source_id, sources.all, sources.count,
						sizeof(*sources.all), id_compare) :
					NULL;

	if (!found ||
	    (task && *(void **)must(tsearch(*found, &task->sources, purpose_compare)) != *found))
		return NULL;
	return sources.kinds[(*found)->kind];
}

bool sources_reopen(struct task *task, uint64_t ns)
{
	struct error why;
	int err;

	task_forget_sources(task);
	anchors_close(task);
	sources_sweep();
	err = task_open(task, sources.nr_open_kinds, false, &why);
	unwatched_note(task, ns, err ? &why : NULL);
	return !err;
}

/* The first to be opened are the last to stop, as they were the first to start. */
void sources_disable(void)
{
	sources.are_disabled = true;
	for (size_t i = sources.count; i--;)
		ioctl(sources.all[i]->fd, PERF_EVENT_IOC_DISABLE, 0);
}

void sources_close_taps(void)
{
	for (size_t i = sources.count; i--;) {
		if (sources.kinds[sources.all[i]->kind]->attr.type == PERF_TYPE_TRACEPOINT)
			source_close(sources.all[i]);
	}
	sources.has_closed_taps = true;
	anchors_finish();
}

void sources_close(void)
{
	anchors_finish();
	while (sources.count) {
		source_close(sources.all[--sources.count]);
		free(sources.all[sources.count]);
	}
}
