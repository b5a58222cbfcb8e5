// SPDX-License-Identifier: MIT
#include "findings.h"

#include <glob.h>
#include <libgen.h>

static int64_t number_after(const char *line, const char *lead)
{
	const char *at = strstr(line, lead);

	return at ? strtoll(at + strlen(lead), NULL, 10) : -1;
}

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
	if (*writer >= NR_WRITERS || writer_user((int)*writer) != user ||
	    *n >= load_acquire(&R->writers[*writer].nr_begun))
		return false;
	sum = sequence_sum((uint32_t)*writer, *n);
	has_text = sequence_text(*n, sum, text);
	snprintf(expected, sizeof(expected),
		 "{ writer = %" PRIu64 ", n = %" PRIu64 ", sum = %" PRIu64 "%s%s%s }\n", *writer,
		 *n, sum, has_text ? ", text = \"" : "", has_text ? text : "",
		 has_text ? "\"" : "");
	return !strcmp(fields, expected) &&
	       number_after(line, "vpid = ") == R->writers[*writer].pid;
}

/* Whom a line of the trace of gaps is about. */
static int subject_of(const char *line)
{
	for (int user = 0; user < NR_USERS; user++) {
		if (user_uid(user) == number_after(line, "uid = "))
			return user;
	}
	return strstr(line, "domain = \"kernel\"") ? KERNEL : ANY_USER;
}

static void gap_take(struct findings *found, const char *line)
{
	int64_t end_ns = number_after(line, "end_ns = ");
	struct gap gap = { subject_of(line), number_after(line, "begin_ns = "),
			   end_ns ? end_ns : INT64_MAX };

	CHECK(found->nr_gaps < ARRAY_SIZE(found->gaps));
	found->gaps[found->nr_gaps++] = gap;
}

static void stored_loss_take(struct findings *found, const char *folder, const char *line)
{
	if (strstr(line, " weft:gap: "))
		gap_take(found, line);
	else if (!strstr(line, " weft:lost: "))
		round_fail("%s has a strange event: %s", folder, line);
	else if (!strstr(line, "channel = \"retained-events\""))
		found->discarded[subject_of(line)] += (uint64_t)number_after(line, "count = ");
}

static void call_take(struct findings *found, const char *folder, const char *line)
{
	uint64_t writer = (uint64_t)number_after(line, "which = ") - CALL_BASE;
	uint64_t n = (uint64_t)number_after(line, "who = ");

	found->nr_events++;
	found->recorded[KERNEL]++;
	if (strstr(line, " syscall_exit_getpriority: "))
		return;
	if (writer >= NR_WRITERS || n >= load_acquire(&R->writers[writer].nr_begun))
		round_fail("%s has a call that nobody made: %s", folder, line);
	if (found->seen_calls[writer][n] || n < found->next[writer])
		round_fail("%s has a call twice, or out of order: %s", folder, line);
	found->seen_calls[writer][n] = true;
	found->next[writer] = (uint32_t)n + 1;
}

static void event_take(struct findings *found, const char *folder, const char *line)
{
	int user = found->user;
	uint64_t writer, n;

	found->nr_events++;
	if (strstr(line, "] lttng_ust_"))
		return;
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
	uint64_t count;
	char *rest;

	if (strncmp(line, discarded, strlen(discarded)) != 0)
		round_fail("babeltrace2 complains of %s: %s", folder, line);
	count = strtoull(line + strlen(discarded), &rest, 10);
	if (strncmp(rest, " event", strlen(" event")) != 0)
		round_fail("babeltrace2 complains of %s: %s", folder, line);
	found->nr_discarded += count;
	/* The trace of gaps says whose its losses are in its events. */
	if (found->user != ANY_USER && !strstr(line, "/retained-events"))
		found->discarded[found->user] += count;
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

/* Gaps are dated from 1970, and the writers' times are not. */
static void offset_take(struct findings *found, const char *folder, const char *line)
{
	if (!strncmp(line, "\toffset = ", strlen("\toffset = ")))
		found->offset_ns = number_after(line, "= ");
}

static void babeltrace_run(char **metadata, size_t count)
{
	char *argv[256] = { strdup("babeltrace2"), strdup("--clock-cycles"), strdup("--no-delta"),
			    strdup("--fields=emf") };

	CHECK(4 + count < ARRAY_SIZE(argv));
	for (size_t i = 0; i < count; i++)
		argv[4 + i] = dirname(metadata[i]);
	CHECK(freopen("events", "w", stdout) && freopen("complaints", "w", stderr));
	execvp(argv[0], argv);
	err(127, "babeltrace2");
}

/*
 * Reads one user's trace, the kernel's or the gaps, from all @places in the folder together. A full
 * disk, or a kill, may come before a trace has even its metadata.
 */
static void trace_read(struct findings *found, const char *folder, const char *places, int user)
{
	char pattern[256], user_part[32];
	glob_t paths;
	pid_t pid;

	snprintf(user_part, sizeof(user_part), "ust/uid/%u/*", user_uid(user));
	snprintf(pattern, sizeof(pattern), "%s/%s%s/metadata", folder, places,
		 user == ANY_USER ? "gaps" :
		 user == KERNEL	  ? "kernel" :
				    user_part);
	if (glob(pattern, GLOB_BRACE, NULL, &paths))
		return;
	alarm(TIMEOUT_S);
	pid = fork_flushed();
	if (!pid)
		babeltrace_run(paths.gl_pathv, paths.gl_pathc);
	if (wait_for(pid)) {
		command_run("tail -n 12 complaints");
		round_fail("%s does not open", pattern);
	}
	tally("traces read", 1);

	/* A ruined arena can put anything in its own trace. */
	if (user == ANY_USER || !user_is_ruined(user) || found->is_recording) {
		found->user = user;
		memset(found->next, 0, sizeof(found->next));
		lines_take(*paths.gl_pathv, found, folder, offset_take);
		lines_take("events", found, folder,
			   user == ANY_USER ? stored_loss_take :
			   user == KERNEL   ? call_take :
					      event_take);
		lines_take("complaints", found, folder, complaint_take);
	}
	globfree(&paths);
}

void findings_read(struct findings *found, const char *folder)
{
	for (int user = 0; user <= ANY_USER; user++)
		trace_read(found, folder, "", user);
}

void findings_read_relayed(struct findings *found)
{
	for (int user = 0; user <= ANY_USER; user++)
		trace_read(found, "relayed", "*/s-*/{,*-[0-9]*/,*-[0-9]*/*-[0-9]*/}", user);
}

bool findings_cover(const struct findings *found, int index, uint32_t n, bool call)
{
	const struct writer *writer = &R->writers[index];

	for (const struct gap *gap = found->gaps; gap < found->gaps + found->nr_gaps; gap++) {
		if ((call ? gap->user == KERNEL :
			    gap->user == ANY_USER || gap->user == writer_user(index)) &&
		    gap->begin_ns <= (int64_t)writer->finished_ns[n] + found->offset_ns &&
		    gap->end_ns >= (int64_t)writer->begun_ns[n] + found->offset_ns)
			return true;
	}
	return false;
}
