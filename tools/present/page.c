// SPDX-License-Identifier: MIT
/* The report as one page. It has no script and loads nothing, and its policy forbids both. */
#include "tools/present/layout.h"

static const char head[] =
	"<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	"<meta http-equiv=\"Content-Security-Policy\""
	" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<meta name=\"viewport\" content=\"width=device-width\">\n"
	"<style>\n"
	":root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1c2330;"
	" --dim: #626c7d; --rule: #e1e4ea; --lane: #f0f2f5; --bar: #4f7fd9; --warn: #a84a00 }\n"
	"@media (prefers-color-scheme: dark) { :root { --page: #14171c; --card: #1d2128;"
	" --ink: #e4e8ee; --dim: #98a2b3; --rule: #323843; --lane: #272c35; --warn: #ffb066 } }\n"
	"body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--page);"
	" max-width: 1080px; margin: 0 auto; padding: 20px 24px 48px; overflow-wrap: anywhere }\n"
	"h1 { font-size: 22px; margin: 0 } h2 { font-size: 16px; margin: 22px 0 8px }\n"
	"h3 { font-size: 14px; margin: 0 } p { margin: 0 } ul { margin: 0; padding-left: 18px }\n"
	"nav { margin-top: 6px; display: flex; flex-wrap: wrap; gap: 0 16px; font-size: 13px }\n"
	"a { color: var(--bar); text-decoration: none }\n"
	".dim, th { color: var(--dim); font-weight: normal } .warn { color: var(--warn) }\n"
	".card { background: var(--card); border: 1px solid var(--rule); border-radius: 8px;"
	" padding: 10px 14px; margin-bottom: 10px; overflow-x: auto }\n"
	".charts { display: grid; gap: 4px 28px; grid-template-columns: 1fr 2fr }\n"
	".charts h3 { grid-column: 1 / -1 }\n"
	".head { display: flex; flex-wrap: wrap; gap: 0 12px; align-items: baseline }\n"
	"code { font: 12px ui-monospace, monospace }\n"
	"table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }\n"
	"th, td { text-align: left; padding: 3px 16px 3px 0 } th { font-size: 12px }\n"
	"td { border-top: 1px solid var(--rule) } .n { text-align: right; white-space: nowrap }\n"
	"th { white-space: nowrap } td:not(.n) { min-width: 9em }\n"
	".causes { font-size: 13px } .causes td { padding-block: 1px }\n"
	".causes td:first-child { width: 42% } .causes .n { width: 1% }\n"
	".part td { border: 0; color: var(--dim) } .part i { visibility: hidden; width: 24px }\n"
	".tree .n { width: 1% } .tree td { padding-block: 1px }\n"
	".nested { padding-left: calc(var(--indent) * 14px); white-space: nowrap }\n"
	"i { display: inline-block; width: 10px; height: 10px; border-radius: 2px; margin-right: 8px;"
	" background: var(--c) }\n"
	"div > svg { width: 100%; min-width: 0; display: block } rect { fill: var(--c, var(--bar)) }\n"
	"text { font-size: 11px; fill: var(--dim) } text.on { fill: #fff; pointer-events: none }\n"
	"line { stroke: var(--ink); stroke-dasharray: 2 3 }\n"
	".timeline { display: grid; grid-template-columns: 60px 1fr; margin: 8px 0 6px }\n"
	".timeline p { font-size: 11px; line-height: 18px; height: 22px; color: var(--dim) }\n"
	".lane { --c: var(--lane) } .axis { --c: var(--rule) } .unknown { --c: #7d8696 }\n"
	".running { --c: #21875a } .faulting { --c: #7f8a1c } .interrupted { --c: #c2409a }\n"
	".preempted { --c: #d2452f } .woken { --c: #c47a0a } .blocked { --c: #3d72d1 }\n"
	".lock { --c: #7d4fd1 } .call { --c: #1d8799 } .unborn { --c: #8a6d4f }\n"
	".reclaim { --c: #a3641f } .throttled { --c: #b3261e }\n"
	".link { margin-top: 10px; padding-top: 8px; border-top: 1px solid var(--rule) }\n"
	".link h4 { font-size: 13px; margin: 0 } .link code { white-space: pre-wrap }\n"
	".plot { display: grid; grid-template-columns: 60px 1fr }\n"
	".range { opacity: .35 } .hover { opacity: 0 } .hover:hover { opacity: .2 }\n"
	"@media (max-width: 640px) { body { padding: 12px } .charts { grid-template-columns: 1fr } }\n";

static void cell_write(FILE *out, const json_t *row, const struct column *column)
{
	const char *text = words_of(row, column->key, column->format);

	if (column->format == FORMAT_INDENTED)
		markup_print(out, "<td class=\"nested%s\" style=\"--indent: %d\">%s</td>",
			     json_flag(row, "elided") ? " dim" : "", (int)number_of(row, "indent"),
			     text);
	else
		markup_print(out, "<td class=\"%s\">%s</td>",
			     column->format > FORMAT_THREAD ? "n" : "", text);
}

