// SPDX-License-Identifier: MIT
/* Describes threads and processes to Perfetto. */
#include "tools/export/schedule.h"

/* Perfetto takes id 0 for the idle task. These are above any that Linux gives. */
#define STAND_IN_ID 5000000

static int64_t actor_tid(const struct actor *actor)
{
	return actor->base.thread.tid > 0 ? tid_of(actor) : STAND_IN_ID + actor->track;
}

static void actor_state(struct exporter *exporter, struct actor *actor)
{
	const struct thread *thread = &actor->base.thread;
	int64_t tid = actor_tid(actor);

	/* Perfetto refuses a second description with other ids, and any without a process. */
	if (!actor->stated_pid)
		actor->stated_pid = thread->pid > 0 ? id_shown(thread, thread->pid) : tid;
	memcpy(actor->stated_name, thread->name, sizeof(thread->name));
	perfetto_thread(&exporter->perfetto, actor->track, actor->stated_pid, tid, thread->name);
}

/* A thread whose process is not known yet is described at the end, when it may be. */
uint32_t actor_track_new(struct exporter *exporter, struct actor *actor)
{
	actor->track = perfetto_new_track(&exporter->perfetto);
	if (actor->base.thread.pid > 0)
		actor_state(exporter, actor);
	return actor->track;
}

int64_t actor_state_now(struct exporter *exporter, struct actor *actor)
{
	actor_track(exporter, actor);
	if (!actor->stated_pid)
		actor_state(exporter, actor);
	return actor_tid(actor);
}

struct origin origin_of(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	struct sched_cpu *cpu = &exporter->sched.cpus[event->cpu];
	int64_t tid = party_of(actor, event->cpu).tid;

	if (actor) {
		actor->is_scheduled = true;
	} else if (!cpu->has_stand_in) {
		perfetto_thread(&exporter->perfetto, perfetto_new_track(&exporter->perfetto), tid,
				tid, STAND_IN_NAME);
		cpu->has_stand_in = true;
	}
	return (struct origin){ event->cpu, event->time_ns, tid };
}

static void process_state(struct exporter *exporter, const struct thread *thread)
{
	g_autofree char *name =
		thread->machine->has_others ?
			g_strdup_printf("%s on %s", thread->name, thread->machine->name) :
			NULL;

	perfetto_process(&exporter->perfetto, id_shown(thread, thread->pid),
			 name ? name : thread->name);
}

/* A thread may have got its lasting name, by exec, only after its first event. */
void actors_finish(struct exporter *exporter)
{
	for (guint i = 0; i < exporter->threads.all->len; i++) {
		struct actor *actor = exporter->threads.all->pdata[i];
		const struct thread *thread = &actor->base.thread;

		if (actor->is_scheduled && thread->pid > 0 && thread->tid > 0)
			actor_track(exporter, actor);
		if (!actor->track)
			continue;
		if (!actor->stated_pid || strcmp(actor->stated_name, thread->name) != 0)
			actor_state(exporter, actor);
		if (thread->pid > 0 && thread->pid == thread->tid && *thread->name)
			process_state(exporter, thread);
	}
}
