// SPDX-License-Identifier: MIT
#include "tools/read/lives.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/lives-format.h"
#include "daemon/base/util.h"
#include "tools/decode/walk.h"
#include "tools/decode/clock-map.h"
#include "tools/decode/find.h"

/* What the lines so far have said of those that follow. */
struct parser {
	struct lives *lives;
	const char *host, *boot_id;
	int64_t offset_ns, until_ns;
	bool has_clock;
};

/* Takes the next word of the line, which is NULL after its last. */
static bool number_take(char **line, int64_t least, int64_t most, int64_t *number)
{
	const char *word = strsep(line, " ");
	gint64 value;

	if (!word || !g_ascii_string_to_signed(word, 10, least, most, &value, NULL))
		return false;
	*number = value;
	return true;
}

static bool date_take(const struct parser *parser, char **line, int64_t *date_ns)
{
	if (!parser->has_clock || !number_take(line, 0, MOST_TIME_NS, date_ns))
		return false;
	if (parser->offset_ns > MOST_TIME_NS - *date_ns)
		return false;
	*date_ns = clock_date(clock_map_find(parser->host, parser->boot_id), *date_ns,
			      parser->offset_ns);
	return true;
}

static void clock_take(struct parser *parser, char *line)
{
	const char *boot_id;

	parser->has_clock = number_take(&line, LEAST_TIME_NS, MOST_TIME_NS, &parser->offset_ns);
	boot_id = strsep(&line, " ");
	parser->has_clock &= line != NULL;
	parser->boot_id = boot_id && *boot_id ? g_intern_string(boot_id) : NULL;
	parser->host = g_intern_string(line);
	parser->until_ns = INT64_MAX;
}

/* Without its limit, a life could reach past the events. */
static void until_take(struct parser *parser, char *line)
{
	if (!date_take(parser, &line, &parser->until_ns))
		parser->until_ns = INT64_MIN;
}

static void pause_take(struct parser *parser, char *line)
{
	struct pause pause = { .host = parser->host, .boot_id = parser->boot_id };

	if (date_take(parser, &line, &pause.begin_ns) && date_take(parser, &line, &pause.end_ns) &&
	    pause.begin_ns <= pause.end_ns)
		g_array_append_val(parser->lives->pauses, pause);
}

static void widened_take(struct parser *parser, char *line)
{
	int64_t ns;

	if (date_take(parser, &line, &ns))
		parser->lives->widened_ns = MAX(parser->lives->widened_ns, ns);
}

static void selective_take(struct parser *parser, char *line)
{
	parser->lives->is_selective = true;
}

/* Takes the words from the process's id to the second time. */
static bool life_take(const struct parser *parser, char **line, struct thread_life *life)
{
	int64_t pid_ns;

	life->host = parser->host;
	life->boot_id = parser->boot_id;
	if (!number_take(line, 1, INT32_MAX, &life->pid) ||
	    !number_take(line, 0, INT64_MAX, &pid_ns))
		return false;
	life->pid_ns = (uint64_t)pid_ns;
	return date_take(parser, line, &life->first_ns) && date_take(parser, line, &life->last_ns);
}

/* An exec after the end of the events has left no span of theirs. */
static void note_take(struct parser *parser, char *line, bool has_name)
{
	struct thread_life note = { 0 };

	if (!life_take(parser, &line, &note) || note.last_ns > parser->until_ns ||
	    (has_name && !line))
		return;
	note.tid = NOTE_ID(note.pid);
	note.name = has_name ? g_intern_string(line) : NULL;
	g_array_append_val(parser->lives->threads, note);
	parser->lives->has_execs = true;
}

static void exec_take(struct parser *parser, char *line)
{
	note_take(parser, line, false);
}

static void renamed_take(struct parser *parser, char *line)
{
	note_take(parser, line, true);
}

static void thread_take(struct parser *parser, char *line)
{
	struct thread_life life;

	if (!number_take(&line, 1, INT32_MAX, &life.tid) || !life_take(parser, &line, &life) ||
	    !line)
		return;
	life.last_ns = MIN(life.last_ns, parser->until_ns);
	life.name = g_intern_string(line);
	if (life.first_ns <= life.last_ns)
		g_array_append_val(parser->lives->threads, life);
}

static void line_take(struct parser *parser, char *line)
{
	static const struct {
		const char *word;
		void (*take)(struct parser *parser, char *line);
	} kinds[] = { { "clock", clock_take },	       { "until", until_take },
		      { "pause", pause_take },	       { "widened", widened_take },
		      { "selective", selective_take }, { "thread", thread_take },
		      { "exec", exec_take },	       { "renamed", renamed_take } };
	const char *word = strsep(&line, " ");

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!strcmp(word, kinds[i].word))
			kinds[i].take(parser, line);
	}
}

static void file_read(struct lives *lives, const char *folder)
{
	AUTO_FREE char *path = format_text("%s/" LIVES_FILE, folder);
	struct parser parser = { .lives = lives };
	g_autofree char *text = NULL;
	AUTO_CLOSE int fd = -1;
	struct stat st;

	if (stat(path, &st) || !S_ISREG(st.st_mode))
		return;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) || st.st_size > LIVES_MAX_BYTES)
		return;
	text = g_malloc0((size_t)st.st_size + 1);
	if (read(fd, text, (size_t)st.st_size) < 0 || !g_str_has_prefix(text, LIVES_FIRST_LINE))
		return;
	/* A last line with no end was cut short. */
	for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		line_take(&parser, line);
	}
}

static int pause_compare(const void *left, const void *right)
{
	const struct pause *a = left, *b = right;

	if (a->begin_ns != b->begin_ns)
		return a->begin_ns < b->begin_ns ? -1 : 1;
	if (a->end_ns != b->end_ns)
		return a->end_ns < b->end_ns ? -1 : 1;
	return a->host != b->host ? g_strcmp0(a->host, b->host) : g_strcmp0(a->boot_id, b->boot_id);
}

/* Each snapshot of a session repeats its pauses. */
static void pauses_sort(GArray *pauses)
{
	struct pause *items = (void *)pauses->data;
	guint kept = 0;

	g_array_sort(pauses, pause_compare);
	for (guint i = 0; i < pauses->len; i++) {
		if (!kept || pause_compare(&items[kept - 1], &items[i]))
			items[kept++] = items[i];
	}
	g_array_set_size(pauses, kept);
}

static int folder_visit(const struct walk_entry *entry, void *lives)
{
	if (!entry->error && S_ISDIR(entry->status.st_mode))
		file_read(lives, entry->path);
	return 0;
}

void lives_read(struct lives *lives, const char *folder)
{
	lives->threads = g_array_new(false, false, sizeof(struct thread_life));
	lives->pauses = g_array_new(false, false, sizeof(struct pause));
	for (char *const *next = further_roots; folder; folder = *next++)
		walk_tree(folder, folder_visit, lives);
	pauses_sort(lives->pauses);
}