static void table_write(FILE *out, const struct table *table, const json_t *rows, size_t nr_shown,
			size_t nr_left_out)
{
	const struct table needed = table_for_rows(table, rows, nr_shown);
	const struct column *end = needed.columns + column_count(&needed);

	fprintf(out, "<div class=\"card\"><table class=\"%s\">\n<tr>", table->key);
	for (const struct column *column = needed.columns; column < end; column++)
		markup_print(out, "<th class=\"%s\">%s</th>",
			     column->format > FORMAT_THREAD ? "n" : "", column->title);
	for (size_t i = 0; i < nr_shown; i++) {
		fputs("</tr>\n<tr>", out);
		for (const struct column *column = needed.columns; column < end; column++)
			cell_write(out, json_array_get(rows, i), column);
	}
	fputs("</tr>\n</table>", out);
	if (nr_left_out)
		fprintf(out, "<p class=\"dim\">and %zu more, which --top shows</p>", nr_left_out);
	fputs("</div>\n", out);
}

static void tree_write(FILE *out, const struct table *table, const json_t *tree, size_t nr_paths)
{
	size_t nr_left_out;
	AUTO_JSON *rows = tree_outline(tree, nr_paths, &nr_left_out);

	table_write(out, table, rows, json_array_size(rows), nr_left_out);
}

static void charts_write(FILE *out, const json_t *spans)
{
	json_t *span;
	size_t i;

	json_array_foreach(spans, i, span) {
		if (!json_array_size(json_object_get(span, "histogram")) ||
		    number_of(span, "count") < 2)
			continue;
		markup_print(out, "<div class=\"card charts\"><h3>%s</h3>",
			     words_of(span, "name", FORMAT_TEXT));
		histogram_draw(out, span);
		over_time_draw(out, span);
		fputs("</div>\n", out);
	}
}

static void deadlock_write(FILE *out, const json_t *deadlock)
{
	json_t *wait;
	size_t i;

	markup_print(out, "<div class=\"card\"><h3 class=\"warn\">%s</h3><ul>\n",
		     deadlock_words(deadlock));
	json_array_foreach(json_object_get(deadlock, "cycle"), i, wait)
		markup_print(out, "<li>%s</li>\n", wait_words(wait));
	fputs("</ul></div>\n", out);
}

static void ending_write(FILE *out, const json_t *ending, size_t nr_threads)
{
	AUTO_JSON *lines = ending_outline(ending, nr_threads);
	json_t *line;
	size_t i;

	fputs("<div class=\"card\">\n", out);
	json_array_foreach(lines, i, line) {
		const char *text = json_string_value(json_object_get(line, "text"));

		if (!*text)
			fputs("<br>\n", out);
		else if (json_flag(line, "is_finding"))
			markup_print(out, "<h3 class=\"warn\">%s</h3>\n", text);
		else
			markup_print(out, "<p style=\"padding-left: %dem\">%s</p>\n",
				     2 * (int)number_of(line, "indent"), text);
	}
	fputs("</div>\n", out);
}

/* The timeline's axis is @whole_ns long. */
static void causes_write(FILE *out, const json_t *row, json_int_t whole_ns)
{
	AUTO_JSON *causes = causes_outline(row);
	json_t *cause;
	size_t i;

	timeline_draw(out, row, whole_ns);
	fputs("<table class=\"causes\">\n", out);
	json_array_foreach(causes, i, cause) {
		markup_print(
			out,
			"<tr class=\"%s\"><td><i class=\"%s\"></i>%s</td><td class=\"n\">%s</td>"
			"<td class=\"n\">%s</td><td class=\"dim\">%s</td></tr>\n",
			number_of(cause, "indent") ? "part" : "",
			words_of(cause, "kind", FORMAT_TEXT), words_of(cause, "text", FORMAT_TEXT),
			words_of(cause, "duration_ns", FORMAT_DURATION),
			share_words(number_of(cause, "duration_ns"), number_of(row, "duration_ns")),
			words_of(cause, "detail", FORMAT_TEXT));
		code_write(out, cause, number_of(row, "duration_ns"));
	}
	fputs("</table>", out);
	if (json_flag(row, "blended"))
		fputs("<p class=\"dim\">Short stretches are drawn side by side, not in their order.</p>",
		      out);
}

