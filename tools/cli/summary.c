// SPDX-License-Identifier: MIT
#include "tools/cli/summary.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/base/gap-causes.h"
#include "daemon/event/binary-map.h"
#include "tools/cli/control.h"
#include "tools/cli/streaming.h"

/*
 * A few events take the spare rings in any program, as when a thread starts or ends. The summary
 * names them only if they are all, or are more than one part in so many and not just a few.
 */
#define SPARE_FRACTION 100
#define FEW_SPARED 10

static const struct {
	const char *key;
	const char *text;
} losses[] = {
	{ "full", "the buffers were full. Enlarge them, or let programs wait for room." },
	{ "overwritten", "overwritten by newer events before they were read." },
	{ "too_large", "too large for a block of the buffer." },
	{ "no_ring", "no ring was free for them, as with over 32 threads that have no rseq." },
	{ "unmapped",
	  "a program could not map the buffers. Look at its limits on memory, and the age of its libweft." },
	{ "unregistered",
	  "the registry is full, or they are past a limit: 255 bytes in a name, 128 fields, 64 KiB of description." },
	{ "no_buffers",
	  "their program had no buffers: it began while the daemon was stopped or dead, or there was no memory." },
	{ "damaged",
	  "damaged in the buffers, where something wrote over them; there may be more." },
	{ "skipped",
	  "the kernel skipped them. They fired within another event, or are returns of too many calls at once." },
	{ "unread", "calls, probes or switches came faster than weft could read them." },
	{ "unread_stacks", "stacks came faster than weft could unwind them." },
	{ "unwritten", "the trace could not be written." },
	{ "unsent", "not sent, because the relay was out of reach or too slow." },
	{ "unconfirmed",
	  "the relay has not confirmed them, though it may have some, or get them later." },
};

const char *loss_text(const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
		if (!strcmp(losses[i].key, key))
			return losses[i].text;
	}
	return key;
}

uint64_t status_total(const json_t *status, const char *key)
{
	uint64_t total = 0;
	json_t *channel;
	size_t i;

	json_array_foreach(json_object_get(status, "channels"), i, channel)
		total += json_count(channel, key) +
			 json_count(json_object_get(channel, "lost"), key);
	return total;
}

uint64_t status_lost(const json_t *status)
{
	uint64_t lost = 0;

	for (size_t i = 0; i < ARRAY_SIZE(losses); i++)
		lost += status_total(status, losses[i].key);
	return lost;
}

bool status_is_whole(const json_t *status)
{
	return json_is_null(json_object_get(status, "write_error")) &&
	       !status_total(status, "unconfirmed");
}

static json_t *enabled_rules(const json_t *status)
{
	json_t *rules = json_array(), *channel, *rule;
	size_t i, j;

	json_array_foreach(json_object_get(status, "channels"), i, channel) {
		json_array_foreach(json_object_get(channel, "rules"), j, rule) {
			if (json_flag(channel, "enabled") && json_flag(rule, "enabled"))
				json_array_append(rules, rule);
		}
	}
	return rules;
}

size_t status_nr_rules(const json_t *status)
{
	AUTO_JSON *rules = enabled_rules(status);

	return json_array_size(rules);
}

bool status_any_match(const json_t *status)
{
	AUTO_JSON *rules = enabled_rules(status);
	bool any = false;
	json_t *rule;
	size_t i;

	json_array_foreach(rules, i, rule)
		any |= json_count(rule, "matches") != 0;
	return any;
}

bool status_is_narrowed(const json_t *status)
{
	AUTO_JSON *rules = enabled_rules(status);
	bool narrowed = false;
	const char *attribute;
	json_t *item;
	size_t i;

	json_array_foreach(rules, i, item)
		narrowed |= json_is_string(json_object_get(item, "filter"));
	json_object_foreach(json_object_get(status, "trackers"), attribute, item)
		narrowed |= json_is_array(item);
	return narrowed;
}

const char *missing_text(char text[80], uint64_t nr_lost, size_t nr_gaps)
{
	const char *plural = nr_gaps == 1 ? "" : "s";

	if (!nr_gaps)
		snprintf(text, 80, "%" PRIu64 " lost", nr_lost);
	else if (nr_lost)
		snprintf(text, 80, "%" PRIu64 " lost, and more missing in %zu gap%s", nr_lost,
			 nr_gaps, plural);
	else
		snprintf(text, 80, "an unknown number missing in %zu gap%s", nr_gaps, plural);
	return text;
}

size_t status_nr_gaps(const json_t *status, const char *domain)
{
	size_t count = 0, i;
	json_t *gap;

	json_array_foreach(json_object_get(status, "gaps"), i, gap)
		count += !domain || !strcmp(text_of(gap, "domain"), domain);
	return count;
}

/* Formats a member that holds a date in nanoseconds. The text lasts until the block ends. */
#define DATE_TEXT(object, key) DATE_NS_TEXT(json_count(object, key))

const char *date_ns_text(char text[48], uint64_t ns)
{
	time_t seconds = (time_t)(ns / NS_PER_S);
	size_t length = strftime(text, 32, "%F %T", localtime(&seconds));

	snprintf(text + length, 16, ".%09u", (unsigned int)(ns % NS_PER_S));
	return text;
}

