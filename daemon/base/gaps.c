// SPDX-License-Identifier: MIT
#include "daemon/base/gaps.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/notes.h"
#include "daemon/base/wake.h"

#define AND_OTHERS ", and others"

/* A kind is a cause in one domain. Those from GAP_LOCKDOWN to GAP_CPU_UNREAD are the kernel's
 * alone. */
#define NR_GAP_KINDS (2 * NR_GAP_CAUSES - (GAP_CPU_UNREAD - GAP_LOCKDOWN + 1))
_Static_assert(NR_GAP_KINDS <= MAX_GAPS, "a list that overflows must have two gaps of a kind");

#define for_each_gap(gap, list) \
	for (struct gap *gap = (list)->items; gap && gap < (list)->items + (list)->count; gap++)

static void notes_unlock(struct notes **notes)
{
	pthread_mutex_unlock(&(*notes)->lock);
}

/* Holds the lock until the end of the enclosing block, and declares the gaps under @name. */
#define LOCKED_GAPS(name, notes)                                                       \
	struct notes *locked __attribute__((cleanup(notes_unlock), unused)) = (notes); \
	struct gaps *name = (pthread_mutex_lock(&(notes)->lock), &(notes)->gaps)

/* The main thread then has the session store its gaps. */
static void gap_mark_changed(struct gap_list *list, struct gap *gap)
{
	gap->serial = ++list->serial;
	wake_main_thread();
}

static void gap_remove(struct gap_list *list, struct gap *gap)
{
	memmove(gap, gap + 1, (size_t)(list->items + --list->count - gap) * sizeof(*gap));
}

static struct gap *gap_append(struct gap_list *list, const struct gap *gap)
{
	list->items = must(reallocarray(list->items, list->count + 1, sizeof(*gap)));
	return memcpy(&list->items[list->count++], gap, sizeof(*gap));
}

static bool gaps_are_akin(const struct gap *a, const struct gap *b)
{
	return a->cause == b->cause && a->domain == b->domain;
}

static void gap_extend(struct gap_list *list, struct gap *gap, const struct gap *more)
{
	gap->begin_ns = MIN(gap->begin_ns, more->begin_ns);
	gap->end_ns = MAX(gap->end_ns, more->end_ns);
	if (gap->uid != more->uid)
		gap->uid = GAP_ANY_USER;
	if (strcmp(gap->subject, more->subject) != 0 && !strstr(gap->subject, AND_OTHERS))
		memcpy(gap->subject + strnlen(gap->subject, GAP_SUBJECT_BYTES - sizeof(AND_OTHERS)),
		       AND_OTHERS, sizeof(AND_OTHERS));
	gap_mark_changed(list, gap);
}

/* Makes room, and still covers all that was covered. Returns false if no two gaps would do. */
static bool oldest_join(struct gap_list *list, bool closed_only)
{
	for_each_gap(gap, list) {
		for (struct gap *other = gap + 1; other < list->items + list->count; other++) {
			if (!gaps_are_akin(gap, other) ||
			    (closed_only && MAX(gap->end_ns, other->end_ns) == GAP_OPEN))
				continue;
			gap_extend(list, gap, other);
			gap_remove(list, other);
			return true;
		}
	}
	return false;
}

static void gap_add(struct gap_list *list, const struct gap *added)
{
	for_each_gap(gap, list) {
		if (!gaps_are_akin(gap, added) || gap->uid != added->uid ||
		    gap->begin_ns > added->end_ns || added->begin_ns > gap->end_ns ||
		    strcmp(gap->subject, added->subject) != 0)
			continue;
		if (added->begin_ns < gap->begin_ns || added->end_ns > gap->end_ns)
			gap_extend(list, gap, added);
		return;
	}
	gap_mark_changed(list, gap_append(list, added));
	if (list->count > MAX_GAPS && !oldest_join(list, true))
		oldest_join(list, false);
}

/* An open gap that fails this test is kept, since it may last until the next start. */
static bool gap_counts(const struct gaps *gaps, const struct gap *gap)
{
	return gap->begin_ns < gaps->stopped_ns && gap->end_ns >= gaps->began_ns;
}

