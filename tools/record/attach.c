// SPDX-License-Identifier: MIT
/* weft record -p: records processes that are running already. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "daemon/base/clock.h"
#include "tools/cli/control.h"
#include "tools/record/observing.h"
#include "tools/record/offspring.h"
#include "tools/record/place.h"
#include "tools/record/record.h"
#include "tools/record/watch.h"

/* How often the targets' new descendants are looked for, so that the recording waits for them. */
#define PERIOD_MS 100

enum {
	POLL_SIGNAL,
	POLL_ENDING,
	POLL_DAEMON,
	NR_FIXED_FDS
};

/*
 * A script's background job ignores SIGINT, and is still ended with it. Only SIGHUP stays ignored,
 * for nohup.
 */
static int signals_block(void)
{
	struct sigaction hang_up;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	if (!sigaction(SIGHUP, NULL, &hang_up) && hang_up.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	if (options.flight)
		sigaddset(&signals, SNAPSHOT_SIGNAL);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* Returns whether the signal asks to end the recording. */
static bool signal_take(struct recording *recording, int signal_fd)
{
	struct signalfd_siginfo info;

	if (read(signal_fd, &info, sizeof(info)) != sizeof(info))
		return false;
	if (info.ssi_signo == SNAPSHOT_SIGNAL)
		json_decref(flight_snapshot(recording, "snapshot"));
	return info.ssi_signo != SNAPSHOT_SIGNAL;
}

/* Returns false when the recording is to end. */
static bool round_run(struct recording *recording, int signal_fd, int ending_fd)
{
	AUTO_FREE struct pollfd *fds = must(calloc(NR_FIXED_FDS + targets.count, sizeof(*fds)));
	nfds_t count = NR_FIXED_FDS;
	static uint64_t updated_ns;
	uint64_t now_ns;

	fds[POLL_SIGNAL] = (struct pollfd){ signal_fd, POLLIN, 0 };
	fds[POLL_ENDING] = (struct pollfd){ ending_fd, POLLIN, 0 };
	fds[POLL_DAEMON] = (struct pollfd){ fileno(recording->client.connection), POLLIN, 0 };
	for (size_t i = 0; i < targets.count; i++) {
		if (targets.items[i].pidfd >= 0)
			fds[count++] = (struct pollfd){ targets.items[i].pidfd, POLLIN, 0 };
	}
	/* A look takes longer with each process. */
	poll(fds, count, PERIOD_MS + (int)targets.count);
	if ((fds[POLL_SIGNAL].revents && signal_take(recording, signal_fd)) ||
	    fds[POLL_ENDING].revents || fds[POLL_DAEMON].revents)
		return false;
	now_ns = clock_now_ns();
	targets_update();
	tracking_follow(recording, updated_ns);
	updated_ns = now_ns;
	return targets.count || offspring_remains();
}

static void programs_note(struct recording *recording)
{
	for (size_t i = 0; i < targets.count && !recording->has_programs; i++)
		recording->has_programs = target_uses_weft(&targets.items[i]);
}

/* "weft why" would wait for ever. */
static int spans_check(struct recording *recording)
{
	if (!options.explains || !options.slower_than_ns || options.duration_ns ||
	    recording->has_programs || options.nr_calls || options.nr_sdts)
		return 0;
	return fail(
		&recording->error,
		"%s has no spans to time, since it does not use libweft.\nName a function with --call, or leave out --slower-than.",
		targets.text);
}

/* A process that was made while the session started is found by the second look. */
static int attach(struct recording *recording)
{
	AUTO_FREE pid_t *pids = NULL;
	uint64_t since_ns;

	programs_note(recording);
	if (spans_check(recording) || output_choose(recording) || observing_check(recording) ||
	    targets_spare(recording->daemon_pid, &recording->error) || recording_open(recording, 0))
		return -1;
	clock_init();
	since_ns = clock_now_ns();
	targets_update();
	if (tracking_add(recording))
		return -1;
	offspring_mark();
	pids = targets_pids();
	if (observing_start(recording, pids, targets.count, NULL))
		return -1;
	if (!recording->streaming)
		watch_attach(pids, targets.count, recording->daemon_pid, since_ns);
	return 0;
}

int attached_record(struct recording *recording)
{
	AUTO_CLOSE int signal_fd = -1;
	int ending_fd;

	signal(SIGCHLD, SIG_DFL);
	/* Until here a signal ends this process at once, even if the daemon does not answer. */
	if (targets_open(&recording->error) || daemon_join(recording))
		return recording_give_up(recording, EXIT_WEFT_FAILED);
	signal_fd = signals_block();
	if (attach(recording))
		return recording_give_up(recording, EXIT_WEFT_FAILED);
	ending_fd = ending_open();
	say("recording %s%s.%s", targets.text,
	    ending_fd >= 0 && !options.duration_ns ? " until a span is slow" : "",
	    options.duration_ns ? "" :
	    options.explains	? " Ctrl-C stops, and reports." :
				  " Ctrl-C stops.");
	while (round_run(recording, signal_fd, ending_fd))
		;
	observing_halt();
	programs_note(recording);
	return (options.flight ? flight_finish : recording_finish)(recording, targets.text) ?
		       EXIT_SUCCESS :
		       EXIT_WEFT_FAILED;
}
