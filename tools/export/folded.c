// SPDX-License-Identifier: MIT
#include "tools/export/folded.h"

#include <err.h>
#include <inttypes.h>

#include "tools/cli/text.h"
#include "tools/code/tally.h"
#include "tools/read/append.h"
#include "tools/read/out-file.h"
#include "tools/view/choice.h"

struct waiter {
	struct thread thread;
	struct stack *stack; /* at which it has left its CPU, or NULL */
	int64_t left_ns;
};

struct folding {
	struct events events;
	struct threads threads;
	struct stacks *stacks;
	GHashTable *tally; /* by the thread's interned name */
	bool of_waits;
};

static void stack_count(struct folding *folding, const struct thread *thread, struct stack *stack,
			int64_t ns)
{
	tally_add(folding->tally, &(struct cell){ .stack = stack,
						  .key = (uintptr_t)g_intern_string(thread->name),
						  .count = 1,
						  .ns = ns });
}

/* Amid a loss, the thread may have run unseen. */
static void wait_end(struct folding *folding, struct waiter *waiter, int64_t now_ns)
{
	const struct machine *machine = waiter->thread.machine;
	bool by_kernel = machine->declared_meanings[MEANING_SWITCH];

	if (waiter->stack && now_ns > waiter->left_ns &&
	    !machine_was_blind(machine, by_kernel, waiter->left_ns) &&
	    (!by_kernel || thread_is_joined(&waiter->thread)))
		stack_count(folding, &waiter->thread, waiter->stack, now_ns - waiter->left_ns);
	waiter->stack = NULL;
}

static void wait_take(struct folding *folding, const struct event *event, struct waiter *waiter)
{
	enum meaning meaning = event->type->meaning;

	if (meaning == MEANING_SWITCH && event->cpu >= 0) {
		wait_end(folding, (struct waiter *)event->type->machine->running[event->cpu],
			 event->time_ns);
	} else if (meaning == MEANING_THREAD_ON) {
		wait_end(folding, waiter, event->time_ns);
	} else if (meaning == MEANING_STACK_RUNNING || meaning == MEANING_THREAD_EXIT) {
		waiter->stack = NULL;
	} else if (meaning_is_stack(meaning)) {
		waiter->stack = stacks_keep(folding->stacks, event);
		waiter->left_ns = event->time_ns;
	}
}

static struct thread *names_take(struct folding *folding, const struct event *event)
{
	if (meaning_is_stack_name(event->type->meaning))
		stacks_take_name(folding->stacks, event);
	return threads_take(&folding->threads, event);
}

static void event_recall(const struct event *event, void *folding)
{
	names_take(folding, event);
}

static bool event_take(const struct event *event, void *data)
{
	struct folding *folding = data;
	struct thread *thread = names_take(folding, event);

	if (folding->of_waits)
		wait_take(folding, event, (struct waiter *)thread);
	else if (event->type->meaning == MEANING_STACK_RUNNING)
		stack_count(folding, thread, stacks_keep(folding->stacks, event), 0);
	return true;
}

static bool loss_take(const struct trace_loss *loss, void *data)
{
	return true;
}

/* A pause hides the end of a wait as a loss does, and is announced only to those who ask. */
static void machine_blinded(struct machine *machine, bool kernel, int64_t begin_ns, void *data)
{
}

static void name_append(GString *line, const char *name)
{
	size_t start = line->len;

	append_escaped_text(line, name);
	g_strdelimit(line->str + start, ";", ':');
}

/* Flame-graph tools colour a frame by its suffix. */
static void frame_append(const struct frame *frame, void *line)
{
	append_char(line, ';');
	name_append(line, frame->function->short_name);
	if (frame->function->is_kernel)
		append_text(line, "_[k]");
}

static int line_compare(const void *a, const void *b, void *data)
{
	return strcmp(a, b);
}

/* Stacks that differ only in addresses within their functions share a line. */
static GTree *lines_sum(const struct folding *folding)
{
	GTree *lines = g_tree_new_full(line_compare, NULL, g_free, g_free);
	g_autoptr(GArray) cells = cells_new();

	tally_select(folding->tally, 0, UINT64_MAX, cells);
	for (guint i = 0; i < cells->len; i++) {
		const struct cell *cell = cell_at(cells, i);
		const char *thread = (const char *)(uintptr_t)cell->key;
		int64_t amount = folding->of_waits ? cell->ns : (int64_t)cell->count;
		GString *line = g_string_new("");
		const int64_t *sum;

		name_append(line, *thread ? thread : "thread");
		append_text(line, stack_lacks_callers(cell->stack) ? ";..." : "");
		stack_for_each_frame(cell->stack, frame_append, line);
		sum = g_tree_lookup(lines, line->str);
		amount = ns_add(amount, sum ? *sum : 0);
		g_tree_insert(lines, g_string_free(line, false),
			      g_memdup2(&amount, sizeof(amount)));
	}
	return lines;
}

static void lines_write(const struct folding *folding, FILE *out)
{
	g_autoptr(GTree) lines = lines_sum(folding);

	for (GTreeNode *node = g_tree_node_first(lines); node; node = g_tree_node_next(node)) {
		int64_t amount = *(int64_t *)g_tree_node_value(node);

		fprintf(out, "%s %" PRId64 "\n", (char *)g_tree_node_key(node),
			folding->of_waits ? (amount - 1) / 1000 + 1 : amount);
	}
}

static void emptiness_explain(const struct folding *folding, const char *folder)
{
	const bool *has = folding->events.declared_meanings;
	AUTO_FREE char *shown = text_escape(folder);

	if (!has[MEANING_STACK_RUNNING])
		errx(EXIT_FAILURE,
		     "the trace in \"%s\" has no stacks.\n      Record with --stacks.", shown);
	if (folding->of_waits)
		errx(EXIT_FAILURE,
		     "no thread in \"%s\" waited with a stack%s.\n"
		     "      Such stacks need root, or kernel.perf_event_paranoid at 1 or less.",
		     shown, folding->events.window.is_placed ? " in that time" : "");
	errx(EXIT_FAILURE,
	     "no thread in \"%s\" ran long enough for a sample%s.\n"
	     "      Add --waiting for the stacks at which the threads waited.",
	     shown, folding->events.window.is_placed ? " in that time" : "");
}

int folded_export(const char *folder, FILE *out, bool of_waits)
{
	static struct folding folding;
	struct error error;

	folding.events = (struct events){ .take = event_take,
					  .take_loss = loss_take,
					  .recall = event_recall,
					  .align = choice_align,
					  .blinded = machine_blinded,
					  .window = window_choice,
					  .data = &folding,
					  .show_progress = true };
	folding.stacks = stacks_new(STACKS_TRIMMED);
	folding.tally = tally_new();
	folding.of_waits = of_waits;
	threads_init(&folding.threads, &folding.events, sizeof(struct waiter));
	if (events_read(&folding.events, folder, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	for (guint i = 0; i < folding.threads.all->len; i++)
		wait_end(&folding, folding.threads.all->pdata[i], folding.events.last_ns);
	if (!g_hash_table_size(folding.tally) && !folding.events.nr_damages)
		emptiness_explain(&folding, folder);
	lines_write(&folding, out);
	out_file_close(out);
	if (folding.events.nr_losses)
		warnx("the trace has losses or gaps, so the numbers may be low. \"weft report\" lists them.");
	return events_tell_damage(&folding.events);
}
