// SPDX-License-Identifier: MIT
/* The page's flame graphs. Each caller stands above its callees, as it comes first in the text. */
#include <string.h>

#include "tools/present/layout.h"

#define LEVEL_HEIGHT 18

/* A label would show less than three characters in a box that is narrower. */
#define LABELLED_PERCENT 2.5

const char flames_style[] =
	".flame { margin: 4px 0 10px } .flame svg:hover rect { opacity: .7 }\n"
	".flame rect { stroke: var(--card); fill: hsl(var(--hue) var(--saturation, 70%) var(--lightness)) }\n"
	".flame text { fill: #14171c; pointer-events: none }\n"
	".f-running { --hue: 140; --saturation: 45% } .f-blocked { --hue: 218 } .f-runnable { --hue: 10 }\n"
	".k-program { --lightness: 66% } .k-library, .k-cut { --lightness: 80% }\n"
	".k-kernel { --lightness: 84%; --saturation: 16% } .k-state, .k-thread { --lightness: 56% }\n"
	".code td { border: 0; padding: 0 0 6px 18px } .code p { font-weight: 600 }\n"
	".code div { display: grid; grid-template-columns: max-content 1fr; gap: 0 12px; align-items: baseline }\n"
	".code span { text-align: right; color: var(--dim) }\n";

static const char *amount_words(const json_t *node, const char *state, json_int_t nr_spans)
{
	bool is_sampled = !strcmp(state, "running");
	json_int_t count = number_of(node, "count");

	return words("%lld %s%s, %s%s%s", count, is_sampled ? "sample" : "wait",
		     count == 1 ? "" : "s", is_sampled ? "about " : "",
		     duration_words((double)number_of(node, "duration_ns") / (double)nr_spans),
		     nr_spans > 1 ? " for each span" : "");
}

/* Each box is a picture of its own, which cuts its label off. */
static void graph_draw(FILE *out, const json_t *nodes, json_int_t nr_spans)
{
	g_autoptr(GArray) starts = g_array_new(false, true, sizeof(double)); /* by level */
	const char *state = "";
	json_int_t nr_levels = 0;
	double whole_ns = 0;
	json_t *node;
	size_t i;

	json_array_foreach(nodes, i, node) {
		nr_levels = MAX(nr_levels, number_of(node, "depth") + 1);
		whole_ns += number_of(node, "depth") ? 0 : (double)number_of(node, "duration_ns");
	}
	g_array_set_size(starts, (guint)nr_levels + 1);
	fprintf(out, "<svg class=\"flame\" height=\"%lld\" role=\"img\">\n",
		nr_levels * LEVEL_HEIGHT);
	json_array_foreach(nodes, i, node) {
		json_int_t level = number_of(node, "depth");
		double *start = &g_array_index(starts, double, level);
		double width = 100 * (double)number_of(node, "duration_ns") / whole_ns;
		const char *name = words_of(node, "name", FORMAT_TEXT);
		const char *amount = amount_words(node, state = level ? state : name, nr_spans);

		markup_print(
			out,
			"<svg class=\"f-%s k-%s\" x=\"%.3f%%\" width=\"%.3f%%\" y=\"%d\" height=\"%d\">"
			"<rect width=\"100%%\" height=\"%d\"><title>%s: %s</title></rect>",
			state, words_of(node, "kind", FORMAT_TEXT), *start, width,
			(int)level * LEVEL_HEIGHT, LEVEL_HEIGHT, LEVEL_HEIGHT, name, amount);
		if (width >= LABELLED_PERCENT)
			markup_print(out, "<text x=\"4\" y=\"13\">%s</text>",
				     level ? name : words("%s: %s", name, amount));
		fputs("</svg>\n", out);
		start[1] = *start;
		*start += width;
	}
	fputs("</svg>\n", out);
}

static void cohort_draw(FILE *out, const json_t *cohort, const char *adjective)
{
	json_int_t count = number_of(cohort, "count");
	const char *most = words_of(cohort, "max_ns", FORMAT_DURATION);

	if (!cohort)
		return;
	if (count == 1)
		markup_print(out, "<p class=\"dim\">The %s one, of %s", adjective, most);
	else
		markup_print(out, "<p class=\"dim\">The %lld %s ones, of %s to %s",
			     (long long)count, adjective,
			     words_of(cohort, "min_ns", FORMAT_DURATION), most);
	if (!json_array_size(json_object_get(cohort, "nodes"))) {
		fputs(": no stack</p>\n", out);
		return;
	}
	fputs("</p>\n", out);
	graph_draw(out, json_object_get(cohort, "nodes"), count);
}

static void whole_draw(FILE *out, const json_t *nodes, const char *title)
{
	if (!json_array_size(nodes))
		return;
	fprintf(out, "<div class=\"card\"><h3>%s</h3>\n", title);
	graph_draw(out, nodes, 1);
	fputs("</div>\n", out);
}

void flames_write(FILE *out, const json_t *flames)
{
	json_t *span;
	size_t i;

	fputs("<h2 id=\"flames\">Flame graphs</h2>\n"
	      "<p class=\"dim\">A box is as wide as its time, and stands above what it calls. Green runs,"
	      " blue is blocked, and red waits for a CPU. Libraries are paler, and the kernel is grey.</p>\n",
	      out);
	json_array_foreach(json_object_get(flames, "spans"), i, span) {
		markup_print(out, "<div class=\"card\"><h3>%s</h3>\n",
			     words_of(span, "name", FORMAT_TEXT));
		cohort_draw(out, json_object_get(span, "slow"), "slowest");
		cohort_draw(out, json_object_get(span, "fast"), "fast");
		fputs("</div>\n", out);
	}
	whole_draw(out, json_object_get(flames, "running"), "Where the threads ran");
	whole_draw(out, json_object_get(flames, "waiting"), "Where the threads waited");
}
