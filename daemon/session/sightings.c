// SPDX-License-Identifier: MIT
#include "daemon/session/sightings.h"

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include "daemon/arena/arenas.h"
#include "daemon/base/survey.h"
#include "daemon/base/wake.h"
#include "daemon/session/channel.h"

#define PERIOD_NS (100 * NS_PER_MS)

/*
 * A life tells how long a thread outlived its last event. While no program fires any, a round is
 * therefore due only after this part of the time since the last one. The watcher still looks for
 * new events, which costs next to nothing.
 */
#define QUIET_PARTS 16
#define MAX_QUIET_ROUND_NS (60 * NS_PER_S)
#define MAX_QUIET_SLEEP_NS NS_PER_S

/* The rounds take at most one part in this many of a CPU, beyond what they have saved up. */
#define CPU_PARTS 50
#define MAX_SAVED_NS (10 * NS_PER_S)

/* A program opens its arena a moment before it counts itself, so the rounds go on for a while. */
#define LINGER_NS (500 * NS_PER_MS)

/* A process that is older than this seldom becomes a traced program, so it may have to wait. */
#define YOUTH_NS (2 * NS_PER_S)

/* Any process whose memory has changed may have loaded libweft. These limit the checks of one. */
#define RECHECK_NS (30 * NS_PER_S)
#define MAX_SAVED_RECHECKS_NS (8 * RECHECK_NS)

/* A survey takes this many processes, so that a look at all of them needs no more memory. */
#define BATCH_SUBJECTS 24

/* If two images have one hash, some process's mappings are read once in vain. */
#define NR_IMAGE_HASHES 251

/* What is known of a process, traced or not. */
struct subject {
	pid_t pid;
	uid_t owner; /* of its folder in /proc, when it was identified */
	bool is_traced;
	uint64_t nr_programs; /* the arenas' count when it was last checked */
	uint64_t listed_ns; /* when it first was in /proc, or 0 if it was there from the start */
	uint64_t seen_ns;
	uint64_t earliest_ns; /* when it was last seen to run an earlier traced program */
	uint64_t rechecked_ns; /* the time by which its rechecks are within their limit */
	int64_t started_ns;
	uint64_t image, memory_bytes; /* when its mappings were last read */
	struct life life; /* has what its threads share */
	struct thread_facts *threads;
	size_t nr_threads;
};

struct sighting {
	struct program program; /* has the threads */
	struct subject subject;
	bool is_unsettled; /* an exec may have been under way, so the next round must look again */
	struct life exec; /* has a pid if the process has been found with a new, untraced image */
};

struct file_id {
	dev_t device;
	uint64_t inode;
};

/* A survey's thread may outlive the round, so it gets a copy of this. */
struct round_plan {
	uint64_t nr_programs;
	bool images[NR_IMAGE_HASHES]; /* by hash, the images and the pids of traced programs */
	int64_t boot_offset_ns;
	struct subject due[BATCH_SUBJECTS];
	size_t nr_arenas;
	struct file_id arenas[];
};

/* The watcher alone changes the lists, and the subjects only with the control lock. */
static struct {
	bool is_running;
	int bell_fd; /* an inotify that tells when an arena is opened, or -1 */
	uint64_t arenas_sum; /* changes when the arenas do */
	uint64_t nr_programs;
	uint64_t paid_ns; /* the time by which the rounds so far are within their share */
	bool may_have_orphans; /* a program has ended since the last survey began */
	struct subject *subjects; /* in the order of their pids */
	size_t nr_subjects;
	struct round_plan *plan;
} watch = { .bell_fd = -1 };

/* Returns -1 if the mappings cannot be read. */
static int maps_arena(const struct round_plan *plan, pid_t pid)
{
	struct process process;
	int found;

	process_read(pid, &process);
	found = process.nr_mappings ? 0 : -1;
	for (size_t i = 0; i < process.nr_mappings; i++) {
		const struct mapping *mapping = &process.mappings[i];

		for (size_t j = 0; mapping->offset == WEFT_STATE_OFFSET && j < plan->nr_arenas; j++)
			found |= mapping->device == plan->arenas[j].device &&
				 mapping->inode == plan->arenas[j].inode;
	}
	process_free(&process);
	return found;
}

/* Charges @cost_ns to an account that is paid up at @paid_ns, and returns the new such time. */
static uint64_t account_charge(uint64_t paid_ns, uint64_t cost_ns, uint64_t most_saved_ns)
{
	uint64_t now_ns = clock_now_ns();

	return MAX(paid_ns, now_ns - MIN(now_ns, most_saved_ns)) + cost_ns;
}

