// SPDX-License-Identifier: MIT
/* Holds the traces, the daemon's counts and the report against what the writers have noted. */
#include <glob.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <jansson.h>

#include "findings.h"

/* A trigger's defaults. */
#define FIRST_SNAPSHOTS 5
#define SNAPSHOT_INTERVAL_NS (10 * NS_PER_S)

/* Only a snapshot that is whole has a final name, and its window is the last thing that it gets. */
static void snapshot_check(const char *path)
{
	char pattern[256];
	glob_t paths;

	snprintf(pattern, sizeof(pattern), "%s/ust/uid/*/*/metadata", path);
	glob(pattern, 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		if (!command_run("grep -q weft_window_end_ns %s", paths.gl_pathv[i]))
			round_fail("%s has its final name, and is not whole", path);
	}
	globfree(&paths);
}

/* Leaves plain CTF, as a user of babeltrace2 would. Returns whether there was any segment. */
static bool folder_decompress(const char *folder)
{
	char words[256];
	struct stat st;

	if (!R->compresses)
		return false;
	snprintf(words, sizeof(words), "find %s -name *.plain[0-9]*", folder);
	CHECK(!wait_for(command_start("segments", words)) && !stat("segments", &st));
	/* In a copy, a snapshot's draft is no trace yet, and so has not been mended. */
	if (!command_run("find %s -name .?* -prune -o -name *.zst -exec zstd -qd --rm {} +",
			 folder))
		round_fail("%s cannot be decompressed", folder);
	return st.st_size;
}

/*
 * Reads each chunk, snapshot or recovered session alone. Chunks must not overlap; of snapshots,
 * "last" is kept. Returns the folder that the findings are of.
 */
static char *traces_read(struct findings *found, const char *folder)
{
	const char *whole = folder;
	char pattern[128], *copy;
	glob_t paths;

	snprintf(pattern, sizeof(pattern), "%s/{archives/*,s*,last*}", folder);
	glob(pattern, GLOB_BRACE, NULL, &paths);
	findings_read(found, folder);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		if (R->kind == KIND_SNAPSHOTS) {
			memset(found, 0, sizeof(*found));
			whole = paths.gl_pathv[i];
		}
		if (R->kind == KIND_SNAPSHOTS && !strncmp(folder, "disk/", strlen("disk/")))
			snapshot_check(whole);
		findings_read(found, paths.gl_pathv[i]);
	}
	copy = strdup(whole);
	globfree(&paths);
	return copy;
}

void folder_check(const char *folder)
{
	folder_decompress(folder);
	free(traces_read(&(struct findings){ 0 }, folder));
}

struct account {
	uint64_t recorded;
	uint64_t most; /* a writer that was killed in a probe may or may not have emitted that event
			*/
	uint64_t nr_absent; /* of those that were surely emitted */
	uint64_t nr_uncovered; /* of the absent ones, those that lie in no gap */
};

static void account_add(struct account *account, const struct findings *found, int index)
{
	const struct writer *writer = &R->writers[index];

	account->most += writer->nr_begun;
	for (uint32_t n = 0; n < writer->nr_begun; n++) {
		bool is_absent = !found->seen[index][n] && n < writer->nr_finished;

		account->recorded += found->seen[index][n];
		account->nr_absent += is_absent;
		account->nr_uncovered += is_absent && !findings_cover(found, index, n, false);
	}
}

/* Recorded + lost = emitted, or stored gaps cover the difference. */
static void account_check(const struct account *account, uint64_t lost, const char *whose)
{
	if (account->recorded + lost > account->most || lost < account->nr_uncovered)
		round_fail("%s: %" PRIu64 " are recorded, %" PRIu64 " lost and %" PRIu64
			   " in gaps, and %" PRIu64 " to %" PRIu64 " were emitted",
			   whose, account->recorded, lost,
			   account->nr_absent - account->nr_uncovered,
			   account->recorded + account->nr_absent, account->most);
}

