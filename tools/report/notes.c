// SPDX-License-Identifier: MIT
/* What the trace lacks, and how to record it. Each note has a code, for programs. */
#include <inttypes.h>
#include <stdarg.h>

#include "tools/report/analysis.h"

/* A cause is worth a note if it takes more than one such part of a slow span. */
#define TELLING_FRACTION 10

static PRINTF_LIKE(3) void note(struct analysis *analysis, const char *code, const char *format,
				...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	json_array_append_new(json_object_get(analysis->report, "notes"),
			      json_pack("{ss so}", "code", code, "text", wire_text(text)));
}

static size_t row_count(const struct analysis *analysis, const char *table)
{
	return json_array_size(json_object_get(analysis->report, table));
}

static json_int_t column_total(const struct analysis *analysis, const char *table, const char *key)
{
	json_int_t total = 0;
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(analysis->report, table), i, row)
		total += json_integer_value(json_object_get(row, key));
	return total;
}

static bool cause_is(const json_t *cause, enum cause_kind kind, const char *what)
{
	const char *found = json_string_value(json_object_get(cause, "what"));

	return !g_strcmp0(json_string_value(json_object_get(cause, "kind")),
			  cause_kind_name(kind)) &&
	       (!what || (found && g_str_has_prefix(found, what)));
}

/*
 * Returns whether a cause of @kind takes a large part of some slow span. Unless @what is NULL, the
 * name of the cause's system call must start with it.
 */
static bool cause_tells(const struct analysis *analysis, enum cause_kind kind, const char *what)
{
	const char *table = row_count(analysis, "lives") ? "lives" : "slowest";
	json_t *row, *cause;
	size_t i, j;

	json_array_foreach(json_object_get(analysis->report, table), i, row) {
		json_array_foreach(json_object_get(row, "causes"), j, cause) {
			if (cause_is(cause, kind, what) &&
			    json_integer_value(json_object_get(cause, "duration_ns")) >
				    json_integer_value(json_object_get(row, "duration_ns")) /
					    TELLING_FRACTION)
				return true;
		}
	}
	return false;
}

static bool rivals_are_unknown(const struct analysis *analysis)
{
	const char *table = row_count(analysis, "lives") ? "lives" : "slowest";
	json_t *row, *cause;
	size_t i, j;

	json_array_foreach(json_object_get(analysis->report, table), i, row) {
		uint64_t unknown_ns = 0;

		json_array_foreach(json_object_get(row, "causes"), j, cause) {
			if (g_str_has_suffix(json_string_value(json_object_get(cause, "text")),
					     " or others"))
				unknown_ns += json_count(cause, "duration_ns");
		}
		if (unknown_ns > json_count(row, "duration_ns") / TELLING_FRACTION)
			return true;
	}
	return false;
}

/* Whether some stream has lost only stacks, or else other events. */
static bool has_losses(const struct analysis *analysis, bool of_stacks)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(analysis->report, "losses"), i, row) {
		if (json_flag(row, "only_stacks") == of_stacks)
			return true;
	}
	return false;
}