static void gaps_sift(struct gaps *gaps)
{
	for (size_t i = gaps->list.count; i--;) {
		struct gap *gap = &gaps->list.items[i];

		if (gap->end_ns != GAP_OPEN && !gap_counts(gaps, gap))
			gap_remove(&gaps->list, gap);
	}
}

void gap_note(struct notes *notes, const struct gap *gap, const char *format, ...)
{
	LOCKED_GAPS(gaps, notes);
	struct gap added = *gap;
	va_list args;

	va_start(args, format);
	vsnprintf(added.subject, sizeof(added.subject), format, args);
	va_end(args);

	if (added.domain == DOMAIN_KERNEL)
		added.uid = GAP_ANY_USER;
	added.end_ns = MAX(added.end_ns, added.begin_ns);
	added.begin_ns = MAX(added.begin_ns, gaps->began_ns);
	if (added.end_ns == GAP_OPEN || gap_counts(gaps, &added))
		gap_add(&gaps->list, &added);
}

void gaps_end(struct notes *notes, enum gap_cause cause, uint64_t end_ns, const char *subject)
{
	LOCKED_GAPS(gaps, notes);

	for_each_gap(gap, &gaps->list) {
		if (gap->cause != cause || gap->end_ns != GAP_OPEN ||
		    (subject && strncmp(gap->subject, subject, GAP_SUBJECT_BYTES - 1) != 0))
			continue;
		gap->end_ns = MAX(end_ns, gap->begin_ns);
		gap_mark_changed(&gaps->list, gap);
	}
	gaps_sift(gaps);
}

void gaps_start(struct notes *notes, uint64_t ns)
{
	LOCKED_GAPS(gaps, notes);

	for_each_gap(gap, &gaps->list) {
		if (gap_counts(gaps, gap))
			continue;
		gap->begin_ns = ns;
		gap_mark_changed(&gaps->list, gap);
	}
	gaps->began_ns = gaps->began_ns ? gaps->began_ns : ns;
	gaps->stopped_ns = GAP_OPEN;
}

void gaps_stop(struct notes *notes, uint64_t ns)
{
	LOCKED_GAPS(gaps, notes);

	gaps->stopped_ns = MIN(gaps->stopped_ns, ns);
}

void gaps_clear(struct notes *notes, uint64_t ns)
{
	LOCKED_GAPS(gaps, notes);

	if (!gaps->began_ns)
		return;
	gaps->began_ns = ns;
	for_each_gap(gap, &gaps->list)
		gap->begin_ns = MAX(gap->begin_ns, ns);
	gaps_sift(gaps);
	gaps->list.serial++;
}

uint64_t gaps_began_ns(struct notes *notes)
{
	LOCKED_GAPS(gaps, notes);

	return gaps->began_ns;
}

uint64_t gaps_serial(struct notes *notes)
{
	LOCKED_GAPS(gaps, notes);

	return gaps->list.serial;
}

static int earliest_first(const void *left, const void *right)
{
	const struct gap *a = left, *b = right;

	if (a->begin_ns != b->begin_ns)
		return a->begin_ns < b->begin_ns ? -1 : 1;
	return strcmp(a->subject, b->subject);
}

struct gap_list gaps_select(struct notes *notes, uint64_t from_ns, uint64_t serial)
{
	LOCKED_GAPS(gaps, notes);
	struct gap_list chosen = { .serial = gaps->list.serial };

	for_each_gap(gap, &gaps->list) {
		if (gap_counts(gaps, gap) && gap->end_ns >= from_ns &&
		    (gap->serial > serial || gap->end_ns == GAP_OPEN))
			gap_append(&chosen, gap);
	}
	if (chosen.count)
		qsort(chosen.items, chosen.count, sizeof(*chosen.items), earliest_first);
	return chosen;
}

void gaps_backdate(struct notes *notes, enum gap_cause cause, uint64_t end_ns, uint64_t serial)
{
	LOCKED_GAPS(gaps, notes);

	for_each_gap(gap, &gaps->list) {
		if (gap->cause == cause && gap->end_ns <= end_ns)
			gap->serial = MIN(gap->serial, serial);
	}
}

