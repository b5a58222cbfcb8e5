// SPDX-License-Identifier: MIT
/*
 * What each CPU's time went to. A turn lasts from one switch to the next, and counts only if both
 * name the same thread. Only the end of the trace shows whether it has all switches, so the turns
 * of watched threads, which are whole in any case, are also summed apart.
 */
#include <inttypes.h>

#include "tools/present/layout.h"
#include "tools/system/parts.h"

#define MAX_USERS 10
#define MAX_USERS_NAMED 3

static void user_flush(struct load *load, struct user *recent)
{
	struct user *user;

	if (!recent->thread)
		return;
	if (!load->users)
		load->users = g_hash_table_new(NULL, NULL);
	user = g_hash_table_lookup(load->users, recent->thread);
	if (!user) {
		user = g_new0(struct user, 1);
		user->thread = recent->thread;
		g_hash_table_insert(load->users, (void *)user->thread, user);
	}
	user->ns += recent->ns;
	*recent = (struct user){ 0 };
}

static void user_charge(struct load *load, const struct thread *thread, int64_t ns)
{
	struct user *recent = &load->recent[(uint64_t)thread->tid % NR_RECENT_USERS];

	if (unlikely(recent->thread != thread))
		user_flush(load, recent);
	recent->thread = thread;
	recent->ns += ns;
}

ALWAYS_INLINE void turn_count(const struct system *system, struct core *core)
{
	struct load *load = &core->load;
	const int64_t *turn_ns = load->turn_uses_ns;
	int64_t *uses_ns = load->uses_ns;

	if (!load->current->tid) {
		uses_ns[USE_IDLE] += turn_ns[USE_THREAD];
		load->is_busy = false;
	} else {
		if (system->hooks.is_watched(load->current))
			uses_ns = load->watched_uses_ns;
		uses_ns[USE_THREAD] += turn_ns[USE_THREAD];
		user_charge(load, load->current, turn_ns[USE_THREAD]);
		if (!load->is_busy)
			load->busy_ns = load->turn_ns;
		load->is_busy = true;
		if (core->since_ns - load->busy_ns > load->busiest_ns) {
			load->busiest_begin_ns = load->busy_ns;
			load->busiest_ns = core->since_ns - load->busy_ns;
		}
	}
	uses_ns[USE_IRQ] += turn_ns[USE_IRQ];
	uses_ns[USE_SOFTIRQ] += turn_ns[USE_SOFTIRQ];
}

void load_begin(struct core *core, const struct thread *thread)
{
	struct load *load = &core->load;

	load->current = load->is_offline ? NULL : thread;
	load->turn_ns = core->since_ns;
	memset(load->turn_uses_ns, 0, sizeof(load->turn_uses_ns));
}

void load_take_switch(struct system *system, const struct event *event,
		      const struct thread *previous, const struct thread *next)
{
	struct core *core = core_get(system, event->cpu);
	struct load *load = &core->load;

	core_advance(core, event->time_ns);
	if (likely(previous && load->current == previous)) {
		turn_count(system, core);
	} else {
		system->lacks_switches |=
			load->current && load->has_switched && event->type->layout->trace->is_wefts;
		system->live_ns = system->live_ns ? system->live_ns : event->time_ns;
		load->is_busy = false;
	}
	load_begin(core, next);
	load->has_switched = true;
	core->depth = 0;
	core->completion.disk = NULL;
}

void load_forget(struct system *system, struct core *core, int64_t now_ns)
{
	core_advance(core, now_ns);
	if (core->load.current)
		turn_count(system, core);
	load_begin(core, NULL);
	core->load.has_switched = core->load.is_busy = core->load.is_offline = false;
	core->depth = 0;
	core->completion.disk = NULL;
}

