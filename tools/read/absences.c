// SPDX-License-Identifier: MIT
#include "tools/read/absences.h"

#include <inttypes.h>

#include "tools/decode/clock-map.h"

#define ARCHIVES "/archives/"

/* A time that the folder covers: a chunk, or a snapshot. */
struct part {
	uint64_t number;
	int64_t begin_ns, end_ns;
};

static int64_t date_parse(const GMatchInfo *match, int group)
{
	g_autofree char *text = g_match_info_fetch(match, group);
	g_autoptr(GDateTime) date = g_date_time_new_from_iso8601(text, NULL);
	int64_t seconds = date ? g_date_time_to_unix(date) : 0;

	return CLAMP(seconds, 0, MOST_TIME_NS / (int64_t)NS_PER_S - 1) * (int64_t)NS_PER_S;
}

/* Takes the name of a chunk's folder, even of one that is still hidden, and what may follow it. */
static bool chunk_parse(const char *name, struct part *chunk)
{
	static GRegex *pattern;
	g_autoptr(GMatchInfo) match = NULL;
	g_autofree char *digits = NULL;

	if (!pattern)
		pattern = g_regex_new(
			"^\\.?(\\d{8}T\\d{6}[-+]\\d{4})-(\\d{8}T\\d{6}[-+]\\d{4})-(\\d+)(?:\\.unsynced)?(?:/|$)",
			G_REGEX_RAW, 0, NULL);
	if (!g_regex_match(pattern, name, 0, &match))
		return false;
	digits = g_match_info_fetch(match, 3);
	*chunk = (struct part){ g_ascii_strtoull(digits, NULL, 10), date_parse(match, 1),
				date_parse(match, 2) };
	return true;
}

bool is_chunk_name(const char *name)
{
	return chunk_parse(name, &(struct part){ 0 });
}

bool chunk_number(const char *path, uint64_t *number)
{
	const char *archives = g_strrstr(path, ARCHIVES);
	struct part chunk;

	if (!archives || !chunk_parse(archives + strlen(ARCHIVES), &chunk))
		return false;
	*number = chunk.number;
	return true;
}

static int part_compare(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	if (a->number != b->number)
		return a->number < b->number ? -1 : 1;
	return (a->begin_ns > b->begin_ns) - (a->begin_ns < b->begin_ns);
}

/* The parts of one session that concern the kernel, or programs. */
struct series {
	struct trace_loss gap; /* all but its times */
	GArray *parts;
};

static void series_free(void *data)
{
	struct series *series = data;

	g_array_unref(series->parts);
	g_free(series);
}

/* Takes over @key. */
static struct series *series_get(GHashTable *all, char *key, const struct trace_facts *trace)
{
	struct series *series = g_hash_table_lookup(all, key);

	if (series) {
		g_free(key);
		return series;
	}
	series = g_new0(struct series, 1);
	series->parts = g_array_new(false, false, sizeof(struct part));
	series->gap =
		(struct trace_loss){ .kernel = trace->kernel,
				     .host = trace->host,
				     .boot_id = trace->boot_id,
				     .has_times = true,
				     .stream = "",
				     .subject = trace->kernel ? "the kernel" : "all programs" };
	g_hash_table_insert(all, key, series);
	return series;
}

static void snapshot_note(GHashTable *all, const struct trace_facts *trace)
{
	struct series *series = series_get(
		all,
		g_strdup_printf("%d %p %p %p %p %" PRId64, trace->kernel, trace->host,
				trace->boot_id, trace->session, trace->created, trace->uid),
		trace);
	struct part part = { 0, trace->covered_begin_ns, trace->covered_end_ns };

	series->gap.cause = "between_snapshots";
	series->gap.detail = "No snapshot in this folder covers that time.";
	g_array_append_val(series->parts, part);
}

/* A chunk with no event has a folder, and no trace. So the folders are listed. */
static void chunks_note(GHashTable *all, const struct stream_facts *stream)
{
	const struct trace_facts *trace = stream->channel->trace;
	g_autofree char *folder = NULL;
	g_autoptr(GDir) names = NULL;
	struct series *series;
	struct part chunk;

	if (!trace->is_wefts || !chunk_number(stream->path, &chunk.number))
		return;
	folder =
		g_strndup(stream->path, (size_t)(g_strrstr(stream->path, ARCHIVES) - stream->path) +
						strlen(ARCHIVES));
	series = series_get(all, g_strdup_printf("%d %s", trace->kernel, folder), trace);
	if (series->gap.cause)
		return;
	series->gap.cause = "chunk_missing";
	series->gap.detail = "A chunk of that time is not in this folder.";
	names = g_dir_open(folder, 0, NULL);
	for (const char *name; names && (name = g_dir_read_name(names));) {
		if (chunk_parse(name, &chunk))
			g_array_append_val(series->parts, chunk);
	}
}

static void series_check(GArray *losses, struct series *series)
{
	const struct part *parts = (const void *)series->parts->data;
	struct trace_loss gap = series->gap;
	bool are_chunks = !strcmp(gap.cause, "chunk_missing");

	g_array_sort(series->parts, part_compare);
	gap.begin_ns = INT64_MIN;
	for (guint i = 1; i < series->parts->len; i++) {
		gap.begin_ns = MAX(gap.begin_ns, parts[i - 1].end_ns);
		/* A chunk's name has only whole seconds. */
		gap.end_ns = parts[i].begin_ns + (are_chunks ? (int64_t)NS_PER_S : 0);
		if (are_chunks ? parts[i].number - parts[i - 1].number > 1 :
				 gap.end_ns > gap.begin_ns) {
			gap.end_ns = MAX(gap.end_ns, gap.begin_ns);
			g_array_append_val(losses, gap);
			/* Snapshots say what they cover on the timeline already. */
			if (are_chunks)
				clock_convert_loss(
					&g_array_index(losses, struct trace_loss, losses->len - 1));
		}
	}
}

void absences_add(GArray *losses, const GPtrArray *streams, const char *root)
{
	g_autoptr(GHashTable) all =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, series_free);
	g_autofree char *top = g_canonicalize_filename(root, NULL);
	GHashTableIter walk;
	void *series;

	for (guint i = 0; i < streams->len; i++) {
		const struct stream_facts *stream = streams->pdata[i];
		const char *archives = g_strrstr(stream->path, ARCHIVES);

		if (stream->channel->trace->has_coverage)
			snapshot_note(all, stream->channel->trace);
		/* Whoever reads one chunk has not asked for the others. */
		else if (archives &&
			 strlen(top) <= (size_t)(archives - stream->path) + strlen(ARCHIVES))
			chunks_note(all, stream);
	}
	for (g_hash_table_iter_init(&walk, all); g_hash_table_iter_next(&walk, NULL, &series);)
		series_check(losses, series);
}
