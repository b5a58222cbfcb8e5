// SPDX-License-Identifier: MIT
/*
 * Usage: trace-writer FOLDER <SCRIPT
 *
 * Writes a trace whose times are exact. A line of the script is one of
 *
 *	MICROSECONDS CPU EVENT [@CONTEXT=VALUE]... [FIELD=VALUE]...
 *	MICROSECONDS CPU lost[:] COUNT
 *
 * A name with ":" is a program's, and any other the kernel's. The first event of each fixes the
 * contexts, and the first of a name its fields. A value is a number if it starts like one, and a
 * sequence of numbers if it starts with a comma, as ",1,2" does.
 */
#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "testing.h"

#define MAX_CPUS 4
#define MAX_NAMES 64
#define MAX_ITEMS 16

struct stream {
	FILE *file;
	long packet_at;
	uint64_t begin_ns, end_ns, nr_lost;
};

static struct domain {
	const char *name;
	FILE *metadata;
	char *names[MAX_NAMES];
	struct stream streams[MAX_CPUS];
} domains[] = { { .name = "kernel" }, { .name = "ust" } };

static FILE *file_create(const struct domain *domain, const char *name)
{
	char path[64];
	FILE *file;

	mkdir(domain->name, 0777);
	snprintf(path, sizeof(path), "%s/%s", domain->name, name);
	CHECK((file = fopen(path, "w")));
	return file;
}

static void packet_write(struct stream *stream, uint64_t cpu)
{
	const long head_bytes = 6 * sizeof(uint64_t);
	long end = ftell(stream->file);
	uint64_t bits = (uint64_t)(end - stream->packet_at) * 8;

	CHECK(!fseek(stream->file, stream->packet_at, SEEK_SET));
	fwrite((uint64_t[]){ stream->begin_ns, stream->end_ns, bits, bits, stream->nr_lost, cpu },
	       (size_t)head_bytes, 1, stream->file);
	CHECK(!fseek(stream->file, end + head_bytes, SEEK_SET));
	stream->packet_at = end;
	stream->begin_ns = stream->end_ns;
}

static bool is_number(const char *value)
{
	return isdigit((unsigned char)value[*value == '-']);
}

static void members_declare(FILE *out, char **words, bool contexts)
{
	for (; *words; words++) {
		const char *value = strchr(*words, '=') + 1, *name = *words + contexts;
		int length = (int)(value - 1 - name);

		if ((**words == '@') != contexts)
			continue;
		if (*value == ',')
			fprintf(out, " u64 __%.*s_length; x64 _%.*s[__%.*s_length];", length, name,
				length, name, length, name);
		else
			fprintf(out, " %s _%.*s;",
				!is_number(value)  ? "string" :
				strchr(value, 'x') ? "x64" :
						     "s64",
				length, name);
	}
}

static void metadata_begin(struct domain *domain, char **words)
{
	domain->metadata = file_create(domain, "metadata");
	fprintf(domain->metadata,
		"/* CTF 1.8 */\n"
		"typealias integer { size = 64; } := u64;\n"
		"typealias integer { size = 64; base = 16; } := x64;\n"
		"typealias integer { size = 64; signed = true; } := s64;\n"
		"trace { major = 1; minor = 8; byte_order = le; };\n"
		"env { domain = \"%s\"; kernel_release = \"6.1.0\"; };\n"
		"clock { name = wall; freq = 1000000000; offset_s = 3600; absolute = true; };\n"
		"typealias integer { size = 64; map = clock.wall.value; } := ns;\n"
		"stream {\n"
		"packet.context := struct { ns timestamp_begin; ns timestamp_end; u64 content_size;\n"
		"u64 packet_size; u64 events_discarded; u64 cpu_id; };\n"
		"event.header := struct { u64 id; ns timestamp; };\n"
		"event.context := struct {",
		domain->name);
	members_declare(domain->metadata, words, true);
	fputs(" };\n};\n", domain->metadata);
}

static void sequence_write(FILE *out, char *text)
{
	uint64_t items[MAX_ITEMS + 1] = { 0 };

	while (*text == ',' && text[1]) {
		CHECK(++items[0] <= MAX_ITEMS);
		items[items[0]] = strtoull(text + 1, &text, 0);
	}
	fwrite(items, sizeof(*items), items[0] + 1, out);
}

static void event_write(struct domain *domain, struct stream *stream, char **words)
{
	uint64_t id = 0;

	if (!domain->metadata)
		metadata_begin(domain, words + 1);
	while (domain->names[id] && strcmp(domain->names[id], *words) != 0)
		CHECK(++id < MAX_NAMES);
	if (!domain->names[id]) {
		domain->names[id] = strdup(*words);
		fprintf(domain->metadata, "event { name = \"%s\"; id = %d; fields := struct {",
			*words, (int)id);
		members_declare(domain->metadata, words + 1, false);
		fputs(" }; };\n", domain->metadata);
	}
	fwrite((uint64_t[]){ id, stream->end_ns }, sizeof(id), 2, stream->file);
	while (*++words) {
		char *value = strchr(*words, '=') + 1;

		if (*value == ',')
			sequence_write(stream->file, value);
		else if (is_number(value))
			fwrite(&(uint64_t){ strtoull(value, NULL, 0) }, sizeof(id), 1,
			       stream->file);
		else
			fwrite(value, strlen(value) + 1, 1, stream->file);
	}
}

static void line_take(char **words)
{
	struct domain *domain = &domains[!!strchr(words[2], ':')];
	uint64_t time_ns = strtoull(words[0], NULL, 10) * 1000, cpu = strtoull(words[1], NULL, 10);
	bool is_loss = !strncmp(words[2], "lost", strlen("lost"));
	struct stream *stream = &domain->streams[cpu % MAX_CPUS];
	char name[] = { 'c', '_', (char)('0' + cpu), '\0' };

	if (!stream->file) {
		stream->file = file_create(domain, name);
		stream->begin_ns = time_ns;
		CHECK(!fseek(stream->file, 6 * sizeof(uint64_t), SEEK_SET));
	}
	if (is_loss)
		packet_write(stream, cpu);
	stream->end_ns = time_ns;
	if (is_loss) {
		CHECK(words[3]);
		stream->nr_lost += strtoull(words[3], NULL, 10);
		packet_write(stream, cpu);
	} else {
		event_write(domain, stream, words + 2);
	}
}

int main(int argc, char **argv)
{
	char line[1024];

	CHECK(argc == 2 && !mkdir(argv[1], 0777) && !chdir(argv[1]));
	while (fgets(line, sizeof(line), stdin)) {
		char *words[32] = { strtok(line, " \t\n") };

		for (int i = 1; i < 31 && words[i - 1]; i++)
			words[i] = strtok(NULL, " \t\n");
		if (words[2])
			line_take(words);
	}
	for (int i = 0; i < 2 * MAX_CPUS; i++) {
		if (domains[i / MAX_CPUS].streams[i % MAX_CPUS].file)
			packet_write(&domains[i / MAX_CPUS].streams[i % MAX_CPUS],
				     (uint64_t)i % MAX_CPUS);
	}
	return 0;
}
