// SPDX-License-Identifier: MIT
/* A program with a wild pointer, which ruins the arena of the recording that it runs in. */
#include <fcntl.h>
#include <glob.h>

#include "lib/shared/hash.h"
#include "sequence.h"

#define EVENTS_PER_ROUND 2000
#define NR_ROUNDS 50
#define MAX_MAPPINGS 16

static struct mapping {
	uint32_t *start, *end;
} mappings[MAX_MAPPINGS];

static unsigned int nr_mappings;
static uint64_t nr_events;

static void emit_round(void)
{
	for (int i = 0; i < EVENTS_PER_ROUND; i++)
		sequence_emit(0, nr_events++);
}

static const char *arena_path(void)
{
	const char *rundir = getenv("WEFT_RUNDIR");
	static glob_t found;
	char pattern[512];

	if (!rundir || !*rundir)
		errx(2, "run this under \"weft record\": the default arena is not ours to ruin");
	snprintf(pattern, sizeof(pattern), "%s/*.arena", rundir);
	CHECK(!glob(pattern, 0, NULL, &found) && found.gl_pathc == 1);
	return found.gl_pathv[0];
}

static void mappings_find(const char *path)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[1024];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps) && nr_mappings < MAX_MAPPINGS) {
		void *start, *end;

		if (strstr(line, path) && strstr(line, " rw-s ") &&
		    sscanf(line, "%p-%p", &start, &end) == 2)
			mappings[nr_mappings++] = (struct mapping){ start, end };
	}
	fclose(maps);
	/* The mapping of the second zone may lie past the end of the file. */
	CHECK(nr_mappings >= 3);
}

/* Lets the kernel store the word, so that a page past the end of the file is no fault. */
static void poke(const int pipe_fds[2], uint32_t *address, uint32_t value)
{
	CHECK(write(pipe_fds[1], &value, sizeof(value)) == sizeof(value));
	if (read(pipe_fds[0], address, sizeof(value)) < 0)
		CHECK(read(pipe_fds[0], &value, sizeof(value)) == sizeof(value));
}

/* Half of the hits go to the start of a mapping, where the words that steer the rest lie. */
static void scribble(char **args)
{
	uint64_t random = number(args[0]);
	int pipe_fds[2];

	CHECK(!pipe(pipe_fds));
	emit_round();
	mappings_find(arena_path());
	for (int round = 0; round < NR_ROUNDS; round++) {
		for (unsigned int i = 0; i < 64 * nr_mappings; i++) {
			const struct mapping *mapping = &mappings[i / 64];
			size_t nr_words = i % 2 ? (size_t)(mapping->end - mapping->start) : 512;

			random = mix(random + 1);
			poke(pipe_fds, mapping->start + random % nr_words,
			     (uint32_t)(random >> 32) >> (i % 4 < 2 ? 0 : random % 31) & ~7U);
		}
		emit_round();
	}
}

/* Does to the channels what a later daemon might, before this program has mapped them. */
static void unknown_flag(char **args)
{
	off_t offset = offsetof(struct weft_arena_header, sides[WEFT_SIDE_OWNER].channels);
	int fd = open(arena_path(), O_RDWR | O_CLOEXEC);
	struct weft_channel channel;

	for (int slot = 0; slot < WEFT_SIDE_SLOTS; slot++, offset += sizeof(channel)) {
		CHECK(pread(fd, &channel, sizeof(channel), offset) == sizeof(channel));
		channel.flags |= 1U << number(*args);
		channel.checksum = weft_channel_checksum(&channel);
		CHECK(pwrite(fd, &channel, sizeof(channel), offset) == sizeof(channel));
	}
	emit_round();
}

/* Its own mappings die with the file, so it emits nothing afterwards. */
static void truncate_arena(char **args)
{
	for (int round = 0; round < NR_ROUNDS; round++)
		emit_round();
	sequence_list(getpid(), getpid(), nr_events, nr_events);
	CHECK(!truncate(arena_path(), (off_t)number(args[0])));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "unknown-flag", unknown_flag, 1 },
		{ "scribble", scribble, 1 },
		{ "truncate", truncate_arena, 1 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
