// SPDX-License-Identifier: MIT
/* Holds what babeltrace2 reads against what the writers have noted on the board. */
#include <fcntl.h>
#include <glob.h>

#include <jansson.h>

#include "round.h"

struct findings {
	bool seen[NR_WRITERS][MAX_QUOTA];
	uint32_t next[NR_WRITERS]; /* within the trace in hand */
	uint64_t recorded[NR_USERS];
	uint64_t discarded[NR_USERS];
	uint64_t nr_others; /* of the map of binaries, which a snapshot counts with the rest */
};

static bool event_is_exact(int user, const char *line, uint64_t *writer, uint64_t *n)
{
	const char *fields = strstr(line, "{ writer = ");
	char expected[MAX_TEXT_BYTES + 200], text[MAX_TEXT_BYTES], *at;
	uint64_t sum;
	bool has_text;

	if (!fields)
		return false;
	*writer = strtoull(fields + strlen("{ writer = "), &at, 10);
	*n = strtoull(at + strlen(", n = "), NULL, 10);
	if (*writer >= NR_WRITERS || (int)*writer % NR_USERS != user ||
	    *n >= load_acquire(&R->writers[*writer].nr_begun))
		return false;
	sum = sequence_sum((uint32_t)*writer, *n);
	has_text = sequence_text(*n, sum, text);
	snprintf(expected, sizeof(expected),
		 "{ vpid = %d }, { writer = %" PRIu64 ", n = %" PRIu64 ", sum = %" PRIu64
		 "%s%s%s }\n",
		 R->pids[*writer], *writer, *n, sum, has_text ? ", text = \"" : "",
		 has_text ? text : "", has_text ? "\"" : "");
	return strstr(line, expected);
}

/* The user whose trace a line of babeltrace2's names. */
static int line_user(const char *line)
{
	const char *path = strstr(line, "/uid/");

	for (int user = 0; path && user < NR_USERS; user++) {
		if (strtoul(path + strlen("/uid/"), NULL, 10) == user_uid(user))
			return user;
	}
	return -1;
}

static void event_take(struct findings *found, const char *folder, const char *line)
{
	int user = line_user(line);
	uint64_t writer, n;

	/* A ruined arena can put anything in its own trace, line ends too. */
	if (user < 0 ? R->ruined : user_is_ruined(user))
		return;
	if (strstr(line, "-bitlttng_ust_")) {
		found->nr_others++;
		return;
	}
	if (!event_is_exact(user, line, &writer, &n))
		round_fail("%s has an event that nobody emitted: %s", folder, line);
	if (found->seen[writer][n])
		round_fail("%s has an event that is there twice: %s", folder, line);
	if (n < found->next[writer])
		round_fail("%s has an event out of order: %s", folder, line);
	found->seen[writer][n] = true;
	found->next[writer] = (uint32_t)n + 1;
	found->recorded[user]++;
}

static void complaint_take(struct findings *found, const char *folder, const char *line)
{
	static const char discarded[] = "WARNING: Tracer discarded ";
	int user = line_user(line);
	char *rest;

	if (user >= 0 && user_is_ruined(user))
		return;
	if (user >= 0 && !strncmp(line, discarded, strlen(discarded))) {
		found->discarded[user] += strtoull(line + strlen(discarded), &rest, 10);
		if (!strncmp(rest, " event", strlen(" event")))
			return;
	}
	round_fail("babeltrace2 complains of %s: %s", folder, line);
}

static void lines_take(const char *path, struct findings *found, const char *folder,
		       void (*take)(struct findings *, const char *, const char *))
{
	FILE *file = fopen(path, "re");
	size_t capacity = 0;
	char *line = NULL;

	CHECK(file);
	while (getline(&line, &capacity, file) > 0)
		take(found, folder, line);
	free(line);
	fclose(file);
}