static void losses_note(struct analysis *analysis)
{
	json_int_t nr_near = column_total(analysis, "spans", "near_loss");

	if (has_losses(analysis, true))
		note(analysis, "stacks-lost",
		     "Some stacks were lost, so samples are too few, and some waits have no code. No other "
		     "figure depends on them.");
	if (has_losses(analysis, false))
		note(analysis, "lost",
		     "Events were lost, so counts are low. The trace does not say why. The summary of "
		     "\"weft record\" or \"weft stop\" gives each cause and its cure.");
	if (row_count(analysis, "gaps"))
		note(analysis, "gaps", "The trace has gaps, so counts may be low.");
	if (analysis->events.lives.pauses->len)
		note(analysis, "paused",
		     "The session was stopped for a time, or some rule was disabled. What happened across that "
		     "has no time.");
	if (analysis->events.is_live && !analysis->events.is_over)
		note(analysis, "live",
		     "The session is still recording, so a span with no end gets no time. Stop it first.");
	if (column_total(analysis, "unfreed", "unsure_count"))
		note(analysis, "unsure-blocks",
		     "The unsure blocks may have been freed by an event that is missing, or by an exec. "
		     "Record with --malloc, and with no loss.");
	if (analysis->events.nr_earlier_events || analysis->events.nr_earlier_chunks)
		note(analysis, "begins-late",
		     "The trace begins later than the recording did, so counts cover only its own time.");
	if (analysis->events.window.is_placed)
		note(analysis, "range",
		     "The report covers only the time that --begin and --end select, so a span may lack its "
		     "beginning or its end, and one that covers all of it is seen only without --begin%s.",
		     row_count(analysis, "unfreed") ? ", and a block may be freed later" : "");
	if (analysis->events.has_overlap)
		note(analysis, "overlap",
		     "Several recordings in this folder cover the same time, so events may be counted "
		     "twice. Name one of them.");
	if (nr_near)
		note(analysis, "spans-near-loss",
		     "%lld of the spans have no time, because their other event may have been lost%s.",
		     nr_near, analysis->events.kept.is_sieved ? " or left out" : "");
	if (column_total(analysis, "counters", "unread"))
		note(analysis, "counters-unread",
		     "Some counters could not be read, and those spans are left out of their means. "
		     "Record fewer at once with -t.");
	if (analysis->nr_untracked_blocks)
		note(analysis, "too-many-blocks",
		     "Too many blocks were live at once, so %" PRIu64
		     " allocations were not followed.",
		     analysis->nr_untracked_blocks);
}

static void kernel_note(struct analysis *analysis)
{
	const bool *has = analysis->events.declared_meanings;

	if (analysis->events.lockdown && !has[MEANING_TIMER_ENTRY])
		note(analysis, "lockdown",
		     "The kernel was in lockdown (%s), so the trace has no timers, block requests or "
		     "page faults. Boot with lockdown=integrity to record them.",
		     analysis->events.lockdown);
	if (!has[MEANING_SWITCH] && (has[MEANING_THREAD_OFF] || has[MEANING_THREAD_ON])) {
		note(analysis, "no-kernel",
		     "Recorded with --kernel, which takes root, the trace would also tell in which call a thread "
		     "blocked, who woke it and what that thread did, how long it then waited for a CPU, "
		     "and which other programs and interrupts took its CPU.");
		return;
	}
	if (!has[MEANING_SWITCH]) {
		note(analysis, "no-scheduler",
		     "The trace has no scheduler events, so it cannot tell running from waiting. "
		     "Record with --kernel.");
		return;
	}
	if (!has[MEANING_WAKING])
		note(analysis, "no-wakers",
		     "The trace does not say who woke a thread. Record with -k sched_waking.");
	else if (analysis->lacked_waker)
		note(analysis, "no-timers",
		     "Some wake-ups name no waker, since it may have been an interrupt. Record the kernel's "
		     "events with -t interrupt.");
	if (rivals_are_unknown(analysis))
		note(analysis, "no-rivals",
		     "The trace has only the switches of the recorded threads, so it does not say who had "
		     "the CPU while they waited for it. The module records all switches.");
	if (analysis->lacked_watch)
		note(analysis, "unwatched",
		     "A thread waited for one that was not watched. Record that one's process too, or "
		     "load the module, which records the switches of all threads.");
	if (!has[MEANING_SYSCALL_ENTRY])
		note(analysis, "no-syscalls",
		     "The trace does not say in which system call a thread blocked. "
		     "Record with --syscall '*'.");
	if (!has[MEANING_IRQ_ENTRY] && !has[MEANING_SOFTIRQ_ENTRY] && !has[MEANING_TIMER_ENTRY])
		note(analysis, "no-interrupts",
		     "Time in interrupts counts as running. Record with -k 'irq_*'.");
	if (cause_tells(analysis, CAUSE_UNKNOWN, NULL) && !has_losses(analysis, false))
		note(analysis, "not-covered",
		     "The scheduler's events do not cover all of that time. Record sched_switch "
		     "for every task and for as long as the program, as --kernel does.");
}