void gap_list_keep_newer(struct gap_list *list, uint64_t serial)
{
	for (size_t i = list->count; i--;) {
		if (list->items[i].serial <= serial)
			gap_remove(list, &list->items[i]);
	}
}

void gap_list_keep_live(struct gap_list *list)
{
	for (size_t i = list->count; i--;) {
		if (list->items[i].cause == GAP_NOT_PERSISTENT ||
		    list->items[i].cause == GAP_REGION_FULL)
			gap_remove(list, &list->items[i]);
	}
}

static json_t *gap_json(const struct gap *gap, int64_t offset_ns)
{
	return json_pack(
		"{ss ss so? so ss sI so?}", "cause", gap_causes[gap->cause].token, "domain",
		domain_name(gap->domain), "uid",
		gap->uid == GAP_ANY_USER ? NULL : json_integer(gap->uid), "subject",
		wire_text(gap->subject), "detail", gap_causes[gap->cause].detail, "begin_ns",
		(json_int_t)gap->begin_ns + offset_ns, "end_ns",
		gap->end_ns == GAP_OPEN ? NULL : json_integer((json_int_t)gap->end_ns + offset_ns));
}

json_t *gap_list_json(const struct gap_list *list, int64_t epoch_offset_ns)
{
	json_t *array = json_array();

	for_each_gap(gap, list)
		json_array_append_new(array, gap_json(gap, epoch_offset_ns));
	return array;
}

json_t *gaps_save(struct notes *notes)
{
	LOCKED_GAPS(gaps, notes);
	json_t *items = gap_list_json(&gaps->list, 0), *item;
	size_t i;

	json_for_each(items, i, item) {
		json_object_del(item, "detail");
		json_object_set_new(item, "serial",
				    json_integer((json_int_t)gaps->list.items[i].serial));
	}
	return json_pack("{so sI sI sI}", "items", items, "serial", (json_int_t)gaps->list.serial,
			 "began_ns", (json_int_t)gaps->began_ns, "stopped_ns",
			 (json_int_t)gaps->stopped_ns);
}

static uint64_t number_or(const json_t *item, const char *key, uint64_t otherwise)
{
	return json_is_integer(json_object_get(item, key)) ? json_count(item, key) : otherwise;
}

static void gap_restore(struct gap_list *list, const json_t *item)
{
	AUTO_FREE char *token = wire_bytes(json_object_get(item, "cause"));
	AUTO_FREE char *domain = wire_bytes(json_object_get(item, "domain"));
	AUTO_FREE char *subject = wire_bytes(json_object_get(item, "subject"));
	struct gap gap = {
		.cause = GAP_DAEMON_KILLED,
		.domain = strcmp(domain, domain_name(DOMAIN_KERNEL)) ? DOMAIN_USER : DOMAIN_KERNEL,
		.uid = (uid_t)number_or(item, "uid", GAP_ANY_USER),
		.begin_ns = json_count(item, "begin_ns"),
		.end_ns = number_or(item, "end_ns", GAP_OPEN),
		.serial = json_count(item, "serial"),
	};

	for (enum gap_cause cause = 0; cause < NR_GAP_CAUSES; cause++) {
		if (!strcmp(gap_causes[cause].token, token))
			gap.cause = cause;
	}
	snprintf(gap.subject, sizeof(gap.subject), "%s", subject);
	gap_append(list, &gap);
}

void gaps_restore(struct notes *notes, const json_t *saved)
{
	LOCKED_GAPS(gaps, notes);
	json_t *item;
	size_t i;

	json_for_each(json_object_get(saved, "items"), i, item) {
		if (gaps->list.count < MAX_GAPS)
			gap_restore(&gaps->list, item);
	}
	gaps->list.serial = json_count(saved, "serial");
	gaps->began_ns = json_count(saved, "began_ns");
	gaps->stopped_ns = json_count(saved, "stopped_ns");
}
