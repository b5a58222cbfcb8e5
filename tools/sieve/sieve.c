// SPDX-License-Identifier: MIT
#include "tools/sieve/sieve.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "daemon/base/clock.h"
#include "daemon/ctf/pipe.h"
#include "daemon/ctf/stream.h"
#include "tools/sieve/choice.h"
#include "tools/sieve/inlet.h"
#include "tools/sieve/lasting.h"
#include "tools/sieve/losses.h"
#include "tools/sieve/pieces.h"
#include "tools/sieve/sleepers.h"
#include "tools/sieve/snapshot.h"
#include "tools/sieve/store.h"
#include "tools/sieve/timing.h"

/* The observer passes more often than this, and each round has a cost of its own. */
#define ROUND_NS (20 * NS_PER_MS)

/* If only the counts have changed, they are stored this often. */
#define COUNTS_PERIOD_NS (2 * NS_PER_S)

/* A daemon with no rings promises nothing. A new ring's first packet is taken to come this soon. */
#define SILENT_LAG_NS (500 * NS_PER_MS)

/* Packets that cannot be timed yet may take more than the memory, by these factors. */
#define HOLD_FACTOR 2
#define EXCESS_FACTOR 4

#define SNAPSHOT_WAIT_S 10

static struct sieve_config config;
static struct inlet inlets[NR_SIEVE_INLETS];
static uint64_t began_ns, stored_ns;
static pthread_t thread;
static int stop_fd = -1;
static bool is_halted; /* atomic */

/* The sieve's thread holds this except while it polls. It guards all of this folder. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t advanced = PTHREAD_COND_INITIALIZER;

static json_t *kept_describe(bool is_finished)
{
	int64_t offset_ns = backlog.traces ? metadata_offset_ns(backlog.traces->metadata) :
					     clock_epoch_offset_ns();
	struct machine machine;

	machine_read(&machine);
	return json_pack("{si so ss sI sb sI sI sI so? so so so}", "weft_kept", KEPT_FORMAT, "host",
			 wire_text(machine.hostname), "boot_id", machine.boot_id, "slower_than_ns",
			 (json_int_t)config.slower_than_ns, "finished", is_finished,
			 "clock_offset_ns", (json_int_t)offset_ns, "begin_ns", (json_int_t)began_ns,
			 "end_ns", (json_int_t)backlog.passed_ns - 1, "maps_until_ns",
			 lasting_until_ns ? json_integer((json_int_t)lasting_until_ns) : NULL,
			 "stretches", pieces_describe(), "slowest", choice_describe(), "spans",
			 tallies_describe());
}

/* Readers must never be told of a piece that is not whole, so the files go only afterwards. */
static void kept_store(bool is_finished)
{
	json_t *kept = kept_describe(is_finished);
	AUTO_FREE char *text = must(json_dumps(kept, JSON_COMPACT));
	struct draft draft = { .path = KEPT_FILE };

	json_decref(kept);
	losses_store();
	draft_write(&draft, text, strlen(text));
	draft_write(&draft, "\n", 1);
	if (draft_finish(&draft))
		pieces_sweep();
	stored_ns = backlog.passed_ns;
}

static void kept_update(void)
{
	kept_store(false);
}

static uint64_t passed_find(void)
{
	uint64_t least_ns = UINT64_MAX, now_ns = clock_now_ns();

	for (const struct inlet *inlet = inlets; inlet < inlets + NR_SIEVE_INLETS; inlet++) {
		if (inlet->fd >= 0)
			least_ns = MIN(least_ns, inlet->passed_ns == STREAM_SILENT ?
							 now_ns - MIN(now_ns, SILENT_LAG_NS) :
							 inlet->passed_ns);
	}
	return least_ns;
}

static void round_run(bool is_last)
{
	timing_advance();
	if (is_last)
		timing_finish();
	if (choice_advance(is_last) || is_last || backlog.passed_ns - stored_ns > COUNTS_PERIOD_NS)
		kept_store(is_last);
	if (choice_has_kept())
		config.kept();
}

/*
 * While memory is short, a writer that is ahead waits for the other, as it would for a disk. Nobody
 * waits for an observer that has yet to start.
 */
static bool is_held_back(const struct inlet *inlet)
{
	return backlog.size_bytes > HOLD_FACTOR * config.memory_bytes &&
	       inlet->passed_ns != STREAM_SILENT &&
	       inlet->passed_ns >= backlog.passed_ns + ROUND_NS && passed_find() &&
	       !READ_ONCE(is_halted);
}