static void trace_read(struct findings *found, const char *folder)
{
	pid_t pid = fork_flushed();

	alarm(TIMEOUT_S);
	if (!pid) {
		CHECK(freopen("events", "w", stdout) && freopen("complaints", "w", stderr));
		execlp("babeltrace2", "babeltrace2", "--clock-cycles", "--no-delta",
		       "--fields=trace", folder, NULL);
		err(127, "babeltrace2");
	}
	if (wait_for(pid)) {
		command_run("tail -n 12 complaints");
		round_fail("%s does not open", folder);
	}
	memset(found->next, 0, sizeof(found->next));
	lines_take("events", found, folder, event_take);
	lines_take("complaints", found, folder, complaint_take);
	tally("traces read", 1);
}

/*
 * Reads each chunk, snapshot or recovered session alone. Chunks must not overlap; of snapshots,
 * "last" is kept.
 */
static void traces_read(struct findings *found, const char *folder)
{
	char pattern[128];
	glob_t paths;

	snprintf(pattern, sizeof(pattern), "%s/{archives/*/,s*/,last*/,}ust", folder);
	glob(pattern, GLOB_BRACE, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		glob_t metadata;

		if (R->kind == KIND_SNAPSHOTS)
			*found = (struct findings){ 0 };
		/* A full disk, or a kill, may come before a trace has even that. */
		snprintf(pattern, sizeof(pattern), "%s/uid/*/*/metadata", paths.gl_pathv[i]);
		if (!glob(pattern, 0, NULL, &metadata))
			trace_read(found, paths.gl_pathv[i]);
		globfree(&metadata);
	}
	globfree(&paths);
}

void folder_check(const char *folder)
{
	traces_read(&(struct findings){ 0 }, folder);
}

/* A writer that was killed in a probe may or may not have emitted that event. */
static void sum_check(int user, uint64_t recorded, uint64_t lost, const char *source)
{
	uint64_t least = 0, most = 0;

	for (int i = 0; i < NR_WRITERS; i++) {
		if (user >= 0 && i % NR_USERS != user)
			continue;
		least += R->writers[i].nr_finished;
		most += R->writers[i].nr_begun;
	}
	if (recorded + lost < least || recorded + lost > most || (lost && R->lossless))
		round_fail("user %d: by %s, %" PRIu64 " are recorded and %" PRIu64
			   " lost, and %" PRIu64 " to %" PRIu64 " were emitted",
			   user, source, recorded, lost, least, most);
}

static uint64_t count_of(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void reply_check(uint64_t recorded, uint64_t nr_others)
{
	json_t *reply = json_load_file("reply", 0, NULL), *value;
	json_t *channel = json_array_get(json_object_get(reply, "channels"), 0);
	uint64_t claimed =
		channel ? count_of(channel, "recorded") : count_of(reply, "events") - nr_others;
	uint64_t lost = count_of(reply, "earlier") + count_of(reply, "lost");
	const char *cause;

	json_object_foreach(json_object_get(channel, "lost"), cause, value)
		lost += (uint64_t)json_integer_value(value);
	if (claimed != recorded)
		round_fail("the daemon counts %" PRIu64 " events, and there are %" PRIu64, claimed,
			   recorded);
	sum_check(-1, recorded, lost, "the daemon");
	tally("events lost and counted", lost);
	json_decref(reply);
}

void session_check(void)
{
	struct findings found = { 0 };
	uint64_t recorded = 0;

	traces_read(&found, "disk/trace");
	for (int user = 0; user < NR_USERS; user++) {
		recorded += found.recorded[user];
		/* What a snapshot's rings had overwritten is only in the daemon's total. */
		if (!user_is_ruined(user) && (R->kind != KIND_SNAPSHOTS || R->lossless))
			sum_check(user, found.recorded[user], found.discarded[user], "the trace");
	}
	for (int i = 0; i < NR_WRITERS; i++) {
		int user = i % NR_USERS;

		if (user_is_ruined(user) || found.discarded[user] ||
		    (R->kind == KIND_SNAPSHOTS && !R->lossless))
			continue;
		if (memchr(found.seen[i], false, R->writers[i].nr_finished))
			round_fail("writer %d lacks an event, and none is counted as lost", i);
		tally("writers with every event", 1);
	}
	if (!R->ruined)
		reply_check(recorded, found.nr_others);
	tally("events found exact", recorded);
}
