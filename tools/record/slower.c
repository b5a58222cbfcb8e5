// SPDX-License-Identifier: MIT
#include "tools/record/slower.h"

#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "daemon/base/clock.h"
#include "daemon/base/path.h"
#include "daemon/base/tree.h"
#include "tools/cli/control.h"
#include "tools/cli/text.h"
#include "tools/sieve/sieve.h"

#define PIPE_NAME ".pipe"
#define PIPE_BYTES (1 * MIB)

#define SIEVE_MEMORY_BYTES (32 * MIB)
#define FLIGHT_RING_BYTES (4 * MIB)
#define LEAST_FLIGHT_BYTES (512 * KIB) /* a few of the observer's packets */

/* By default the trace takes at most this, and at most one such part of the free space. */
#define MOST_KEEP_BYTES (1024 * MIB)
#define FREE_FRACTION 4

static struct {
	bool is_running;
	char *pipe_path;
	char *pipe_folder; /* if the output's file system has no pipes */
	int observer_fd;
	json_t *kept;
} slower;

int slower_kept_fd(void)
{
	static int fd = -1;

	if (fd < 0 && options.slower_than_ns)
		fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return fd;
}

static void kept_tell(void)
{
	eventfd_write(slower_kept_fd(), 1);
}

#define TIME_TEXT(ns) time_text((char[32]){ 0 }, ns)

static const char *time_text(char text[32], uint64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double value = (double)ns;
	size_t unit = 0;

	for (; value >= 999.5 && unit < ARRAY_SIZE(units) - 1; unit++)
		value /= 1000;
	snprintf(text, 32, value < 999.5 ? "%.3g %s" : "%.0f %s", value, units[unit]);
	return text;
}

static void stuck_tell(const char *name, uint64_t open_ns)
{
	AUTO_FREE char *shown = text_escape(name);

	say("a span %s has been open for %s. It is kept even if the recording ends first.", shown,
	    TIME_TEXT(open_ns));
	kept_tell();
}

static uint64_t keep_choose(const char *output)
{
	struct statvfs disk;

	if (options.keep_bytes)
		return options.keep_bytes;
	if (statvfs(output, &disk))
		return MOST_KEEP_BYTES;
	return MAX(MIN((uint64_t)disk.f_bavail * disk.f_frsize / FREE_FRACTION, MOST_KEEP_BYTES),
		   MIB);
}

/* The observer has two streams for each CPU, and each gets what a ring of the daemon has. */
static uint64_t memory_choose(void)
{
	uint64_t ring_bytes = options.ring_bytes ? options.ring_bytes : FLIGHT_RING_BYTES;
	uint64_t nr_cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);

	if (options.flight)
		return MAX(2 * ring_bytes * nr_cpus, LEAST_FLIGHT_BYTES);
	return MAX(SIEVE_MEMORY_BYTES, 2 * options.ring_bytes);
}