/*
 * One of the daemon's threads may stall while another sends. The spans of the oldest packets are
 * then counted, but that time is not stored, since some of its events have not come.
 */
static void excess_drop(void)
{
	while (backlog.size_bytes > EXCESS_FACTOR * config.memory_bytes) {
		struct held_stream *stream = backlog_oldest();

		backlog.passed_ns = MAX(backlog.passed_ns, stream->oldest->header.end_ns + 1);
		timing_advance();
		sleepers_note(stream);
		backlog_drop(stream);
	}
}

static void *thread_run(void *arg)
{
	struct pollfd fds[NR_SIEVE_INLETS + 1] = { [NR_SIEVE_INLETS] = { stop_fd, POLLIN, 0 } };

	pthread_mutex_lock(&lock);
	while (!fds[NR_SIEVE_INLETS].revents) {
		for (int i = 0; i < NR_SIEVE_INLETS; i++)
			fds[i] = (struct pollfd){ is_held_back(&inlets[i]) ? -1 : inlets[i].fd,
						  POLLIN, 0 };
		pthread_mutex_unlock(&lock);
		poll(fds, ARRAY_SIZE(fds), SILENT_LAG_NS / NS_PER_MS);
		pthread_mutex_lock(&lock);
		for (int i = 0; i < NR_SIEVE_INLETS; i++) {
			if (fds[i].revents)
				inlet_read(&inlets[i], &config);
		}
		if (!config.slower_than_ns) {
			snapshot_trim(config.memory_bytes);
			pthread_cond_broadcast(&advanced);
		} else if (passed_find() >= backlog.passed_ns + ROUND_NS) {
			backlog.passed_ns = passed_find();
			round_run(false);
		} else {
			excess_drop();
		}
	}
	pthread_mutex_unlock(&lock);
	return NULL;
}

int sieve_start(const struct sieve_config *given, struct error *error)
{
	sigset_t all, before;
	int err;

	config = *given;
	choice_init(&config, kept_update);
	began_ns = backlog.from_ns = clock_now_ns();
	backlog.passed_ns = began_ns + 1;
	for (int i = 0; i < NR_SIEVE_INLETS; i++)
		inlets[i] = (struct inlet){ .fd = config.fds[i],
					    .passed_ns = i == SIEVE_DAEMON ? STREAM_SILENT : 0 };
	store_folder_fd = open(config.output, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store_folder_fd < 0)
		return fail(error, "cannot open \"%s\": %s.", config.output, strerror(errno));
	if (config.slower_than_ns)
		kept_store(false);
	if (store_errno)
		return fail(error, "cannot write in \"%s\": %s.", config.output,
			    strerror(store_errno));
	stop_fd = eventfd(0, EFD_CLOEXEC);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = stop_fd < 0 ? errno : pthread_create(&thread, NULL, thread_run, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return err ? fail(error, "cannot make a thread: %s.", strerror(err)) : 0;
}

void sieve_forget_daemon(void)
{
	pthread_mutex_lock(&lock);
	while (inlet_read(&inlets[SIEVE_DAEMON], &config))
		continue;
	inlet_reset(&inlets[SIEVE_DAEMON]);
	pthread_mutex_unlock(&lock);
}

int sieve_snapshot(struct sieve_snapshot *snapshot)
{
	struct timespec deadline = { .tv_sec = time(NULL) + SNAPSHOT_WAIT_S };
	uint64_t now_ns = clock_now_ns();
	int err = 0;

	pthread_mutex_lock(&lock);
	while (!err && inlets[SIEVE_OBSERVER].passed_ns <= now_ns)
		err = -pthread_cond_timedwait(&advanced, &lock, &deadline);
	if (!err)
		err = snapshot_add(snapshot, config.compress);
	pthread_mutex_unlock(&lock);
	return err;
}

void sieve_halt(void)
{
	WRITE_ONCE(is_halted, true);
}

json_t *sieve_stop(int *write_errno)
{
	int err;

	eventfd_write(stop_fd, 1);
	pthread_join(thread, NULL);
	if (!config.slower_than_ns)
		return NULL;
	for (int i = 0; i < NR_SIEVE_INLETS; i++) {
		while (inlet_read(&inlets[i], &config))
			continue;
	}
	backlog.passed_ns = MAX(backlog.passed_ns, clock_now_ns());
	round_run(true);
	if (config.compress)
		pieces_compress();
	err = tree_sync(store_folder_fd, ".");
	*write_errno = store_errno ? store_errno : backlog.has_unread ? EBADMSG : -err;
	return kept_describe(true);
}
