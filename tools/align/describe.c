// SPDX-License-Identifier: MIT
/* Says how each machine was placed, or why it was not. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

#include "daemon/base/wire.h"
#include "tools/align/clocks.h"

#define NR_STEPS 16

static bool has_followers(const struct clock *clock)
{
	for (guint i = 0; i < alignment->clocks->len; i++) {
		if (clock_at(i) != clock && clock_at(i)->reference == clock)
			return true;
	}
	return false;
}

static const char *status_of(const struct clock *clock)
{
	if (alignment->choice.is_off)
		return "off";
	if (clock->reference != clock)
		return "aligned";
	if (has_followers(clock))
		return "reference";
	for (guint i = 0; i < clock->links->len; i++) {
		if (((struct link *)clock->links->pdata[i])->is_contradicted)
			return "contradicted";
	}
	return clock->is_contradicted ? "contradicted" :
	       clock->links->len      ? "one-way" :
					"no-messages";
}

/* By how much the clock is ahead of the timeline. */
static int64_t offset_ns(const struct clock *clock, int64_t ns)
{
	return ns - clock_to_common(&clock->map, ns);
}

/* The clock's times of its first and its last message on the link. */
static struct range coverage_find(const struct link *link, const struct clock *clock)
{
	struct range covered = { INT64_MAX, INT64_MIN };

	for (guint i = 0; i < link->messages->len; i++) {
		const struct message *message = &g_array_index(link->messages, struct message, i);
		int64_t ns = message->to == clock ? message->received_ns : message->sent_ns;

		covered = (struct range){ MIN(covered.least_ns, ns), MAX(covered.most_ns, ns) };
	}
	return covered;
}

static json_t *samples_describe(const struct clock *clock)
{
	json_t *samples = json_array();

	for (int i = 0; i <= NR_STEPS; i++) {
		int64_t ns = clock->last_ns -
			     (clock->last_ns - clock->first_ns) / NR_STEPS * (NR_STEPS - i);

		json_array_append_new(samples, json_pack("[III]", (json_int_t)ns,
							 (json_int_t)offset_ns(clock, ns),
							 (json_int_t)clock_error_ns(clock, ns)));
	}
	return samples;
}

/* The mean over the time that the messages cover. */
static void drift_describe(json_t *row, const struct clock *clock, struct range covered)
{
	double own_ns = (double)(covered.most_ns - covered.least_ns);
	double common_ns = (double)(clock_to_common(&clock->map, covered.most_ns) -
				    clock_to_common(&clock->map, covered.least_ns));
	double error_ns = (double)clock_error_ns(clock, covered.least_ns) +
			  (double)clock_error_ns(clock, covered.most_ns);

	if (common_ns <= 2 * error_ns)
		return;
	json_object_update_new(
		row,
		json_pack("{sf sf}", "drift_ppm", 1e6 * (own_ns / common_ns - 1), "drift_error_ppm",
			  1e6 * own_ns * (1 / (common_ns - error_ns) - 1 / common_ns)));
}

static double wander_ppm(const struct clock *clock)
{
	double most = 0;

	for (const struct link *link; (link = route_first(clock, clock->reference));
	     clock = link_other(link, clock))
		most = MAX(most, MAX(link->corridors[0].wander, link->corridors[1].wander));
	return most * 1e6;
}

static void fit_describe(json_t *row, const struct clock *clock)
{
	const struct link *link = route_first(clock, clock->reference);
	const struct clock *via = link_other(link, clock);
	struct range covered = coverage_find(link, clock);
	int64_t middle_ns = covered.least_ns + (covered.most_ns - covered.least_ns) / 2;
	int64_t inner_ns = clock_worst_error_ns(clock, covered.least_ns, covered.most_ns);
	int64_t worst_ns = clock_worst_error_ns(clock, clock->first_ns, clock->last_ns);

	json_object_update_new(
		row,
		json_pack("{so so* sI sI sI sf sI so}", "reference",
			  wire_text(clock->reference->name), "via",
			  via == clock->reference ? NULL : wire_text(via->name), "offset_ns",
			  (json_int_t)offset_ns(clock, middle_ns), "error_ns", (json_int_t)inner_ns,
			  "worst_error_ns", (json_int_t)MAX(worst_ns, inner_ns), "wander_ppm",
			  wander_ppm(clock), "pieces",
			  (json_int_t)(clock->map.knots->len > 1 ? clock->map.knots->len + 1 : 1),
			  "samples", samples_describe(clock)));
	drift_describe(row, clock, covered);
}

static void drift_append(GString *text, const json_t *row)
{
	double error_ppm = json_real_value(json_object_get(row, "drift_error_ppm"));
	int nr_digits = error_ppm > 0 ? (int)CLAMP(ceil(-log10(error_ppm / 2)), 0, 6) : 0;
	double step = pow(10, -nr_digits);

	if (error_ppm > 0)
		g_string_append_printf(text, ", and drifts by %+.*f +/- %.*f ppm", nr_digits,
				       json_real_value(json_object_get(row, "drift_ppm")),
				       nr_digits, step * ceil(error_ppm / step + 0.5));
	else
		g_string_append(text, ", with a drift that so few messages do not show");
}

static char *error_text(int64_t error_ns)
{
	struct range range = { 0, error_ns };

	return grained_text(range_round(range).most_ns, range_grain_ns(range));
}