/* A CPU goes through numbered states, downwards if it is going offline. */
void load_take_hotplug(struct system *system, const struct event *event)
{
	struct core *core = core_named(system, event, 0);
	bool goes_down = event_integer(event, 2) > event_integer(event, 1);

	if (!core || goes_down == core->load.is_offline)
		return;
	load_forget(system, core, event->time_ns);
	core->load.is_offline = goes_down;
}

static int user_compare(const void *first, const void *second)
{
	const struct user *a = first, *b = second;

	if (a->ns != b->ns)
		return a->ns < b->ns ? 1 : -1;
	return (a->thread->tid > b->thread->tid) - (a->thread->tid < b->thread->tid);
}

/* Shares are of @whole_ns. If that is 0, the words give times. */
static void users_describe(const struct system *system, struct load *load, json_int_t whole_ns,
			   json_t *row)
{
	g_autoptr(GString) names = g_string_new("");
	g_autoptr(GList) all = NULL;
	json_t *users = json_array();

	for (size_t i = 0; i < NR_RECENT_USERS; i++)
		user_flush(load, &load->recent[i]);
	all = load->users ? g_list_sort(g_hash_table_get_values(load->users), user_compare) : NULL;
	for (const GList *item = all; item && json_array_size(users) < MAX_USERS;
	     item = item->next) {
		const struct user *user = item->data;

		if (!user->ns || (!whole_ns && !system->hooks.is_watched(user->thread)))
			continue;
		if (!names->len ||
		    (json_array_size(users) < MAX_USERS_NAMED && user->ns >= whole_ns / 100))
			g_string_append_printf(names, "%s%s %" PRId64 " (%s)",
					       names->len ? ", " : "", user->thread->name,
					       user->thread->tid,
					       whole_ns ? share_words(user->ns, whole_ns) :
							  duration_words((double)user->ns));
		json_array_append_new(users, json_pack("{so sI}", "thread",
						       system->hooks.describe(user->thread),
						       "duration_ns", (json_int_t)user->ns));
	}
	json_object_update_new(
		row, json_pack("{so so}", "mostly", wire_text(names->str), "users", users));
}

static json_t *figure_if(bool is_known, json_int_t figure)
{
	return is_known ? json_integer(figure) : json_null();
}

void load_report(struct system *system, struct core *core, bool is_partial, json_t *report)
{
	const bool *has = system->machine->declared_meanings;
	json_int_t whole_ns = system->events->last_ns - system->events->first_ns;
	json_int_t uses_ns[NR_USES], known_ns = 0;
	struct load *load = &core->load;
	bool has_busiest = !is_partial && load->busiest_ns;
	json_t *row;

	for (int use = 0; use < NR_USES; use++) {
		uses_ns[use] = load->watched_uses_ns[use] + (is_partial ? 0 : load->uses_ns[use]);
		known_ns += uses_ns[use];
	}
	if (!known_ns)
		return;
	row = json_pack(
		"{so si so sI so so so sI so so}", "name",
		row_name(system, words("%d", core->number)), "cpu", core->number, "busy_percent",
		is_partial ?
			json_null() :
			json_real(100 * (double)(known_ns - uses_ns[USE_IDLE]) / (double)known_ns),
		"threads_ns", uses_ns[USE_THREAD], "irq_ns",
		figure_if(has[MEANING_IRQ_EXIT] || has[MEANING_VECTOR_EXIT] ||
				  has[MEANING_TIMER_EXIT],
			  uses_ns[USE_IRQ]),
		"softirq_ns", figure_if(has[MEANING_SOFTIRQ_EXIT], uses_ns[USE_SOFTIRQ]), "idle_ns",
		figure_if(!is_partial, uses_ns[USE_IDLE]), "unknown_ns",
		MAX(whole_ns - known_ns, 0), "busiest_ns", figure_if(has_busiest, load->busiest_ns),
		"busiest_at_ns", figure_if(has_busiest, moment_of(system, load->busiest_begin_ns)));
	users_describe(system, load, is_partial ? 0 : known_ns, row);
	row_add(report, "cpus", row);
}