static void chain_write(FILE *out, const json_t *row, const json_t *rows)
{
	AUTO_JSON *paragraphs = chain_outline(row, rows);
	json_t *paragraph, *line;
	size_t i, j;

	json_array_foreach(paragraphs, i, paragraph) {
		markup_print(out, "<div class=\"link\"><h4 class=\"%s\">%s</h4>\n",
			     json_flag(paragraph, "is_inversion") ? "warn" : "",
			     json_string_value(json_object_get(paragraph, "title")));
		json_array_foreach(json_object_get(paragraph, "lines"), j, line)
			markup_print(out, "<p><code>%s</code></p>\n", json_string_value(line));
		if (json_object_get(paragraph, "link"))
			causes_write(out, json_object_get(paragraph, "link"),
				     number_of(row, "duration_ns"));
		fputs("</div>\n", out);
	}
}

static void explanation_write(FILE *out, const json_t *row, const json_t *rows, bool late)
{
	markup_print(out,
		     "<div class=\"card\"><div class=\"head\"><h3>%s</h3><b>%s%s</b>"
		     "<span class=\"dim\">%s%s</span><code>%s</code></div>\n",
		     words_of(row, "name", FORMAT_TEXT), length_words(row), late ? " late" : "",
		     late ? "due " : "", place_words(row), words_of(row, "fields", FORMAT_TEXT));
	causes_write(out, row, number_of(row, "duration_ns"));
	if (*counter_words(row))
		markup_print(out, "<p class=\"dim\">Counted: %s</p>", counter_words(row));
	markup_print(out, "<p class=\"dim\">%s</p><p class=\"warn\">%s</p>", task_words(row),
		     caveat_words(row));
	chain_write(out, row, rows);
	fputs("</div>\n", out);
}

static void section_write(FILE *out, const struct table *table, const json_t *rows, size_t nr_rows)
{
	size_t nr_shown = MIN(json_array_size(rows), nr_rows), i;
	json_t *row;

	markup_print(out, "<h2 id=\"%s\">%s</h2>\n", table->key, table->title);
	switch (table->shape) {
	case SHAPE_TREE:
		tree_write(out, table, rows, nr_rows);
		break;
	case SHAPE_WHOLE:
		table_write(out, table, rows, json_array_size(rows), 0);
		break;
	case SHAPE_ENDINGS:
		json_array_foreach(rows, i, row)
			ending_write(out, row, nr_rows);
		break;
	case SHAPE_SENTENCES:
		fputs("<div class=\"card\">", out);
		json_array_foreach(rows, i, row)
			markup_print(out, "<p>%s</p>\n", words_of(row, "text", FORMAT_TEXT));
		fputs("</div>\n", out);
		break;
	case SHAPE_DEADLOCKS:
		json_array_foreach(rows, i, row)
			deadlock_write(out, row);
		break;
	case SHAPE_EXPLANATIONS:
	case SHAPE_LATE_STARTS:
		json_array_foreach(rows, i, row)
			explanation_write(out, row, rows, table->shape == SHAPE_LATE_STARTS);
		break;
	default:
		table_write(out, table, rows, nr_shown, json_array_size(rows) - nr_shown);
		if (table->shape == SHAPE_SPANS)
			charts_write(out, rows);
	}
}

void page_write(FILE *out, const json_t *report, size_t nr_rows)
{
	const char *path = words_of(json_object_get(report, "trace"), "path", FORMAT_TEXT);
	const json_t *notes = json_object_get(report, "notes");
	const json_t *flames = json_object_get(report, "flames");
	bool lacks_events = json_array_size(json_object_get(report, "losses")) ||
			    json_array_size(json_object_get(report, "gaps"));
	const struct table *table;

	fprintf(out, "%s%s</style>\n", head, flames ? flames_style : "");
	markup_print(out,
		     "<title>%s: Weft report</title>\n<h1>%s</h1>\n<p class=\"%s\">%s</p>\n<nav>",
		     path, path, lacks_events ? "warn" : "dim", trace_words(report));
	for (table = report_tables; table->key; table++) {
		if (json_array_size(json_object_get(report, table->key)))
			markup_print(out, "<a href=\"#%s\">%s</a>", table->key, table->title);
	}
	fputs(flames ? "<a href=\"#flames\">Flame graphs</a>" : "", out);
	fprintf(out, "%s</nav>\n", json_array_size(notes) ? "<a href=\"#notes\">Notes</a>" : "");
	for (table = report_tables; table->key; table++) {
		if (json_array_size(json_object_get(report, table->key)))
			section_write(out, table, json_object_get(report, table->key), nr_rows);
	}
	if (flames)
		flames_write(out, flames);
	if (json_array_size(notes)) {
		fputs("<h2 id=\"notes\">Notes</h2>\n<div class=\"card\"><ul>\n", out);
		for (size_t i = 0; i < json_array_size(notes); i++)
			markup_print(out, "<li>%s</li>\n",
				     words_of(json_array_get(notes, i), "text", FORMAT_TEXT));
		fputs("</ul></div>\n", out);
	}
	fputs("</html>\n", out);
}