static void fit_append(GString *text, const struct clock *clock, const json_t *row)
{
	const struct clock *via = link_other(route_first(clock, clock->reference), clock);
	int64_t ns = json_integer_value(json_object_get(row, "offset_ns"));
	int64_t error_ns = (int64_t)json_count(row, "error_ns");
	g_autofree char *offset =
		grained_text(ABS(ns), range_grain_ns((struct range){ 0, error_ns }));
	g_autofree char *error = error_text(error_ns);
	g_autofree char *worst = error_text((int64_t)json_count(row, "worst_error_ns"));

	g_string_append_printf(text, "is %s %s %s", offset, ns < 0 ? "behind" : "ahead of",
			       clock->reference->name);
	drift_append(text, row);
	g_string_append_printf(text, ". Its times are right within %s", error);
	if (strcmp(error, worst) != 0)
		g_string_append_printf(text, " amid the messages, and %s outside them", worst);
	if (via != clock->reference)
		g_string_append_printf(text, ", by way of %s", via->name);
}

static json_t *clock_tell(const struct clock *clock, const json_t *row)
{
	static const char *const reasons[][2] = {
		{ "off", "keeps its own dates" },
		{ "reference", "is the reference" },
		{ "contradicted", "is not aligned, since its messages contradict each other" },
		{ "one-way", "is not aligned, since its messages went only one way" },
		{ "no-messages", "is not aligned, since no message to or from it was found" },
	};
	g_autoptr(GString) text = g_string_new("");

	g_string_printf(text, "%s ", clock->name);
	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
		if (!strcmp(status_of(clock), reasons[i][0]))
			g_string_append(text, reasons[i][1]);
	}
	if (clock->reference != clock)
		fit_append(text, clock, row);
	if (json_object_get(row, "moved_ns"))
		g_string_append(text, ". It is moved so that no message arrives early");
	if (clock->links->len)
		g_string_append_printf(text, ". Messages: %" PRIu64 " sent, %" PRIu64 " received",
				       clock->nr_sent, clock->nr_received);
	return wire_text(g_string_append_c(text, '.')->str);
}

json_t *align_describe(void)
{
	json_t *rows = clock_maps ? json_array() : NULL;

	for (guint i = 0; rows && i < alignment->clocks->len; i++) {
		const struct clock *clock = clock_at(i);
		json_t *row = json_pack(
			"{so so? so? ss sI sI}", "machine", wire_text(clock->name), "host",
			clock->map.host ? wire_text(clock->map.host) : NULL, "boot_id",
			clock->map.boot_id ? wire_text(clock->map.boot_id) : NULL, "status",
			status_of(clock), "sent", (json_int_t)clock->nr_sent, "received",
			(json_int_t)clock->nr_received);

		if (clock->reference != clock)
			fit_describe(row, clock);
		else if (clock->map.knots->len)
			json_object_set_new(row, "moved_ns",
					    json_integer(-offset_ns(clock, clock->first_ns)));
		json_object_set_new(row, "text", clock_tell(clock, row));
		json_array_append_new(rows, row);
	}
	return rows;
}

static PRINTF_LIKE(3) void note(json_t *notes, const char *code, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	json_array_append_new(notes, json_pack("{ss so}", "code", code, "text", wire_text(text)));
}

static void links_note(json_t *notes)
{
	for (guint i = 0; i < alignment->links->len; i++) {
		const struct link *link = alignment->links->pdata[i];
		const char *from = link->ends[0]->name, *to = link->ends[1]->name;

		if (link->is_contradicted)
			note(notes, "contradicted",
			     "The messages between %s and %s contradict each other, so no time between the two is given. "
			     "A key may have been used twice, or a board suspended. If a clock was slewed fast, raise --wander.",
			     from, to);
		else if (!link->is_bounded && !clocks_are_aligned(link->ends[0], link->ends[1]))
			note(notes, "one-way",
			     "Messages went only from %s to %s, which bounds nothing, so no time between the two is given.",
			     from, to);
	}
}

static void cures_note(json_t *notes)
{
	bool has_ring = false, lacks_headers = false;

	for (guint i = 0; i < alignment->clocks->len; i++) {
		has_ring |= clock_at(i)->is_contradicted;
		lacks_headers |= clock_at(i)->has_packets && !clock_at(i)->has_headers;
	}
	if (has_ring)
		note(notes, "contradicted",
		     "The messages that went round three or more machines contradict each other.");
	note(notes, "unaligned",
	     "Not all clocks are aligned, so the order of those machines' events is not known, and no span between them has a time. %s",
	     alignment->choice.is_off ?
		     "Leave out --no-align to align them." :
		     "Record each with --packets, or give --span A,B,KEY for a message in each direction.");
	if (lacks_headers)
		note(notes, "no-headers",
		     "Packets have their headers only if the kernel module records them.");
	if (alignment->has_repeated_keys && !alignment->choice.is_off)
		note(notes, "repeated-keys",
		     "The keys of a --span repeat, so they cannot align clocks.");
}

void align_note(json_t *notes)
{
	bool is_whole = true;
	double most_ppm = 0;

	if (!clock_maps)
		return;
	for (guint i = 0; i < alignment->clocks->len; i++) {
		const struct clock *clock = clock_at(i);

		is_whole &= clock->reference == clock_at(0)->reference;
		if (clock->reference != clock)
			most_ppm = MAX(most_ppm, wander_ppm(clock));
	}
	if (most_ppm > 0)
		note(notes, "aligned",
		     "The bounds hold if the drift between two clocks varied by at most %.6g ppm, %s.",
		     most_ppm,
		     most_ppm > 1.001 * alignment->choice.wander_ppm ?
			     "which is four times what the messages show" :
			     "which --wander sets");
	if (most_ppm > 0 && alignment->is_thinned)
		note(notes, "many-packets",
		     "Only a sample of the packets was used. Another may seem to arrive early, within the bound.");
	links_note(notes);
	if (!is_whole)
		cures_note(notes);
}