static bool load_is_partial(const struct analysis *analysis)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(analysis->report, "cpus"), i, row) {
		if (json_is_null(json_object_get(row, "idle_ns")))
			return true;
	}
	return false;
}

static void system_note(struct analysis *analysis)
{
	const bool *has = analysis->events.declared_meanings;

	if (!has[MEANING_SWITCH] || analysis->events.lockdown)
		return;
	if (load_is_partial(analysis))
		note(analysis, "no-load",
		     "The trace has only some switches, so the CPUs' load and interrupts are those of the "
		     "recorded threads. For all, load the module, or record in a session that tracks no process.");
	if (analysis->lacked_request && cause_tells(analysis, CAUSE_BLOCKED, NULL))
		note(analysis, "no-requests",
		     "Some waits may be for a disk. To see for which request, record with -k 'block_rq_*'.");
	if (!cause_tells(analysis, CAUSE_RUNNING, NULL))
		return;
	if (!has[MEANING_RECLAIM_BEGIN])
		note(analysis, "no-reclaim",
		     "Time in memory reclaim counts as running. Record with -k 'mm_vmscan_*_reclaim_*'.");
	if (!has[MEANING_CPU_FREQUENCY])
		note(analysis, "no-frequency",
		     "The trace does not say how fast the CPUs ran. Record with -k 'power_cpu_frequency*'.");
	else if (row_count(analysis, "frequencies") && !has[MEANING_COOLING])
		note(analysis, "no-cooling",
		     "The trace does not say whether heat slowed a CPU. If the kernel has them, record with "
		     "-k 'thermal_*,power_cpu_frequency_limits'.");
}

static bool lacked_ids(const struct analysis *analysis)
{
	const bool *has = analysis->events.declared_meanings;
	bool matters = has[MEANING_LOCK_REQUEST] || has[MEANING_ALLOCATE];

	for (guint i = 0; i < analysis->spans.kinds->len; i++)
		matters |= ((struct span_kind *)analysis->spans.kinds->pdata[i])->lacked_ids;
	return matters && analysis->threads.lacked_ids;
}

static void stacks_note(struct analysis *analysis)
{
	bool runs = cause_tells(analysis, CAUSE_RUNNING, NULL) ||
		    cause_tells(analysis, CAUSE_THROTTLED, NULL) ||
		    cause_tells(analysis, CAUSE_FAULTING, NULL);
	bool waits = cause_tells(analysis, CAUSE_BLOCKED, NULL) ||
		     cause_tells(analysis, CAUSE_LOCK, NULL);

	if (analysis_has_stacks(analysis))
		return;
	if (runs && !row_count(analysis, "counters"))
		note(analysis, "no-counters",
		     "Much time goes to running. To see on what, record with --stacks, which names the code, "
		     "or with counters such as -t perf:thread:page-faults.");
	else if (runs || waits)
		note(analysis, "no-stacks",
		     "The trace does not say in which code the time went. Record with --stacks.");
}

