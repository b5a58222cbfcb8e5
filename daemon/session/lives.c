// SPDX-License-Identifier: MIT
#include "daemon/session/lives.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/lives-format.h"
#include "daemon/base/survey.h"
#include "daemon/base/wake.h"
#include "daemon/base/worker.h"
#include "daemon/session/channel.h"
#include "daemon/session/dump.h"
#include "daemon/session/sightings.h"

/* Past this number, the two oldest pauses are joined into a longer one. */
#define MAX_PAUSES 1024

/* A process that is stuck delays a survey for seconds. It must not delay a snapshot or a stop. */
#define PATIENCE_NS (500 * NS_PER_MS)

static uint64_t time_at(const json_t *times, size_t index)
{
	return (uint64_t)json_integer_value(json_array_get(times, index));
}

static void oldest_remove(json_t *times, size_t first, size_t nr_kept)
{
	while (json_array_size(times) > nr_kept)
		json_array_remove(times, first);
}

void lives_set_paused(struct session *session, bool paused)
{
	json_t *times = session->lives.pause_times;

	if (!session->began_ns || json_array_size(times) % 2 == paused)
		return;
	json_array_append_new(times, json_integer((json_int_t)clock_now_ns()));
	oldest_remove(times, 1, (size_t)2 * MAX_PAUSES + paused);
}

void lives_note_narrowing(struct session *session)
{
	/* A new daemon repeats the commands that made the session. */
	if (session->phase == SESSION_RESUMING)
		return;
	lives_set_paused(session, true);
	lives_set_paused(session, !session->recording);
	session->persistence.threads_mark = 0;
}

void lives_note_widening(struct session *session)
{
	if (session->recording && session->phase != SESSION_RESUMING)
		session->lives.widened_ns = clock_now_ns();
	session->persistence.threads_mark = 0;
	/* This may be the first channel whose programs have to be followed. */
	wake_main_thread();
}

/* An end has none of the fields that a filter would name. */
static bool rule_is_selective(const struct rule *rule)
{
	return rule->filter || strstr(rule->patterns, "begin") ||
	       memmem(rule->patterns, rule->patterns_bytes, "end", sizeof("end"));
}

static bool is_selective(const struct session *session)
{
	const struct channel *channel;
	const struct rule *rule;

	cds_list_for_each_entry(channel, &session->channels, link) {
		cds_list_for_each_entry(rule, &channel->config->rules, link) {
			if (channel->config->domain == DOMAIN_USER && rule_is_selective(rule))
				return true;
		}
	}
	return false;
}

void lives_forget(struct session *session)
{
	struct session_lives *lives = &session->lives;

	oldest_remove(lives->pause_times, 0, json_array_size(lives->pause_times) % 2);
	free(lives->threads);
	lives->threads = NULL;
	lives->chunk_ns = lives->asked_ns;
}

struct listing {
	const struct session *session;
	FILE *out;
};

/* Only root may learn of other users' processes. */
static bool is_shown(const struct session *session, const struct life *life)
{
	const struct process_identity identity = {
		.ids.pid = life->pid, .credentials = { .uid = life->uid, .gid = life->gid }
	};
	uid_t owner = session->output.rights.uid;

	return session_tracks(session, &identity) &&
	       (!owner || (life->uid == owner && life->euid == owner));
}

static void life_print(const struct life *life, void *arg)
{
	const struct listing *listing = arg;
	const struct session_lives *lives = &listing->session->lives;
	uint64_t first_ns = MAX(life->first_ns, lives->since_ns);

	if (life->last_ns < MAX(lives->since_ns, lives->chunk_ns) ||
	    !is_shown(listing->session, life) || ftell(listing->out) >= LIVES_MAX_BYTES / 4)
		return;
	if (life->tid)
		fprintf(listing->out, LIVES_THREAD_LINE, life->tid, life->pid, life->pid_ns,
			first_ns, life->last_ns, life->name);
	else
		fprintf(listing->out, LIVES_EXEC_LINE, life->pid, life->pid_ns, first_ns,
			life->last_ns);
}