/* The process mapped no arena at @seen_ns, unless its end has cut the list of mappings short. */
static void exec_note(const struct round_plan *plan, struct sighting *sighting, uint64_t seen_ns)
{
	const struct subject *subject = &sighting->subject;
	struct thread_facts facts;

	if (!process_identify(subject->pid, &sighting->program.identity) ||
	    !thread_read(subject->pid, subject->pid, &facts) || facts.image != subject->image)
		return;
	sighting->exec = life_of(&sighting->program.identity);
	sighting->exec.first_ns = (uint64_t)MAX(facts.started_ns - plan->boot_offset_ns, 0);
	sighting->exec.last_ns = seen_ns;
}

/* To read the mappings takes a lock of the process, so that needs a reason. */
static void subject_check(const struct round_plan *plan, struct sighting *sighting,
			  const struct thread_facts *facts)
{
	struct subject *subject = &sighting->subject;
	uint64_t now_ns = clock_now_ns();
	bool may_have_execed = false;
	struct thread_facts after;
	int found;

	if (facts->image != subject->image) {
		/* A traced program may have come and gone between two looks. */
		may_have_execed = subject->image || facts->started_ns - plan->boot_offset_ns >
							    (int64_t)(now_ns - YOUTH_NS);
		if (!subject->is_traced && subject->nr_programs == plan->nr_programs &&
		    !plan->images[facts->image % NR_IMAGE_HASHES] &&
		    !plan->images[(uint32_t)facts->parent % NR_IMAGE_HASHES])
			return;
	} else if (subject->is_traced || facts->memory_bytes == subject->memory_bytes ||
		   subject->rechecked_ns > now_ns) {
		return;
	} else {
		subject->rechecked_ns =
			account_charge(subject->rechecked_ns, RECHECK_NS, MAX_SAVED_RECHECKS_NS);
	}
	subject->image = facts->image;
	subject->memory_bytes = facts->memory_bytes;
	subject->seen_ns = 0;
	found = maps_arena(plan, subject->pid);
	subject->is_traced = found > 0;
	if (!found && may_have_execed)
		exec_note(plan, sighting, now_ns);
	sighting->is_unsettled = found <= 0 && thread_read(subject->pid, subject->pid, &after) &&
				 after.image != subject->image;
}

static void threads_look(const struct round_plan *plan, struct sighting *sighting, uid_t owner)
{
	struct subject *subject = &sighting->subject;
	int64_t known_ns = (int64_t)subject->seen_ns + plan->boot_offset_ns - (int64_t)PERIOD_NS;
	struct program *program = &sighting->program;
	struct process_identity *identity = &program->identity;
	size_t count;

	if (!subject->seen_ns || owner != subject->owner) {
		if (!process_identify(subject->pid, identity))
			return;
		subject->owner = owner;
		subject->life = life_of(identity);
	}
	subject->seen_ns = clock_now_ns();
	program->threads = threads_read(subject->pid, &count);
	for (size_t i = 0; i < count; i++) {
		struct thread_facts *thread = &program->threads[i];

		/* The thread is ending, or there has been an exec. */
		if (thread->image != subject->image)
			continue;
		if (thread->started_ns >= known_ns && process_identify(thread->tid, identity))
			thread->own_tid = identity->ids.tid;
		thread->first_ns = thread->started_ns - plan->boot_offset_ns;
		program->threads[program->nr_threads++] = *thread;
	}
}

/* This runs on the survey's thread. */
static struct program *subject_look(size_t index, uid_t owner, const void *context)
{
	const struct round_plan *plan = context;
	struct sighting *sighting = NEW(struct sighting);
	struct subject *subject = &sighting->subject;
	struct thread_facts facts;

	*subject = plan->due[index];
	if (!thread_read(subject->pid, subject->pid, &facts))
		return &sighting->program;
	if (facts.started_ns != subject->started_ns) {
		subject->started_ns = facts.started_ns;
		subject->is_traced = false;
		subject->image = 0;
	}
	/* A main thread that has ended before the others has no image. */
	if (facts.image)
		subject_check(plan, sighting, &facts);
	else
		sighting->is_unsettled = clock_now_ns() < subject->listed_ns + PERIOD_NS;
	if (subject->is_traced)
		threads_look(plan, sighting, owner);
	subject->is_traced &= facts.image || sighting->program.nr_threads;
	return &sighting->program;
}

