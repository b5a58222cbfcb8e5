// SPDX-License-Identifier: MIT
#include "tools/observe/observer.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "daemon/base/clock.h"
#include "daemon/base/tracefs.h"
#include "tools/observe/changes.h"
#include "tools/observe/keep.h"
#include "tools/observe/sleepers.h"
#include "tools/observe/source.h"
#include "tools/observe/stacks.h"
#include "tools/observe/switches.h"
#include "tools/observe/unwatched.h"

#define BUSY_WAIT_MS 10
#define IDLE_WAIT_MS 50

/* A thread that starts while the first ones are listed is found by the next listing. */
#define NR_LISTINGS 3

static struct {
	struct observer_config config;
	pthread_t thread;
	bool has_thread;
	int wake_fd;
	uint64_t end_ns; /* atomic; 0 until the recording ends */
	uint64_t doubted_ns; /* when threads were last found gone, if they have yet to be ended */
	bool is_behind; /* records of changes have been lost */
} observer;

int observer_check(struct error *error)
{
	AUTO_CLOSE int fd = perf_open(&(struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
								 .config = PERF_COUNT_SW_DUMMY,
								 .exclude_kernel = true },
				      0, -1U);
	AUTO_FREE char *setting =
		kernel_file_read(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid");
	long level = setting ? strtol(setting, NULL, 10) : 0;

	if (fd >= 0)
		return 0;
	if (!setting || fd == -ENOSYS)
		return fail(
			error,
			"this kernel has no perf events, through which programs are watched.\nBuild it with CONFIG_PERF_EVENTS.");
	if (level > 2)
		return fail(
			error,
			"kernel.perf_event_paranoid is %ld, so only root may watch a program.\nRun as root, or have root run \"sysctl kernel.perf_event_paranoid=2\".",
			level);
	return fail(
		error,
		"the kernel refuses perf events: %s.\nA container's seccomp filter or a security module must allow perf_event_open.",
		strerror(-fd));
}

static void record_take(const struct record *record)
{
	uint64_t end_ns = READ_ONCE(observer.end_ns);
	const struct source_kind *kind;
	struct task *task;

	if ((end_ns && record->at.ns > end_ns) || !source_kind_of(record, NULL))
		return;
	task = changes_task_of(record);
	kind = task ? source_kind_of(record, task) : NULL;
	if (!kind || !kind->take)
		return;
	if (record->header.type == PERF_RECORD_SAMPLE &&
	    (kind->attr.type == PERF_TYPE_TRACEPOINT ||
	     (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER))
		sources_note_outside_fork(task, record->at.ns);
	kind->take(record, task, kind->arg);
}

static void loss_take(enum ring_role role, uint64_t since_ns, struct moment at, uint64_t count)
{
	if (role == RING_CHANGES) {
		observer.is_behind = true;
		if (count)
			unwatched_note_changes(since_ns ?: at.ns);
		return;
	}
	if (role == RING_CALLS)
		TAP_TELL(lost, since_ns, at);
	if (count)
		writer_lose(role == RING_CALLS ? LANE_CALLS : LANE_STACKS, at, count);
}

static bool records_read(uint64_t until_ns)
{
	static const struct ring_reader reader = { record_take, loss_take };
	bool any = rings_read(until_ns, &reader);

	if (observer.doubted_ns && until_ns > observer.doubted_ns) {
		observer.doubted_ns = 0;
		changes_end_gone((struct moment){
			.ns = MIN(until_ns, READ_ONCE(observer.end_ns) ?: until_ns) });
	}
	if (observer.is_behind) {
		changes_catch_up((struct moment){ .ns = until_ns });
		changes_find_gone();
		observer.doubted_ns = clock_now_ns();
	}
	observer.is_behind = false;
	return any;
}

static void records_read_now(void)
{
	records_read(clock_now_ns());
}

/* Returns whether any thread was new. */
static bool threads_list(void)
{
	bool any = false;

	for (size_t i = 0; i < observer.config.nr_pids; i++) {
		size_t count;
		AUTO_FREE struct thread_facts *threads =
			threads_read(observer.config.pids[i], &count);

		for (size_t j = 0; j < count; j++) {
			if (task_find(threads[j].tid) || task_has_just_ended(threads[j].tid))
				continue;
			task_load(observer.config.pids[i], threads[j].tid);
			any = true;
		}
	}
	return any;
}

static bool reads_sleepers(void)
{
	return observer.config.stacks && !stacks_see_kernel();
}

int observer_prepare(const struct observer_config *config, struct error *error)
{
	struct rlimit descriptors;

	observer.config = *config;
	clock_init();
	/* The command has been forked already, and keeps its own limit. */
	if (!getrlimit(RLIMIT_NOFILE, &descriptors))
		setrlimit(RLIMIT_NOFILE,
			  &(struct rlimit){ descriptors.rlim_max, descriptors.rlim_max });
	keep_start(config->output);
	if (observer_check(error) || writer_open(config, error) ||
	    changes_prepare(config->from_exec, error) ||
	    (config->stacks && stacks_prepare(error)) ||
	    switches_prepare(config->switches, reads_sleepers(), error))
		return -1;
	threads_list();
	return 0;
}

/*
 * Records the state of a thread that has not shown it yet. Its events are open by now, so if the
 * state changes after the look at the clock, a record follows.
 */
static void thread_survey(pid_t tid)
{
	struct moment at = { .ns = clock_now_ns() };
	struct task *task = task_find(tid);
	struct thread_facts facts;

	if (!task || !thread_read(task->pid, tid, &facts) || facts.is_ending)
		return;
	records_read(at.ns);
	task = task_find(tid);
	if (task && !task->has_switched)
		switches_put_found(task, at, facts.is_running);
	if (task && !facts.is_running && observer.config.stacks && !task->has_left)
		sleeper_add(task, (struct moment){ 0 }, NULL, NULL);
}

/* Returns the time up to which records have been read, or 0 if no thread was due. */
static uint64_t sleepers_take(uint64_t now_ns)
{
	if (!sleepers_read(now_ns))
		return 0;
	now_ns = clock_now_ns();
	records_read(now_ns);
	if (!READ_ONCE(observer.end_ns))
		sleepers_put(now_ns);
	return now_ns;
}

static int attach(struct error *error)
{
	AUTO_FREE pid_t *tids = NULL;
	size_t count;

	if (sources_open_first(error))
		return -1;
	for (int i = 0; i < NR_LISTINGS; i++) {
		records_read_now();
		if (!threads_list())
			break;
		if (sources_open_first(error))
			return -1;
	}
	changes_catch_up((struct moment){ .ns = clock_now_ns() });
	if (sources_open(false, records_read_now, error))
		return -1;
	tids = tasks_list(&count);
	for (size_t i = 0; i < count; i++)
		thread_survey(tids[i]);
	for (uint64_t now_ns = clock_now_ns(); sleepers_take(now_ns);)
		continue;
	return 0;
}

static void *observer_run(void *unused)
{
	bool is_busy = true;

	/* Pairs with the store in observer_halt(). */
	while (!load_acquire(&observer.end_ns)) {
		uint64_t now_ns;

		rings_wait(observer.wake_fd,
			   is_busy || reads_sleepers() ? BUSY_WAIT_MS : IDLE_WAIT_MS);
		now_ns = clock_now_ns();
		is_busy = records_read(now_ns);
		now_ns = sleepers_take(now_ns) ?: now_ns;
		if (READ_ONCE(observer.end_ns))
			break;
		sources_review();
		TAP_TELL(passed, now_ns);
		writer_pass(now_ns);
	}
	sources_disable();
	return NULL;
}

int observer_start(struct error *error)
{
	sigset_t all, before;
	int err;

	if (observer.config.from_exec ? sources_open(true, NULL, error) : attach(error))
		return -1;
	TAP_TELL(started, clock_now_ns());
	observer.wake_fd = eventfd(0, EFD_CLOEXEC);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = observer.wake_fd < 0 ? errno :
				     pthread_create(&observer.thread, NULL, observer_run, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (err)
		return fail(error, "cannot start a thread: %s.", strerror(err));
	observer.has_thread = true;
	return 0;
}

void observer_halt(void)
{
	if (observer.end_ns)
		return;
	store_release(&observer.end_ns, clock_now_ns());
	if (observer.has_thread)
		eventfd_write(observer.wake_fd, 1);
}

/* Without this, the trace of a thread that hangs would end where it fell asleep. */
static void thread_see_off(struct task *task, void *unused)
{
	struct thread_facts facts;

	if (thread_read(task->pid, task->tid, &facts) && !facts.is_ending)
		switches_put_found(task, (struct moment){ .ns = observer.end_ns },
				   facts.is_running);
}

void observer_stop(struct observer_totals *totals)
{
	int err;

	*totals = (struct observer_totals){ 0 };
	observer_halt();
	if (observer.has_thread) {
		pthread_join(observer.thread, NULL);
		close(observer.wake_fd);
		records_read_now();
		rings_settle();
		records_read_now();
		TAP_TELL(finished, observer.end_ns);
		tasks_for_each(thread_see_off, NULL);
	}
	observer.has_thread = false;
	sources_close();
	rings_close();
	err = keep_finish();
	writer_close(totals);
	stack_events_count(totals);
	totals->sees_kernel = stacks_see_kernel();
	totals->write_errno = totals->write_errno ? totals->write_errno : -err;
	unwatched_store(&observer.config, totals);
}
