// SPDX-License-Identifier: MIT
#include "tools/observe/unwatched.h"

#include "daemon/base/clock.h"
#include "daemon/ctf/gap-trace.h"

static struct {
	struct gap gaps[MAX_GAPS];
	size_t count;
	struct error why;
} unwatched;

static void gap_add(enum gap_cause cause, const char *who, uint64_t since_ns, uint64_t until_ns)
{
	bool lasts = !until_ns;
	struct gap *gap = &unwatched.gaps[unwatched.count];

	if (unwatched.count == MAX_GAPS)
		return;
	*gap = (struct gap){ .cause = cause,
			     .domain = DOMAIN_USER,
			     .uid = GAP_ANY_USER,
			     .begin_ns = since_ns,
			     .end_ns = lasts ? since_ns + 1 : until_ns };
	snprintf(gap->subject, sizeof(gap->subject), "%s%s%s", who,
		 lasts ? " for the rest of the recording" : "",
		 ++unwatched.count == MAX_GAPS ? ", and maybe of later ones" : "");
}

static void process_gap_add(enum gap_cause cause, pid_t pid, uint64_t since_ns, uint64_t until_ns)
{
	AUTO_FREE char *who = format_text("process %d", pid);

	gap_add(cause, who, since_ns, until_ns);
}

/*
 * A reader trusts nothing within a gap. So that of a thread which stays unwatched is short too, and
 * its subject tells the rest.
 */
void unwatched_note(const struct task *task, uint64_t since_ns, const struct error *why)
{
	if (why)
		unwatched.why = *why;
	process_gap_add(GAP_UNWATCHED, task->pid, since_ns, why ? 0 : clock_now_ns());
}

void unwatched_note_until(pid_t pid, uint64_t since_ns, uint64_t until_ns)
{
	process_gap_add(GAP_UNWATCHED, pid, since_ns, until_ns);
}

void unwatched_note_taps(uint64_t since_ns, const struct error *why)
{
	unwatched.why = *why;
	gap_add(GAP_UNWATCHED, "the probes", since_ns, 0);
}

/* The gap lasts until the threads whose ends were lost have been found. */
void unwatched_note_changes(uint64_t since_ns)
{
	struct gap *last = unwatched.count ? &unwatched.gaps[unwatched.count - 1] : NULL;

	if (last && last->cause == GAP_THREADS_UNREAD && since_ns <= last->end_ns)
		last->end_ns = clock_now_ns();
	else
		gap_add(GAP_THREADS_UNREAD, "threads that began or ended", since_ns,
			clock_now_ns());
}

void unwatched_note_semaphore(pid_t pid, uint64_t since_ns, bool is_raised)
{
	process_gap_add(GAP_SEMAPHORE_LATE, pid, since_ns, is_raised ? clock_now_ns() : 0);
}

void unwatched_store(const struct observer_config *config, struct observer_totals *totals)
{
	AUTO_FREE struct gap_record *record = NEW(struct gap_record);
	struct output output = { .rights = { .uid = geteuid(), .gid = getegid() } };
	struct machine machine;
	int err;

	totals->gaps = record->gaps =
		(struct gap_list){ .items = unwatched.gaps, .count = unwatched.count };
	totals->failure = *unwatched.why.text ? unwatched.why.text : NULL;
	if (!unwatched.count)
		return;
	machine_read(&machine);
	err = output.fd = path_open_folder(AT_FDCWD, config->output);
	if (err >= 0)
		err = gap_trace_add(
			&output,
			&(struct trace_identity){ .name = config->session_name,
						  .created = time(NULL),
						  .epoch_offset_ns = config->epoch_offset_ns,
						  .machine = &machine },
			record);
	err = err ? err : output_sync(&output, ".");
	totals->write_errno = totals->write_errno ? totals->write_errno : -err;
	output_release(&output);
}