static void life_visit(const struct subject *subject, const struct thread_facts *thread,
		       life_visit_fn *visit, void *arg)
{
	struct life life = subject->life;

	life.tid = thread->own_tid;
	life.first_ns = (uint64_t)MAX(thread->first_ns, (int64_t)subject->earliest_ns);
	life.last_ns = subject->seen_ns;
	memcpy(life.name, thread->name, sizeof(life.name));
	if (life.tid && life.first_ns <= life.last_ns)
		visit(&life, arg);
}

static void life_keep(const struct life *life, void *unused)
{
	if (life->last_ns - life->first_ns >= PERIOD_NS / 2)
		past_lives_add(life);
}

/* Ends the lives of the threads that are not among @threads, and gives the rest their ids. */
static void threads_succeed(struct subject *subject, struct thread_facts *threads, size_t count)
{
	size_t next = 0;

	for (size_t i = 0; i < subject->nr_threads; i++) {
		const struct thread_facts *old = &subject->threads[i];
		size_t at = next;

		/* The kernel lists threads from the oldest to the newest. */
		while (at < count && threads[at].tid != old->tid &&
		       threads[at].started_ns <= old->started_ns)
			at++;
		if (at < count && threads[at].tid == old->tid &&
		    threads[at].started_ns == old->started_ns && threads[at].image == old->image) {
			threads[at].own_tid = old->own_tid ? old->own_tid : threads[at].own_tid;
			/* A suspend moves the one clock against the other. */
			threads[at].first_ns = old->first_ns;
			next = at + 1;
		} else {
			life_visit(subject, old, life_keep, NULL);
		}
	}
	free(subject->threads);
}

static uint64_t arenas_sum(void)
{
	const struct arena *arena;
	uint64_t sum = 1;

	cds_list_for_each_entry(arena, &arenas, link)
		sum = 31 * sum + arena->serial + 1;
	return sum;
}

static void sighting_take(struct subject *subject, struct sighting *sighting)
{
	struct program *program = &sighting->program;
	struct subject *news = &sighting->subject;

	threads_succeed(subject, program->threads, program->nr_threads);
	/* Or a span that an exec has left would seem to last through the next program. */
	if (subject->is_traced && (!news->is_traced || news->image != subject->image)) {
		news->earliest_ns = subject->seen_ns;
		watch.may_have_orphans = true;
		if (news->is_traced && news->started_ns == subject->started_ns) {
			sighting->exec = subject->life;
			sighting->exec.first_ns =
				(uint64_t)MAX(subject->started_ns - watch.plan->boot_offset_ns, 0);
			sighting->exec.last_ns = subject->seen_ns;
		}
	}
	/* The process may map an arena that came during the survey. */
	if (sighting->exec.pid && arenas_sum() == watch.arenas_sum)
		past_lives_add(&sighting->exec);
	news->threads = program->threads;
	news->nr_threads = program->nr_threads;
	program->threads = NULL;
	*subject = *news;
}

/* It waits. /proc lists processes in the order of their pids. */
static pid_t *pids_list(size_t *count)
{
	MAY_WAIT;
	DIR *folder = opendir("/proc");
	const struct dirent *entry;
	pid_t *pids = NULL, self = getpid();

	while (folder && (entry = readdir(folder))) {
		if (*count % 256 == 0)
			pids = must(reallocarray(pids, *count + 256, sizeof(*pids)));
		pids[*count] = (pid_t)strtol(entry->d_name, NULL, 10);
		*count += pids[*count] && pids[*count] != self;
	}
	if (folder)
		closedir(folder);
	return pids;
}

/* Makes the subjects those of @pids. A new one was not there when the count was @nr_programs. */
static void subjects_renew(const pid_t *pids, size_t count, uint64_t nr_programs)
{
	struct subject *subjects =
		count ? must(calloc(roundup(count, 64), sizeof(*subjects))) : NULL;
	struct subject *old = watch.subjects;
	size_t nr_old = old ? watch.nr_subjects : 0;
	uint64_t listed_ns = old ? clock_now_ns() : 0;

	for (size_t i = 0, next = 0; i < count || next < nr_old;) {
		if (i < count && (next >= nr_old || pids[i] < old[next].pid)) {
			subjects[i].pid = pids[i];
			subjects[i].nr_programs = nr_programs;
			subjects[i++].listed_ns = listed_ns;
		} else if (i < count && pids[i] == old[next].pid) {
			subjects[i++] = old[next++];
		} else {
			watch.may_have_orphans |= old[next].is_traced;
			threads_succeed(&old[next++], NULL, 0);
		}
	}
	free(old);
	watch.subjects = subjects;
	watch.nr_subjects = count;
}