void gaps_print(const json_t *status, const char *lead, void (*print)(const char *format, ...))
{
	json_t *gap;
	size_t i;

	json_array_foreach(json_object_get(status, "gaps"), i, gap) {
		bool is_open = json_is_null(json_object_get(gap, "end_ns"));

		print("%sevents of %s, from %s %s%s. %s", lead, text_of(gap, "subject"),
		      DATE_TEXT(gap, "begin_ns"), is_open ? "on" : "to ",
		      is_open ? "" : DATE_TEXT(gap, "end_ns"), text_of(gap, "detail"));
	}
}

static bool lost_is_upper_bound(const json_t *status)
{
	bool any = false;
	json_t *channel;
	size_t i;

	json_array_foreach(json_object_get(status, "channels"), i, channel)
		any |= json_flag(channel, "lost_is_upper_bound");
	return any;
}

static void counts_print(const json_t *status)
{
	uint64_t spared = status_total(status, "through_spares");
	uint64_t recorded = status_total(status, "recorded");
	uint64_t waited_ns = status_total(status, "waited_ns");

	say("events:  %" PRIu64 " recorded, %s", recorded,
	    MISSING_TEXT(status_lost(status), status_nr_gaps(status, NULL)));
	for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
		if (status_total(status, losses[i].key))
			say("         %" PRIu64 " lost: %s", status_total(status, losses[i].key),
			    losses[i].text);
	}
	if (lost_is_upper_bound(status))
		say("         That is an upper bound: it may include kernel events that a filter or tracking leaves out.");
	if (spared &&
	    (spared == recorded || (spared >= FEW_SPARED && spared > recorded / SPARE_FRACTION)))
		say("spare:   %" PRIu64 " event%s took the spare rings, which are slower than rseq",
		    spared, spared == 1 ? "" : "s");
	if (waited_ns)
		say("waited:  %.1f ms for room in the buffers, over all threads",
		    (double)waited_ns / NS_PER_MS);
}

/*
 * "*" and the map of binaries have nothing to match if no program has run. The daemon adds the rule
 * for shared locks itself.
 */
static bool should_match(const json_t *status, const char *name)
{
	bool fits_any_program = !strcmp(name, "*") || !strcmp(name, "lttng_ust_statedump:*") ||
				!strcmp(name, "lttng_ust_lib:*");

	return strcmp(name, SHARED_LOCK_EVENT) != 0 &&
	       (json_count(status, "programs") || !fits_any_program);
}

static void unmatched_print(const json_t *rule)
{
	const char *nearest = texts_join(json_object_get(rule, "nearest"), ", ");

	say("warning: \"%s\" matched none of the events%s%s%s%s", text_of(rule, "name"),
	    json_is_integer(json_object_get(rule, "level")) ? " at its log level" : "",
	    json_array_size(json_object_get(rule, "exclusions")) ? " that it does not exclude" : "",
	    *nearest ? "; the nearest are " : "", nearest);
}

void summary_print(const json_t *status)
{
	counts_print(status);
	warnings_print(status);
}

void warnings_print(const json_t *status)
{
	const char *write_error = json_string_value(json_object_get(status, "write_error"));
	AUTO_JSON *rules = enabled_rules(status);
	json_t *item, *rule;
	size_t i, j;

	gaps_print(status, "gap:     ", say);
	if (json_is_object(json_object_get(status, "relay"))) {
		AUTO_FREE char *link = streaming_link_text(status);

		say("relay:   %s", link);
	}
	if (write_error)
		say("error:   writing the trace failed: %s", write_error);
	json_array_foreach(json_object_get(status, "notes"), i, item) {
		AUTO_FREE char *note = wire_bytes(item);

		say("warning: %s", note);
	}
	json_array_foreach(rules, i, rule) {
		if (json_object_get(rule, "refusal"))
			say("warning: %s", text_of(rule, "refusal"));
		else if (!json_count(rule, "matches") &&
			 should_match(status, text_of(rule, "name")))
			unmatched_print(rule);
		json_array_foreach(json_object_get(rule, "missing_fields"), j, item)
			say("warning: no event that \"%s\" matches has the field \"%s\", which its filter needs",
			    text_of(rule, "name"), item_text(item));
	}
}

/* A reset may have cost no event at all. */
static bool gaps_are_only_possible(const json_t *snapshot)
{
	json_t *gap;
	size_t i;

	json_array_foreach(json_object_get(snapshot, "gaps"), i, gap) {
		if (strcmp(text_of(gap, "cause"), gap_causes[GAP_NOT_WRITTEN_BACK].token) != 0)
			return false;
	}
	return i;
}

void snapshot_describe(const json_t *snapshot, void (*print)(const char *format, ...))
{
	uint64_t nr_lost = json_count(snapshot, "lost");
	bool is_possible = gaps_are_only_possible(snapshot);

	print("events:  %" PRIu64 " written, %" PRIu64 " earlier ones gone, %s%s",
	      json_count(snapshot, "events"), json_count(snapshot, "earlier"),
	      is_possible && !nr_lost ?
		      "" :
		      MISSING_TEXT(nr_lost, is_possible ? 0 : status_nr_gaps(snapshot, NULL)),
	      !is_possible ? "" :
	      nr_lost	   ? ", and the last may be missing" :
			     "and the last may be missing");
	gaps_print(snapshot, "gap:     ", print);
	if (json_count(snapshot, "window_begin_ns") > json_count(snapshot, "window_end_ns"))
		print("window:  there is no time that all CPUs cover");
	else
		print("window:  all CPUs cover %s to %s", DATE_TEXT(snapshot, "window_begin_ns"),
		      DATE_TEXT(snapshot, "window_end_ns"));
}