static void helpers_note(struct analysis *analysis)
{
	const bool *has = analysis->events.declared_meanings;
	bool lacks_site = (analysis->lacked_lock_site && row_count(analysis, "locks")) ||
			  (analysis->lacked_block_site && row_count(analysis, "unfreed"));

	if (!has[MEANING_LOCK_REQUEST] && cause_tells(analysis, CAUSE_BLOCKED, "futex"))
		note(analysis, "no-locks",
		     "Much time goes to futex, perhaps for a lock. Record with --locks to see which, "
		     "and who held it.");
	stacks_note(analysis);
	if (lacks_site)
		note(analysis, "no-sites", "The trace does not say who called. Record with -t ip.");
	if (lacked_ids(analysis))
		note(analysis, "no-thread-ids",
		     "Some events do not name their thread, so their locks are left out, and their spans "
		     "have a time only if none overlap. Record with -t vpid -t vtid.");
	if (analysis->threads.has_confusion)
		note(analysis, "no-namespaces",
		     "Processes of several namespaces have one id, so their calls, locks and blocks cannot "
		     "be told apart. Record with -t pid_ns.");
	if (analysis->options.pids && analysis->lacked_pid)
		note(analysis, "no-pids",
		     "Some events do not name their process, so --pid leaves them out. Record with -t vpid.");
	if (analysis->spans.lacked_map && analysis->maps.blind_until_ns &&
	    analysis->events.declared_meanings[MEANING_BINARY])
		note(analysis, "no-map",
		     "Some functions have no name, since missing events may have told of their binary. "
		     "Record with larger buffers, and with no stop.");
	else if (analysis->spans.lacked_map)
		note(analysis, "no-map",
		     "Some functions lie in no binary that the trace names. Record with -t vpid, and with "
		     "the events lttng_ust_statedump:* and lttng_ust_lib:*.");
	if (!has[MEANING_LOCK_REQUEST] || !has[MEANING_ALLOCATE])
		note(analysis, "more", "For %s, record with %s.",
		     has[MEANING_ALLOCATE]     ? "contended locks" :
		     has[MEANING_LOCK_REQUEST] ? "allocations never freed" :
						 "contended locks and allocations never freed",
		     has[MEANING_ALLOCATE]     ? "--locks" :
		     has[MEANING_LOCK_REQUEST] ? "--malloc" :
						 "--locks and --malloc");
}

/* Says why a lock will never be free, where no cycle of waits does. */
static void holders_note(struct analysis *analysis)
{
	const char *name;

	if ((name = analysis->forked_lock))
		note(analysis, "forked-lock",
		     "The lock %s was held when a process forked. The child waits for its copy, which no "
		     "thread there can release.",
		     name);
	if ((name = analysis->orphaned_lock))
		note(analysis, "orphaned-lock",
		     "The thread that holds the lock %s has ended, and another still waits for it.",
		     name);
}

static void binary_note(const char *path, const char *why, void *analysis)
{
	note(analysis, "no-symbols",
	     "There are no symbols for %s: %s. Give --sysroot or --debug-dir to weft report, or install its debug symbols.",
	     path, why);
}

static bool event_note(struct analysis *analysis, const char *name)
{
	AUTO_FREE char *suggestion = NULL;

	if (events_declare(&analysis->events, name))
		return false;
	suggestion = events_suggest(&analysis->events, name);
	note(analysis, "no-event", "The trace has no event \"%s\".%s", name, suggestion);
	return true;
}

static const char *cure_for_unsure(const struct analysis *analysis, const struct span_kind *kind)
{
	if (kind->lacked_ids)
		return "Record with -t vpid -t vtid.";
	if (kind->pair && kind->pair->begin_key)
		return "Give --span a key that only one of them has at a time.";
	if (kind->is_distrusted)
		return "They do not nest within their threads, so give --span BEGIN,END,KEY.";
	return analysis->threads.has_confusion ?
		       "Record with -t pid_ns." :
		       "Record with weft record --functions, which follows exceptions and fibers.";
}