static bool subject_is_due(const struct subject *subject, uint64_t now_ns)
{
	if (subject->is_traced || (subject->listed_ns && !subject->started_ns))
		return true;
	return subject->nr_programs != watch.nr_programs &&
	       (now_ns < subject->listed_ns + YOUTH_NS ||
		watch.paid_ns + MAX_SAVED_NS / 2 < now_ns);
}

static size_t plan_size_bytes(size_t nr_arenas)
{
	return sizeof(struct round_plan) + nr_arenas * sizeof(struct file_id);
}

/* It waits. Looks at a batch from @next on, and returns the subject after it. */
static struct subject *batch_survey(struct round_plan *plan, struct subject *next)
{
	struct subject *subject = next;
	pid_t pids[BATCH_SUBJECTS + 1];
	uint64_t now_ns = clock_now_ns();
	struct survey survey;
	size_t count = 0;

	for (; next < watch.subjects + watch.nr_subjects && count < BATCH_SUBJECTS; next++) {
		if (!subject_is_due(next, now_ns))
			continue;
		pids[count] = next->pid;
		plan->due[count++] = *next;
		next->nr_programs = watch.nr_programs;
	}
	pids[count] = 0;
	survey_each(&survey, pids, subject_look, plan, plan_size_bytes(plan->nr_arenas));
	for (struct program *program = survey.programs; program; program = program->next) {
		struct sighting *sighting = caa_container_of(program, struct sighting, program);

		while (subject->pid != sighting->subject.pid)
			subject++;
		sighting->subject.nr_programs = watch.nr_programs - sighting->is_unsettled;
		sighting_take(subject, sighting);
	}
	survey_free(&survey);
	watch.paid_ns = account_charge(watch.paid_ns, survey.cpu_ns * CPU_PARTS, MAX_SAVED_NS);
	return next;
}

/* It waits. */
static void subjects_survey(void)
{
	struct round_plan *plan = watch.plan;
	struct subject *next, *end = watch.subjects + watch.nr_subjects;

	plan->nr_programs = watch.nr_programs;
	plan->boot_offset_ns = clock_boot_offset_ns();
	memset(plan->images, watch.may_have_orphans, sizeof(plan->images));
	watch.may_have_orphans = false;
	for (next = watch.subjects; next < end; next++) {
		plan->images[next->image % NR_IMAGE_HASHES] |= next->is_traced;
		plan->images[(uint32_t)next->pid % NR_IMAGE_HASHES] |= next->is_traced;
	}
	for (next = watch.subjects; next < end;)
		next = batch_survey(plan, next);
}

/* It waits. Learns how the arenas look among a program's mappings, and hangs the bell on each. */
static void arenas_learn(void)
{
	uint64_t sum = arenas_sum();
	const struct arena *arena;
	struct process self;
	size_t count = 0;

	if (sum == watch.arenas_sum)
		return;
	watch.arenas_sum = sum;
	{
		MAY_WAIT;
		process_read(0, &self);
	}
	if (watch.bell_fd < 0)
		watch.bell_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	/* A process that seemed untraced may map a new arena. */
	for (size_t i = 0; i < watch.nr_subjects; i++)
		watch.subjects[i].memory_bytes = 0;
	watch.plan = must(realloc(watch.plan, plan_size_bytes(0)));
	cds_list_for_each_entry(arena, &arenas, link) {
		const struct mapping *mapping = process_mapping_at(&self, arena->base);
		AUTO_FREE char *path = format_text("/proc/self/fd/%d", arena->fd);

		inotify_add_watch(watch.bell_fd, path, IN_OPEN);
		if (!mapping)
			continue;
		watch.plan = must(realloc(watch.plan, plan_size_bytes(count + 1)));
		watch.plan->arenas[count++] = (struct file_id){ mapping->device, mapping->inode };
	}
	watch.plan->nr_arenas = count;
	process_free(&self);
}

static bool has_work(void)
{
	for (size_t i = 0; i < watch.nr_subjects; i++) {
		if (watch.subjects[i].is_traced ||
		    watch.subjects[i].nr_programs != watch.nr_programs)
			return true;
	}
	return watch.may_have_orphans || served_count_programs() != watch.nr_programs;
}

/* It waits. */
static void round_run(void)
{
	uint64_t earlier = watch.nr_programs, sum = arenas_sum();
	AUTO_FREE pid_t *pids = NULL;
	size_t count = 0;

	/* A program of an arena that has only just come would be taken for an untraced one. */
	if (sum != watch.arenas_sum || !has_work())
		return;
	watch.nr_programs = served_count_programs();
	pids = pids_list(&count);
	subjects_renew(pids, count, earlier);
	subjects_survey();
}

