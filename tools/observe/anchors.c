// SPDX-License-Identifier: MIT
#include "tools/observe/anchors.h"

#include "daemon/base/clock.h"
#include "tools/observe/ring.h"
#include "tools/observe/unwatched.h"

static struct {
	uint64_t *ids;
	unsigned int count;
	bool are_finished;
	uint64_t latest_ns; /* when a thread last got its first */
} anchors;

static void fork_take(struct task *parent, struct task *child, struct moment at)
{
	if (at.ns < parent->anchored_ns)
		parent->may_swap = child->may_swap = true;
}

struct ending {
	const struct task *task;
	uint64_t ns;
};

static void victim_note(struct task *task, void *arg)
{
	const struct ending *ending = arg;
	const struct task *leader = task_find(task->pid);

	if (task == ending->task || !task->may_swap || task->anchored_ns <= ending->ns ||
	    (leader && leader->anchored_ns <= ending->ns))
		return;
	task->may_swap = false;
	unwatched_note_until(task->pid, ending->ns, task->anchored_ns);
}

static void exit_take(struct task *task, struct moment at)
{
	if (task->may_swap && at.ns < anchors.latest_ns)
		tasks_for_each(victim_note, &(struct ending){ task, at.ns });
	anchors_close(task);
}

const struct tap_listener anchors_listener = { .forked = fork_take, .exited = exit_take };

void anchors_add(uint64_t tracepoint_id)
{
	anchors.ids = must(reallocarray(anchors.ids, anchors.count + 1, sizeof(uint64_t)));
	anchors.ids[anchors.count++] = tracepoint_id;
}

int anchors_open(struct task *task, bool from_exec)
{
	if (anchors.are_finished || task->nr_anchors == anchors.count)
		return 0;
	task->anchor_fds = must(reallocarray(task->anchor_fds, anchors.count, sizeof(int)));
	while (task->nr_anchors < anchors.count) {
		struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
						.config = anchors.ids[task->nr_anchors],
						.disabled = true,
						.enable_on_exec = from_exec };
		int fd = perf_open(&attr, task->tid, -1U);

		task->anchor_fds[task->nr_anchors++] = fd < 0 ? -1 : fd;
		/* A thread that is ending gives other errors. */
		if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM)
			return fd;
	}
	if (!task->anchored_ns)
		anchors.latest_ns = task->anchored_ns = clock_now_ns();
	return 0;
}

void anchors_close(struct task *task)
{
	while (task->nr_anchors)
		close_at(&task->anchor_fds[--task->nr_anchors]);
	free(task->anchor_fds);
	task->anchor_fds = NULL;
}

static void task_release(struct task *task, void *unused)
{
	anchors_close(task);
}

void anchors_finish(void)
{
	anchors.are_finished = true;
	tasks_for_each(task_release, NULL);
}