static uint64_t count_of(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static uint64_t channel_lost(const json_t *channel)
{
	uint64_t lost = 0;
	const char *cause;
	json_t *value;

	json_object_foreach(json_object_get(channel, "lost"), cause, value)
		lost += (uint64_t)json_integer_value(value);
	return lost;
}

static void agreement_check(const char *what, uint64_t said, uint64_t found)
{
	if (said != found)
		round_fail("%s is %" PRIu64 ", and in the trace %" PRIu64, what, said, found);
}

/* Each gap that @list has is in the trace, and neither has a gap if the other has none. */
static void gaps_check(const struct findings *found, const json_t *list, const char *whose)
{
	size_t i, j;
	json_t *gap;

	json_array_foreach(list, i, gap) {
		for (j = 0; j < found->nr_gaps; j++) {
			if (found->gaps[j].begin_ns == (int64_t)count_of(gap, "begin_ns"))
				break;
		}
		if (j == found->nr_gaps)
			round_fail("%s has a gap that the trace lacks", whose);
	}
	if (found->nr_gaps && !json_array_size(list))
		round_fail("%s lacks the gaps of the trace", whose);
}

static void report_check(const struct findings *found, const char *folder)
{
	json_t *report, *trace, *gap;
	char words[256];
	size_t i;

	if (!found->nr_events)
		return;
	snprintf(words, sizeof(words), "weft report --json %s", folder);
	if (wait_for(command_start("report", words)))
		round_fail("%s has no report", folder);
	report = json_load_file("report", 0, NULL);
	trace = json_object_get(report, "trace");
	agreement_check("the report's number of events", count_of(trace, "events"),
			found->nr_events);
	agreement_check("the report's number of losses", count_of(trace, "lost_events"),
			found->nr_discarded);
	json_array_foreach(json_object_get(report, "gaps"), i, gap) {
		uint64_t begin_ns = count_of(trace, "begin_ns") + count_of(gap, "at_ns");

		json_object_set_new(gap, "begin_ns", json_integer((json_int_t)begin_ns));
	}
	gaps_check(found, json_object_get(report, "gaps"), "the report");
	json_decref(report);
}

static void status_check(const struct findings *found, const struct account *all, uint64_t lost)
{
	json_t *status = json_load_file("status", 0, NULL);
	json_t *channel = json_array_get(json_object_get(status, "channels"), 0);

	agreement_check("the daemon's number of events", count_of(channel, "recorded"),
			all->recorded);
	agreement_check("the daemon's number of losses", channel_lost(channel), lost);
	gaps_check(found, json_object_get(status, "gaps"), "the status");
	json_decref(status);
}

/* What a snapshot's rings had overwritten is only in the reply, and so are earlier gaps. */
static void snapshot_reply_check(const struct findings *found, struct account *all)
{
	json_t *reply = json_load_file("reply", 0, NULL);
	json_t *status = json_load_file("status", 0, NULL);

	agreement_check("the reply's number of events", count_of(reply, "events"),
			found->nr_events);
	agreement_check("the reply's number of losses", count_of(reply, "lost"),
			found->nr_discarded);
	gaps_check(found, json_object_get(reply, "gaps"), "the reply");
	if (json_array_size(json_object_get(status, "gaps")) >
	    json_array_size(json_object_get(reply, "gaps")))
		all->nr_uncovered = 0;
	account_check(all, count_of(reply, "earlier") + found->discarded[ANY_USER],
		      "by the snapshot's reply");
	json_decref(reply);
	json_decref(status);
}

/* Each call is an entry, which names it, and an exit, which does not. */
static void calls_check(const struct findings *found)
{
	json_t *status = json_load_file("status", 0, NULL), *channel;
	struct account account = { .recorded = found->recorded[KERNEL] };
	uint64_t nr_covered = 0, nr_finished = 0;
	size_t i;

	for (int index = 0; index < NR_SESSION_WRITERS; index++) {
		const struct writer *writer = &R->writers[index];

		account.most += 2 * (uint64_t)writer->nr_begun;
		nr_finished += 2 * (uint64_t)writer->nr_finished;
		for (uint32_t n = 0; n < writer->nr_finished; n++) {
			if (findings_cover(found, index, n, true))
				nr_covered += 2 - found->seen_calls[index][n];
		}
	}
	account.nr_absent = nr_finished - MIN(nr_finished, account.recorded);
	account.nr_uncovered = account.nr_absent - MIN(account.nr_absent, nr_covered);
	account_check(&account, found->discarded[KERNEL], "the kernel, by the trace");
	json_array_foreach(json_object_get(status, "channels"), i, channel) {
		if (strcmp(json_string_value(json_object_get(channel, "name")), "k") != 0)
			continue;
		agreement_check("the daemon's number of kernel events",
				count_of(channel, "recorded"), account.recorded);
		agreement_check("the daemon's number of kernel losses", channel_lost(channel),
				found->discarded[KERNEL]);
	}
	tally("kernel events found", account.recorded);
	json_decref(status);
}

static void storm_check(void)
{
	uint64_t most =
		FIRST_SNAPSHOTS + 1 + (weft_now_ns() - R->triggered_ns) / SNAPSHOT_INTERVAL_NS;
	glob_t paths;

	glob("disk/trace/storm-*", 0, NULL, &paths);
	if (paths.gl_pathc > most)
		round_fail("the trigger took %zu snapshots, and may take %" PRIu64, paths.gl_pathc,
			   most);
	globfree(&paths);
}

static void user_check(const struct findings *found, int user, struct account *all)
{
	struct account account = { 0 };
	char whose[32];

	for (int i = user; i < NR_SESSION_WRITERS; i += NR_USERS) {
		account_add(&account, found, i);
		account_add(all, found, i);
	}
	snprintf(whose, sizeof(whose), "user %d, by the trace", user);
	if (R->lossless && found->discarded[user])
		round_fail("%s: %" PRIu64 " are lost for no cause", whose, found->discarded[user]);
	if (!found->discarded[ANY_USER] && (R->kind != KIND_SNAPSHOTS || R->lossless))
		account_check(&account, found->discarded[user], whose);
	tally("events in gaps", account.nr_absent - account.nr_uncovered);
}

void session_check(void)
{
	static struct findings found;
	struct account all = { 0 };
	char *folder;

	memset(&found, 0, sizeof(found));
	if (R->kind == KIND_RELAYED && !command_run("weft recover relayed"))
		round_fail("the relay's files cannot be mended");
	if (R->kind == KIND_RELAYED)
		findings_read_relayed(&found);
	/* The disk may be too small for the plain trace. */
	CHECK(!R->compresses || !mount(NULL, "disk", NULL, MS_REMOUNT, "size=1g"));
	if (folder_decompress("disk/trace") && !R->disk_was_full)
		round_fail("the session has left a segment");
	folder = R->kind == KIND_RELAYED ? strdup("relayed") : traces_read(&found, "disk/trace");
	for (int user = 0; user < NR_USERS; user++) {
		if (!user_is_ruined(user))
			user_check(&found, user, &all);
	}
	if (found.nr_gaps && !R->may_have_gaps && !R->ruined)
		round_fail("the trace has a gap for no cause");
	if (R->bystander)
		calls_check(&found);
	if (R->triggered_ns)
		storm_check();
	tally("events found exact", all.recorded);
	tally("sessions with gaps", found.nr_gaps != 0);

	for (int user = 0; user < NR_USERS; user++)
		found.discarded[ANY_USER] += found.discarded[user];
	if (!R->ruined && R->kind == KIND_SNAPSHOTS) {
		snapshot_reply_check(&found, &all);
	} else if (!R->ruined) {
		account_check(&all, found.discarded[ANY_USER], "all users, by the trace");
		status_check(&found, &all, found.discarded[ANY_USER]);
	}
	/* A ruined arena may hold any count. */
	if (!R->ruined) {
		report_check(&found, folder);
		tally("events lost and counted", found.discarded[ANY_USER]);
	}
	free(folder);
}

void recording_check(const char *folder, int index)
{
	static struct findings found;
	struct account account = { 0 };

	memset(&found, 0, sizeof(found));
	found.is_recording = true;
	if (folder_decompress(folder))
		round_fail("%s still has a segment", folder);
	findings_read(&found, folder);
	account_add(&account, &found, index);
	account_check(&account, found.discarded[0] + found.discarded[ANY_USER], folder);
	report_check(&found, folder);
	tally("events found exact", account.recorded);
}