/* "weft record" follows its command itself. */
static bool is_wanted(void)
{
	const struct session *session;
	const struct channel *channel;

	cds_list_for_each_entry(session, &sessions, link) {
		cds_list_for_each_entry(channel, &session->channels, link) {
			if (session->recording && !session->condition && !session->relay &&
			    channel->config->domain == DOMAIN_USER)
				return !arenas_are_transient();
		}
	}
	return false;
}

static void heads_add(struct buffer *buffer, void *sum)
{
	for (unsigned int i = 0; buffer->arena && buffer->threads && i < buffer->nr_rings; i++)
		*(uint64_t *)sum += READ_ONCE(buffer->rings[i].control->head_pos);
}

/* Returns a number that changes when a program starts or fires an event. */
static uint64_t activity_mark(void)
{
	uint64_t sum = arenas_sum() + served_count_programs();
	struct session *session;

	cds_list_for_each_entry(session, &sessions, link)
		session_for_each_buffer(session, heads_add, &sum);
	return sum;
}

/* It waits until @due_ns. With a longer @patience_ns it waits for that, or for the bell. */
static void watcher_sleep(uint64_t due_ns, uint64_t patience_ns)
{
	MAY_WAIT;
	uint64_t now_ns = clock_now_ns();

	if (patience_ns > PERIOD_NS && due_ns <= now_ns + PERIOD_NS) {
		/* The longest sleep ends on a whole second, as those of the drain threads do. */
		if (patience_ns == MAX_QUIET_SLEEP_NS)
			patience_ns -= weft_now_ns() % patience_ns;
		poll(&(struct pollfd){ watch.bell_fd, POLLIN, 0 }, 1,
		     (int)(patience_ns / NS_PER_MS) + 1);
		return;
	}
	for (; now_ns < due_ns; now_ns = clock_now_ns())
		usleep((useconds_t)(MIN(due_ns - now_ns, NS_PER_S / 2) / NS_PER_US));
}

static void *watcher_run(void *unused)
{
	uint64_t rung_ns = clock_now_ns(), active_ns = rung_ns, round_ns = 0, used_ns = 0, mark = 0;
	char events[sizeof(struct inotify_event) + NAME_MAX + 1];

	pthread_setname_np(pthread_self(), "weftd-lives");
	control_lock();
	while (is_wanted() && (has_work() || clock_now_ns() < rung_ns + LINGER_NS)) {
		uint64_t now_ns = clock_now_ns(), old_mark = mark, pause_ns, cost_ns;

		arenas_learn();
		if (read(watch.bell_fd, events, sizeof(events)) > 0)
			active_ns = rung_ns = now_ns;
		mark = activity_mark();
		if (mark != old_mark)
			active_ns = now_ns;
		pause_ns = MIN((now_ns - active_ns) / QUIET_PARTS, MAX_QUIET_ROUND_NS);
		if (pause_ns <= MAX_QUIET_SLEEP_NS || now_ns - round_ns >= pause_ns) {
			round_ns = now_ns;
			round_run();
		}
		cost_ns = clock_thread_cpu_ns() - used_ns;
		used_ns += cost_ns;
		watch.paid_ns = account_charge(watch.paid_ns, cost_ns * CPU_PARTS, MAX_SAVED_NS);
		watcher_sleep(MAX(now_ns + PERIOD_NS, watch.paid_ns),
			      MIN(pause_ns, MAX_QUIET_SLEEP_NS));
	}
	watch.is_running = false;
	wake_main_thread();
	control_unlock();
	return NULL;
}

int sightings_tend(bool has_rung)
{
	pthread_t thread;

	if (watch.is_running)
		return -1;
	if (!is_wanted()) {
		subjects_renew(NULL, 0, 0);
		watch.nr_programs = 0;
		watch.may_have_orphans = false;
		if (cds_list_empty(&sessions))
			past_lives_forget();
		return -1;
	}
	if (!has_rung && arenas_sum() == watch.arenas_sum && !has_work())
		return watch.bell_fd;
	watch.is_running = !pthread_create(&thread, NULL, watcher_run, NULL);
	if (watch.is_running)
		pthread_detach(thread);
	return -1;
}

void sightings_for_each(life_visit_fn *visit, void *arg)
{
	past_lives_for_each(visit, arg);
	for (size_t i = 0; i < watch.nr_subjects; i++) {
		const struct subject *subject = &watch.subjects[i];

		for (size_t j = 0; j < subject->nr_threads; j++)
			life_visit(subject, &subject->threads[j], visit, arg);
	}
}
