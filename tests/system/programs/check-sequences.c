// SPDX-License-Identifier: MIT
/*
 * Usage: check-sequences [--gaps] LIST <TEXT
 *
 * Holds babeltrace2's text against a program's list of writers (sequence.h): each event must be
 * there once, exact, under its writer's ids and in its writer's order. With --gaps, events may be
 * missing. Prints what it counted.
 */
#define WEFT_NO_PROBES
#include "sequence.h"

static struct writer {
	uint64_t pid, tid, nr_finished, nr_begun;
	uint64_t next, cpu;
} writers[MAX_WRITERS];

static size_t nr_writers;
static uint64_t nr_events, nr_migrations;
static bool gaps;

static void writers_read(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[128];

	CHECK(file);
	while (fgets(line, sizeof(line), file)) {
		struct writer *writer = &writers[nr_writers];
		char *at = line;

		CHECK(nr_writers++ < MAX_WRITERS);
		writer->pid = strtoull(at, &at, 10);
		writer->tid = strtoull(at, &at, 10);
		writer->nr_finished = strtoull(at, &at, 10);
		writer->nr_begun = strtoull(at, &at, 10);
		if (*at != '\n')
			errx(2, "%s: not a writer: %s", path, line);
	}
	fclose(file);
	if (!nr_writers)
		errx(2, "%s lists no writer", path);
}

static uint64_t field(const char *line, char **at, const char *label)
{
	*at = strstr(*at, label);
	if (!*at)
		errx(1, "wrong: no \"%s\" in %s", label, line);
	return strtoull(*at + strlen(label), at, 10);
}

static bool rest_is_exact(const char *rest, uint64_t n, uint64_t sum)
{
	char expected[MAX_TEXT_BYTES + 32] = ", text = \"";
	char *text = expected + strlen(expected);

	if (!sequence_text(n, sum, text))
		return !strcmp(rest, " }\n");
	memcpy(text + strlen(text), "\" }\n", sizeof("\" }\n"));
	return !strcmp(rest, expected);
}

static void event_check(char *line)
{
	char *at = line;
	uint64_t cpu = field(line, &at, "cpu_id = ");
	uint64_t pid = field(line, &at, "vpid = ");
	uint64_t tid = field(line, &at, "vtid = ");
	uint64_t index = field(line, &at, "writer = ");
	uint64_t n = field(line, &at, "n = ");
	uint64_t sum = field(line, &at, "sum = ");
	struct writer *writer = &writers[index % MAX_WRITERS];

	if (index >= nr_writers || n >= writer->nr_begun ||
	    sum != sequence_sum((uint32_t)index, n) || !rest_is_exact(at, n, sum))
		errx(1, "wrong: nobody emitted %s", line);
	if (pid != writer->pid || tid != writer->tid)
		errx(1, "wrong: expected ids %" PRIu64 " and %" PRIu64 " in %s", writer->pid,
		     writer->tid, line);
	if (n < writer->next || (n > writer->next && !gaps))
		errx(1, "wrong: expected n = %" PRIu64 " in %s", writer->next, line);

	nr_migrations += writer->next && cpu != writer->cpu;
	writer->cpu = cpu;
	writer->next = n + 1;
	nr_events++;
}

int main(int argc, char **argv)
{
	uint64_t nr_begun = 0;
	size_t size_bytes = 0;
	char *line = NULL;

	gaps = argc == 3 && !strcmp(argv[1], "--gaps");
	if (argc != 2 + gaps)
		errx(2, "usage: check-sequences [--gaps] LIST <TEXT");
	writers_read(argv[argc - 1]);

	while (getline(&line, &size_bytes, stdin) > 0) {
		if (!gaps || (!strstr(line, "] weft:gap: ") && !strstr(line, "] weft:lost: ")))
			event_check(line);
	}
	free(line);

	for (size_t i = 0; i < nr_writers; i++) {
		if (writers[i].next < writers[i].nr_finished && !gaps)
			errx(1, "wrong: writer %zu ends after %" PRIu64 " of %" PRIu64 " events", i,
			     writers[i].next, writers[i].nr_finished);
		nr_begun += writers[i].nr_begun;
	}
	printf("found %" PRIu64 "\nabsent %" PRIu64 "\nmigrations %" PRIu64 "\n", nr_events,
	       nr_begun - nr_events, nr_migrations);
	return 0;
}