static void kind_note(struct analysis *analysis, const struct span_kind *kind)
{
	const uint64_t *counts = kind->nr_unpaired;
	const struct span_pair *pair = kind->pair;

	if (pair && (event_note(analysis, pair->begin) || event_note(analysis, pair->end)))
		return;
	if (pair && pair->begin_key && !(kind->found_keys[0] && kind->found_keys[1])) {
		note(analysis, "no-field", "No event \"%s\" has a field \"%s\".",
		     kind->found_keys[true] ? pair->end : pair->begin,
		     kind->found_keys[true] ? pair->end_key : pair->begin_key);
		return;
	}
	if (counts[UNPAIRED_LEFT] || counts[UNPAIRED_UNBEGUN])
		note(analysis, "unpaired",
		     "%s: %" PRIu64 " left with no end, and %" PRIu64
		     " ended with no beginning. They have no time.",
		     kind->name, counts[UNPAIRED_LEFT], counts[UNPAIRED_UNBEGUN]);
	if (counts[UNPAIRED_UNSEEN])
		note(analysis, "unpaired",
		     "%s: %" PRIu64
		     " ended where no probe was yet, as after a tail call through a pointer. They have no time.",
		     kind->name, counts[UNPAIRED_UNSEEN]);
	if (counts[UNPAIRED_UNALIGNED])
		note(analysis, "unaligned-spans",
		     "%s: %" PRIu64
		     " have no time, since another machine's clock or trace does not show when they ended.",
		     kind->name, counts[UNPAIRED_UNALIGNED]);
	if (counts[UNPAIRED_UNSURE])
		note(analysis, "unsure",
		     "%s: %" PRIu64 " cannot be paired for sure, and have no time. %s", kind->name,
		     counts[UNPAIRED_UNSURE], cure_for_unsure(analysis, kind));
}

static void limits_note(struct analysis *analysis)
{
	const GPtrArray *types = analysis->events.types;
	bool has_more_counters = false;

	if (analysis->spans.was_full)
		note(analysis, "too-many-open",
		     "Over %d spans were open at once, so the oldest count as unpaired.",
		     MAX_OPEN_SPANS);
	if (analysis->tree.was_full)
		note(analysis, "too-many-paths", "The call tree has only the first %d paths.",
		     MAX_TREE_NODES);
	for (guint i = 0; i < types->len; i++)
		has_more_counters |= ((struct event_type *)types->pdata[i])->has_more_counters;
	if (has_more_counters)
		note(analysis, "too-many-counters",
		     "Only the first %d counters of an event are shown.", MAX_COUNTERS);
}

static void spans_note(struct analysis *analysis)
{
	const struct spans *spans = &analysis->spans;

	for (guint i = 0; i < spans->kinds->len; i++)
		kind_note(analysis, spans->kinds->pdata[i]);
	if (!spans->kinds->len && !analysis->events.window.is_placed &&
	    !analysis->events.kept.is_sieved)
		note(analysis, "no-spans",
		     "The trace has no spans. Record a function that runs meanwhile with --call, or all with "
		     "--functions or --python, or pair two events with weft report --span A,B.");
	if (spans->choice->by && !spans->found_by)
		note(analysis, "no-field", "No span has a field or context \"%s\".",
		     spans->choice->by);
	if (spans->choice->naming_event && !event_note(analysis, spans->choice->naming_event) &&
	    !spans->found_naming)
		note(analysis, "no-field", "No event \"%s\" has the fields \"%s\" and \"%s\".",
		     spans->choice->naming_event,
		     spans->choice->naming_key ? spans->choice->naming_key : spans->choice->by,
		     spans->choice->naming_field);
	if (spans->nr_split_labels == MAX_SPLIT_LABELS)
		note(analysis, "too-many-values",
		     "Only the first %d values of \"%s\" have rows of their own.", MAX_SPLIT_LABELS,
		     spans->choice->by);
}

void notes_report(struct analysis *analysis)
{
	json_object_set_new(analysis->report, "notes", json_array());
	kept_note(analysis);
	losses_note(analysis);
	if (!analysis->events.count)
		return;
	align_note(json_object_get(analysis->report, "notes"));
	spans_note(analysis);
	limits_note(analysis);
	kernel_note(analysis);
	system_note(analysis);
	binaries_for_each_lacking(binary_note, analysis);
	holders_note(analysis);
	helpers_note(analysis);
}