/* The pipe has a name, so that a killed daemon's successor can open it too. */
static int daemon_pipe_open(const char *output)
{
	AUTO_FREE char *folder = path_absolute(output);

	slower.pipe_path = format_text("%s/" PIPE_NAME, folder);
	if (mkfifo(slower.pipe_path, 0600)) {
		slower.pipe_folder = format_text(P_tmpdir "/weft-pipe-XXXXXX");
		if (!mkdtemp(slower.pipe_folder))
			return -1;
		free(slower.pipe_path);
		slower.pipe_path = format_text("%s/" PIPE_NAME, slower.pipe_folder);
		mkfifo(slower.pipe_path, 0600);
	}
	return open(slower.pipe_path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
}

static int observer_pipe_open(void)
{
	int fds[2];

	if (pipe2(fds, O_CLOEXEC))
		return -1;
	fcntl(fds[0], F_SETFL, O_NONBLOCK);
	slower.observer_fd = fds[1];
	return fds[0];
}

int slower_start(struct recording *recording, bool has_observer, json_t *create)
{
	struct sieve_config config = { .output = recording->output,
				       .fds = { -1, -1 },
				       .memory_bytes = memory_choose(),
				       .slower_than_ns = options.slower_than_ns,
				       .compress = options.compress,
				       .kept = kept_tell,
				       .stuck = stuck_tell };
	int err;

	if (!options.slower_than_ns && !(options.flight && has_observer))
		return 0;
	err = folders_make(AT_FDCWD, recording->output);
	if (err)
		return fail(&recording->error, "cannot make \"%s\": %s.\nChoose another with -o.",
			    recording->output, path_strerror(-err));
	if ((options.slower_than_ns &&
	     (config.fds[SIEVE_DAEMON] = daemon_pipe_open(recording->output)) < 0) ||
	    (has_observer && (config.fds[SIEVE_OBSERVER] = observer_pipe_open()) < 0))
		return fail(&recording->error, "cannot make a pipe: %s.", strerror(errno));
	for (int i = 0; i < NR_SIEVE_INLETS; i++)
		fcntl(config.fds[i], F_SETPIPE_SZ, (int)PIPE_BYTES);
	if (slower.pipe_path) {
		json_object_set_new(create, "pipe", wire_text(slower.pipe_path));
		json_object_del(create, "compress");
	}
	config.keep_bytes = keep_choose(recording->output);
	slower_kept_fd();
	clock_init();
	recording->has_sieve = true;
	slower.is_running = !sieve_start(&config, &recording->error);
	return slower.is_running ? 0 : -1;
}

int slower_observer_fd(void)
{
	return slower.observer_fd ? fcntl(slower.observer_fd, F_DUPFD_CLOEXEC, 1) : 0;
}

void slower_forget_daemon(void)
{
	if (slower.is_running && slower.pipe_path)
		sieve_forget_daemon();
}

static void member_add(json_t *object, const char *key, uint64_t count)
{
	count += json_count(object, key);
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

int slower_snapshot(json_t *snapshot, struct error *error)
{
	AUTO_FREE char *folder = wire_bytes(json_object_get(snapshot, "path"));
	struct sieve_snapshot added = {
		.folder = folder,
		.begin_ns = (int64_t)json_count(snapshot, "window_begin_ns"),
		.end_ns = (int64_t)json_count(snapshot, "window_end_ns"),
		.nr_earlier = json_count(snapshot, "earlier"),
	};
	int err = slower.is_running ? sieve_snapshot(&added) : 0;

	if (err)
		return fail(error, "the snapshot in \"%s\" lacks its stacks and calls: %s.", folder,
			    strerror(-err));
	json_object_set_new(snapshot, "window_begin_ns", json_integer(added.begin_ns));
	json_object_set_new(snapshot, "earlier", json_integer((json_int_t)added.nr_earlier));
	member_add(snapshot, "events", added.nr_events);
	member_add(snapshot, "lost", added.nr_lost);
	member_add(snapshot, "written_bytes", added.written_bytes);
	return 0;
}

void slower_halt(void)
{
	if (slower.is_running)
		sieve_halt();
}

void slower_finish(json_t *status)
{
	int write_errno = 0;

	if (slower.pipe_path)
		unlink(slower.pipe_path);
	if (slower.pipe_folder)
		rmdir(slower.pipe_folder);
	if (!slower.is_running)
		return;
	slower.is_running = false;
	slower.kept = sieve_stop(&write_errno);
	if (write_errno && json_is_null(json_object_get(status, "write_error")))
		json_object_set_new(status, "write_error", json_string(strerror(write_errno)));
}

static void kept_print(void)
{
	uint64_t nr_ended = 0, nr_open = 0, nr_cut = 0, kept_ns = 0;
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(slower.kept, "slowest"), i, item) {
		*(json_flag(item, "open") ? &nr_open : &nr_ended) += 1;
		nr_cut += !json_flag(item, "whole");
	}
	json_array_foreach(json_object_get(slower.kept, "stretches"), i, item)
		kept_ns += (uint64_t)(json_integer_value(json_array_get(item, 1)) -
				      json_integer_value(json_array_get(item, 0)));
	if (!kept_ns) {
		say("kept:    only the counts");
		return;
	}
	say("kept:    %s of %s, around %" PRIu64 " slow span%s", TIME_TEXT(kept_ns),
	    TIME_TEXT(json_count(slower.kept, "end_ns") - json_count(slower.kept, "begin_ns")),
	    nr_ended, nr_ended == 1 ? "" : "s");
	if (nr_open)
		say("         and around %" PRIu64 " that had not ended, and so was not timed",
		    nr_open);
	if (nr_cut)
		say("         %" PRIu64 " of them only in part. A larger --keep holds more.",
		    nr_cut);
}

void slower_print(void)
{
	uint64_t count = 0, nr_slow = 0, nr_unwound = 0;
	json_t *spans = json_object_get(slower.kept, "spans"), *row, *longest = NULL;
	AUTO_FREE char *shown = NULL;
	size_t i;

	if (!slower.kept)
		return;
	json_array_foreach(spans, i, row) {
		if (json_flag(row, "unsure"))
			continue;
		count += json_count(row, "count");
		nr_slow += json_count(row, "slow");
		nr_unwound += json_count(row, "unwound");
		if (json_count(row, "max_ns") >= json_count(longest, "max_ns"))
			longest = row;
	}
	shown = text_escape(count ? text_of(longest, "name") : "");
	if (count)
		say("spans:   %" PRIu64 " timed, %" PRIu64
		    " slower than %s; the longest took %s (%s)",
		    count, nr_slow, TIME_TEXT(options.slower_than_ns),
		    TIME_TEXT(json_count(longest, "max_ns")), shown);
	else if (json_array_size(spans))
		say("spans:   none could be timed");
	else
		say("spans:   none. --slower-than times the spans of --call, of SDT probes and of WEFT_SPAN.");
	if (nr_unwound)
		say("         %" PRIu64 " more were unwound, and have no time", nr_unwound);
	kept_print();
}