static void threads_print(struct listing *listing, const struct program *program, uint64_t seen_ns)
{
	struct life life = life_of(&program->identity);

	life.last_ns = seen_ns;
	for (size_t i = 0; i < program->nr_threads; i++) {
		const struct thread_facts *thread = &program->threads[i];

		life.tid = thread->own_tid;
		life.first_ns = (uint64_t)MAX(
			thread->started_ns - listing->session->lives.boot_offset_ns, 0);
		memcpy(life.name, thread->name, sizeof(life.name));
		life_print(&life, listing);
	}
}

static void threads_find(struct session *session)
{
	uint64_t began_ns = clock_now_ns();
	struct survey survey;
	size_t size_bytes;
	struct listing listing = { .session = session };

	programs_survey(&survey, SURVEY_THREADS);
	free(session->lives.threads);
	listing.out = must(open_memstream(&session->lives.threads, &size_bytes));
	for (const struct program *program = survey.programs; program; program = program->next)
		threads_print(&listing, program, began_ns);
	sightings_for_each(life_print, &listing);
	fclose(listing.out);
	survey_free(&survey);
}

static void surveys_run(void *arg)
{
	struct session *session = arg;
	struct session_lives *lives = &session->lives;

	while (lives->nr_answered != lives->nr_asked) {
		uint64_t nr_asked = lives->nr_asked;

		threads_find(session);
		lives->nr_answered = nr_asked;
		control_notify();
	}
	session_put(session);
}

void lives_survey(struct session *session)
{
	struct session_lives *lives = &session->lives;

	if (!session->recording || session->condition || session->relay)
		return;
	if (lives->nr_answered == lives->nr_asked) {
		if (worker_start(surveys_run, session))
			return;
		session_get(session);
	}
	lives->nr_asked++;
	lives->asked_ns = clock_now_ns();
}

static void survey_await(const struct session_lives *lives)
{
	uint64_t nr_asked = lives->nr_asked, end_ns = lives->asked_ns + PATIENCE_NS, now_ns;

	while (lives->nr_answered < nr_asked && (now_ns = clock_now_ns()) < end_ns)
		control_await(end_ns - now_ns);
}

char *lives_text(struct session *session, int64_t epoch_offset_ns, uint64_t until_ns)
{
	const struct session_lives *lives = &session->lives;
	size_t size_bytes, nr_times, i;
	char *text = NULL;
	struct machine machine;
	FILE *out = must(open_memstream(&text, &size_bytes));

	survey_await(lives);
	nr_times = json_array_size(lives->pause_times);
	machine_read(&machine);
	fprintf(out, LIVES_FIRST_LINE "clock %" PRId64 " %s %s\n", epoch_offset_ns, machine.boot_id,
		lives_text_clean(machine.hostname));
	for (i = 0; i + 1 < nr_times; i += 2)
		fprintf(out, "pause %" PRIu64 " %" PRIu64 "\n", time_at(lives->pause_times, i),
			time_at(lives->pause_times, i + 1));
	if (lives->widened_ns)
		fprintf(out, "widened %" PRIu64 "\n", lives->widened_ns);
	fputs(is_selective(session) ? "selective\n" : "", out);
	if (i < nr_times)
		until_ns = MIN(until_ns, time_at(lives->pause_times, i));
	fprintf(out, "until %" PRIu64 "\n%s", until_ns, lives->threads ? lives->threads : "");
	fclose(out);
	return must(text);
}

void lives_write(struct session *session, struct output *output, int64_t epoch_offset_ns,
		 uint64_t until_ns)
{
	AUTO_FREE char *text = lives_text(session, epoch_offset_ns, until_ns);
	ON_FILES_OF(&output->rights);

	if (output_replace(output, ".", LIVES_FILE, text, strlen(text)))
		output_remove(output, LIVES_FILE);
	/* A session's own folder is synced later, as a whole. */
	else if (output != &session->output && !tree_sync(output->fd, LIVES_FILE))
		folder_sync(output->fd, ".");
}

void lives_store(struct session *session)
{
	if (!session_has_folder(session))
		return;
	if (session->recording && !json_array_size(session->lives.pause_times))
		output_remove(&session->output, LIVES_FILE);
	else
		lives_write(session, &session->output, session->epoch_offset_ns, clock_now_ns());
}
