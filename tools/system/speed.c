// SPDX-License-Identifier: MIT
/*
 * The frequency of each CPU, its limit, and whether cooling has set that limit. CPUs that share a
 * clock are one policy. The kernel names only one of them in a policy's events, so without a state
 * dump each CPU counts as a policy by itself.
 */
#include "tools/present/layout.h"
#include "tools/system/parts.h"

#define MAX_LEVELS 256
#define MAX_LEVELS_NAMED 4

/* A cooling device asks for its limit at once, and a worker then applies it. */
#define MAX_LIMIT_DELAY_NS 100000000

/* In all of these, a frequency of 0 is an unknown one. */
struct policy {
	GPtrArray *cores;
	GArray *table; /* of its frequencies, the highest first; NULL if no dump has given it */
	uint32_t highest_khz, limit_khz;
	const char *cooler; /* the name of its cooling device, while that is at work */
	uint64_t cooling_state;
	int64_t asked_ns; /* when the device went to a deeper state, until the limit follows; or 0
			   */
	bool limit_has_followed;
	bool limit_is_first; /* the one before it is not known */

	/* The stretch of time in which the limit is below the highest frequency. */
	struct {
		uint32_t least_khz; /* 0 if there is none */
		int64_t begin_ns, since_ns, cooled_ns;
		bool is_cooled, lacks_beginning;
		const char *cooler;
	} stretch;
	int64_t pressed_ns; /* since when the hardware has held it back, or 0 */
};

struct level {
	uint32_t khz;
	int64_t ns;
	/* The words of a cause, and what they were made for. */
	const char *words, *cooler;
	uint32_t highest_khz;
	bool is_limit;
};

struct pace {
	struct policy *policy;
	GHashTable *levels;
	struct level *level; /* NULL if the frequency is not known */
	int64_t since_ns;
	uint64_t nr_changes;
	struct speed speed;
};

static struct policy *policy_new(struct system *system)
{
	struct policy *policy = g_new0(struct policy, 1);

	policy->cores = g_ptr_array_new();
	g_ptr_array_add(system->policies, policy);
	return policy;
}

static void policy_join(struct policy *policy, struct core *core)
{
	if (!core->pace) {
		core->pace = g_new0(struct pace, 1);
		core->pace->levels = g_hash_table_new(NULL, NULL);
	} else if (core->pace->policy != policy) {
		policy->highest_khz = MAX(policy->highest_khz, core->pace->policy->highest_khz);
		g_ptr_array_remove(core->pace->policy->cores, core);
	}
	if (core->pace->policy != policy)
		g_ptr_array_add(policy->cores, core);
	core->pace->policy = policy;
}

static struct policy *policy_of(struct system *system, struct core *core)
{
	if (!core->pace)
		policy_join(policy_new(system), core);
	return core->pace->policy;
}

/* Gives a row the members "name", as "0-3", and "cpus". */
static json_t *policy_describe(const struct system *system, const struct policy *policy)
{
	g_autoptr(GString) name = g_string_new("");
	struct core *const *cores = (struct core *const *)policy->cores->pdata;
	json_t *numbers = json_array();

	for (guint i = 0, count = policy->cores->len; i < count; i++) {
		bool follows = i && cores[i - 1]->number + 1 == cores[i]->number;

		if (!follows || i + 1 == count || cores[i]->number + 1 != cores[i + 1]->number)
			g_string_append_printf(name, "%s%d",
					       follows ? "-" :
					       i       ? "," :
							 "",
					       cores[i]->number);
		json_array_append_new(numbers, json_integer(cores[i]->number));
	}
	return json_pack("{so so}", "name", row_name(system, name->str), "cpus", numbers);
}

/* Keeps the longest rows. */
static void stretch_add(struct system *system, const struct policy *policy, int64_t begin_ns,
			int64_t end_ns, json_t *members)
{
	json_t *row = policy_describe(system, policy), *other;
	json_int_t least_ns = INT64_MAX;
	size_t shortest = 0, i;

	json_object_update_new(row, json_pack("{sI sI}", "at_ns", moment_of(system, begin_ns),
					      "duration_ns", (json_int_t)(end_ns - begin_ns)));
	json_object_update_new(row, members);
	json_array_append_new(system->limits, row);
	json_array_foreach(system->limits, i, other) {
		if (number_of(other, "duration_ns") <= least_ns) {
			least_ns = number_of(other, "duration_ns");
			shortest = i;
		}
	}
	if (least_ns <= 0 || json_array_size(system->limits) > MAX_RANKED)
		json_array_remove(system->limits, shortest);
}

static json_t *bound_if(bool is_cut)
{
	return is_cut ? json_pack("[s]", "duration") : NULL;
}

/*
 * State N of a cooling device allows the Nth frequency from the top. A lower limit is someone
 * else's, such as an administrator's.
 */
static bool limit_is_coolings(const struct policy *policy)
{
	const GArray *table = policy->table;

	if (!policy->cooler || !policy->limit_khz || policy->limit_khz >= policy->highest_khz)
		return false;
	if (!table)
		return policy->limit_has_followed;
	return policy->limit_khz >=
	       g_array_index(table, uint32_t, MIN(policy->cooling_state, table->len - 1));
}

/* @is_edge says that the trace begins or ends here, so the stretch may reach further. */
static void stretch_update(struct system *system, struct policy *policy, int64_t now_ns,
			   bool is_edge)
{
	typeof(policy->stretch) *stretch = &policy->stretch;
	bool is_limited = policy->limit_khz && policy->limit_khz < policy->highest_khz;

	if (!stretch->least_khz && !is_limited)
		return;
	if (!stretch->least_khz)
		*stretch =
			(typeof(*stretch)){ .least_khz = policy->limit_khz,
					    .begin_ns = now_ns,
					    .lacks_beginning = is_edge || policy->limit_is_first };
	stretch->begin_ns = MAX(stretch->begin_ns, system->live_ns);
	if (stretch->is_cooled)
		stretch->cooled_ns += MAX(now_ns - MAX(stretch->since_ns, stretch->begin_ns), 0);
	stretch->since_ns = now_ns;
	stretch->is_cooled = limit_is_coolings(policy);
	stretch->cooler = stretch->is_cooled ? policy->cooler : stretch->cooler;
	if (is_limited) {
		stretch->least_khz = MIN(stretch->least_khz, policy->limit_khz);
		return;
	}
	stretch_add(system, policy, stretch->begin_ns, now_ns,
		    json_pack("{sI so? so? so*}", "limit_khz", (json_int_t)stretch->least_khz,
			      "cooled_ns",
			      stretch->cooler ? json_integer(stretch->cooled_ns) : NULL, "by",
			      stretch->cooler ? wire_text(stretch->cooler) : NULL, "at_least",
			      bound_if(is_edge || stretch->lacks_beginning)));
	stretch->least_khz = 0;
}

static void pressure_set(struct system *system, struct policy *policy, bool is_pressed,
			 int64_t now_ns, bool is_cut)
{
	if (policy->pressed_ns && !is_pressed)
		stretch_add(system, policy, policy->pressed_ns, now_ns,
			    json_pack("{sn sn ss so*}", "limit_khz", "cooled_ns", "by",
				      "the hardware", "at_least", bound_if(is_cut)));
	if (!policy->pressed_ns || !is_pressed)
		policy->pressed_ns = is_pressed ? now_ns : 0;
}

/* A CPU that runs below its limit is as slow as its governor wants, whatever the cooling does. */
static struct speed speed_of(const struct pace *pace)
{
	const struct policy *policy = pace->policy;
	struct level *level = pace->level;
	const char *cooler;
	bool is_limit;

	if (!level || level->khz >= policy->highest_khz)
		return (struct speed){ 0 };
	is_limit = level->khz == policy->limit_khz;
	cooler = is_limit && limit_is_coolings(policy) ? policy->cooler : NULL;
	if (level->words && level->cooler == cooler && level->is_limit == is_limit &&
	    level->highest_khz == policy->highest_khz)
		return (struct speed){ level->words, cooler != NULL };
	level->cooler = cooler;
	level->is_limit = is_limit;
	level->highest_khz = policy->highest_khz;
	level->words = cause_define(g_strdup_printf("at %s of %s%s%s", frequency_words(level->khz),
						    frequency_words(policy->highest_khz),
						    cooler ? ", held there by the cooling device " :
						    is_limit ? ", which was its limit" :
							       "",
						    cooler ? cooler : ""),
				    json_pack("{sI sI so*}", "khz", (json_int_t)level->khz,
					      "highest_khz", (json_int_t)policy->highest_khz,
					      "cooling_device", cooler ? wire_text(cooler) : NULL));
	return (struct speed){ level->words, cooler != NULL };
}

static void policy_update(struct system *system, struct policy *policy, int64_t now_ns,
			  bool is_edge)
{
	stretch_update(system, policy, now_ns, is_edge);
	for (guint i = 0; i < policy->cores->len; i++) {
		const struct core *core = policy->cores->pdata[i];
		struct speed speed = speed_of(core->pace);

		if (speed.words != core->pace->speed.words)
			system->hooks.speed_changed(system->machine, core->number, speed,
						    system->hooks.data);
		core->pace->speed = speed;
	}
}

/* A dump is dated before the recording began, and its values hold only from then on. */
static void pace_set(const struct system *system, struct pace *pace, uint32_t khz, int64_t now_ns)
{
	struct level *level = g_hash_table_lookup(pace->levels, GUINT_TO_POINTER(khz));

	if (!level && khz && g_hash_table_size(pace->levels) < MAX_LEVELS) {
		level = g_new0(struct level, 1);
		level->khz = khz;
		g_hash_table_insert(pace->levels, GUINT_TO_POINTER(khz), level);
	}
	if (pace->level)
		pace->level->ns += MAX(now_ns - MAX(pace->since_ns, system->live_ns), 0);
	pace->level = level;
	pace->since_ns = now_ns;
	pace->policy->highest_khz = MAX(pace->policy->highest_khz, khz);
}

static int khz_compare(const void *first, const void *second)
{
	const uint32_t *a = first, *b = second;

	return (*a < *b) - (*a > *b);
}

/* Returns the numbers of a list from sysfs, which has spaces between them. */
static GArray *numbers_parse(const char *text)
{
	GArray *numbers = g_array_new(false, false, sizeof(uint32_t));

	for (char *end; numbers->len < MAX_CPUS; text = end) {
		uint32_t number = (uint32_t)g_ascii_strtoull(text, &end, 10);

		if (end == text)
			break;
		g_array_append_val(numbers, number);
	}
	return numbers;
}

/* Nothing says when a value of the dump changes, unless the event of that change is recorded. */
static struct policy *dump_take(struct system *system, const struct event *event, bool is_current)
{
	const bool *has = system->machine->declared_meanings;
	g_autoptr(GArray) cpus = numbers_parse(event_text(event, 2));
	g_autoptr(GArray) table = numbers_parse(event_text(event, 3));
	struct policy *policy = NULL;

	for (guint i = 0; table->len && i < cpus->len; i++) {
		uint32_t number = g_array_index(cpus, uint32_t, i);
		struct core *core = number < MAX_CPUS ? core_get(system, (int)number) : NULL;

		if (!core)
			continue;
		policy = policy ? policy : policy_of(system, core);
		policy_join(policy, core);
		if (is_current && has[MEANING_CPU_FREQUENCY] && !core->pace->level)
			pace_set(system, core->pace, (uint32_t)event_integer(event, 0),
				 event->time_ns);
	}
	if (!policy)
		return NULL;
	g_array_sort(table, khz_compare);
	g_clear_pointer(&policy->table, g_array_unref);
	policy->table = g_steal_pointer(&table);
	policy->highest_khz = MAX(policy->highest_khz, g_array_index(policy->table, uint32_t, 0));
	if (is_current && has[MEANING_FREQUENCY_LIMITS] && !policy->limit_khz)
		policy->limit_khz = (uint32_t)event_integer(event, 1);
	return policy;
}

/* Since Linux 5.12 the device's name has its CPU. Before that, only a lone policy is sure. */
static struct policy *policy_cooled_by(struct system *system, const char *name)
{
	struct policy *found = NULL;
	guint64 number;

	if (g_str_has_prefix(name, "cpufreq-cpu") &&
	    g_ascii_string_to_unsigned(name + strlen("cpufreq-cpu"), 10, 0, MAX_CPUS - 1, &number,
				       NULL))
		return policy_of(system, core_get(system, (int)number));
	for (guint i = 0; g_str_has_prefix(name, "thermal-cpufreq-") && i < system->policies->len;
	     i++) {
		struct policy *policy = system->policies->pdata[i];

		if (!policy->cores->len)
			continue;
		if (found || !policy->table)
			return NULL;
		found = policy;
	}
	return found;
}

static struct policy *cooling_take(struct system *system, const struct event *event)
{
	struct policy *policy = policy_cooled_by(system, event_text(event, 0));
	uint64_t state = (uint64_t)event_integer(event, 1);

	if (!policy || !system->machine->declared_meanings[MEANING_COOLING])
		return NULL;
	if (state != policy->cooling_state)
		policy->asked_ns = state > policy->cooling_state ? event->time_ns : 0;
	policy->cooling_state = state;
	policy->cooler = state ? g_intern_string(event_text(event, 0)) : NULL;
	policy->limit_has_followed &= state != 0;
	return policy;
}

static void limit_take(struct policy *policy, uint32_t khz, int64_t now_ns)
{
	if (khz == policy->limit_khz)
		return;
	policy->limit_has_followed = policy->asked_ns &&
				     now_ns - policy->asked_ns < MAX_LIMIT_DELAY_NS &&
				     (!policy->limit_khz || khz < policy->limit_khz);
	policy->asked_ns = 0;
	policy->limit_is_first = !policy->limit_khz;
	policy->limit_khz = khz;
	/* A table has no boost frequencies, which the governor cannot ask for on every machine. */
	if (!policy->table)
		policy->highest_khz = MAX(policy->highest_khz, khz);
}

/* Takes an event that has a value and a CPU. */
static struct policy *change_take(struct system *system, const struct event *event)
{
	struct core *core = core_named(system, event, 1);
	struct policy *policy = core ? policy_of(system, core) : NULL;
	uint32_t value = (uint32_t)event_integer(event, 0);

	if (!policy)
		return NULL;
	if (event->type->meaning == MEANING_FREQUENCY_LIMITS) {
		limit_take(policy, value, event->time_ns);
	} else if (event->type->meaning == MEANING_PRESSURE) {
		pressure_set(system, policy, value, event->time_ns, false);
	} else {
		core->pace->nr_changes += !core->pace->level || core->pace->level->khz != value;
		pace_set(system, core->pace, value, event->time_ns);
	}
	return policy;
}

void speed_take(struct system *system, const struct event *event, bool is_seen)
{
	const struct trace_facts *trace = event->type->layout->trace;
	enum meaning meaning = event->type->meaning;
	bool is_dump = meaning == MEANING_POLICY_STATE || meaning == MEANING_COOLING_STATE;
	/* The dump of a snapshot is made last, and dated first. */
	bool is_current = is_seen && !(is_dump && (trace->is_snapshot || trace->has_coverage));
	struct policy *policy = NULL;

	if (meaning == MEANING_POLICY_STATE)
		policy = dump_take(system, event, is_current);
	else if (is_current && (meaning == MEANING_COOLING || meaning == MEANING_COOLING_STATE))
		policy = cooling_take(system, event);
	else if (is_current)
		policy = change_take(system, event);
	if (policy && is_current)
		policy_update(system, policy, event->time_ns,
			      is_dump || meaning == MEANING_CPU_FREQUENCY);
}

void speed_forget(struct system *system, int64_t now_ns)
{
	for (guint i = 0; i < system->policies->len; i++) {
		struct policy *policy = system->policies->pdata[i];

		for (guint j = 0; j < policy->cores->len; j++)
			pace_set(system, ((struct core *)policy->cores->pdata[j])->pace, 0, now_ns);
		policy->limit_khz = 0;
		policy->cooler = NULL;
		policy->cooling_state = 0;
		policy->asked_ns = 0;
		policy->limit_has_followed = false;
		pressure_set(system, policy, false, now_ns, true);
		policy_update(system, policy, now_ns, true);
	}
}

static int level_compare(const void *first, const void *second)
{
	const struct level *a = first, *b = second;

	return a->ns != b->ns ? (a->ns < b->ns ? 1 : -1) : khz_compare(&a->khz, &b->khz);
}

static void pace_report(const struct system *system, const struct pace *pace, json_t *report)
{
	g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(pace->levels), level_compare);
	json_int_t whole_ns = system->events->last_ns - system->events->first_ns, known_ns = 0;
	g_autoptr(GString) mostly = g_string_new("");
	json_t *levels, *row;

	for (const GList *item = all; item; item = item->next)
		known_ns += ((struct level *)item->data)->ns;
	if (!known_ns)
		return;
	levels = json_array();
	for (const GList *item = all; item && ((struct level *)item->data)->ns; item = item->next) {
		const struct level *level = item->data;

		if (json_array_size(levels) < MAX_LEVELS_NAMED)
			g_string_append_printf(mostly, "%s%s (%s)", mostly->len ? ", " : "",
					       frequency_words(level->khz),
					       share_words(level->ns, known_ns));
		json_array_append_new(levels, json_pack("{sI sI}", "khz", (json_int_t)level->khz,
							"duration_ns", (json_int_t)level->ns));
	}
	row = policy_describe(system, pace->policy);
	json_object_update_new(row, json_pack("{sI sI sI ss so}", "highest_khz",
					      (json_int_t)pace->policy->highest_khz, "changes",
					      (json_int_t)pace->nr_changes, "unknown_ns",
					      MAX(whole_ns - known_ns, 0), "mostly", mostly->str,
					      "levels", levels));
	row_add(report, "frequencies", row);
}

/* A CPU that is offline misses its policy's changes, so the one with the most stands for all. */
static const struct pace *policy_speaker(const struct policy *policy)
{
	const struct pace *best = NULL;

	for (guint i = 0; i < policy->cores->len; i++) {
		const struct pace *pace = ((struct core *)policy->cores->pdata[i])->pace;

		if (!best || pace->nr_changes > best->nr_changes)
			best = pace;
	}
	return best;
}

void speed_report(struct system *system, json_t *report)
{
	json_t *row;
	size_t i;

	for (int number = 0; number < system->nr_cores; number++) {
		const struct pace *pace =
			system->cores[number] ? system->cores[number]->pace : NULL;

		if (pace && pace == policy_speaker(pace->policy))
			pace_report(system, pace, report);
	}
	json_array_foreach(system->limits, i, row)
		row_add(report, "throttling", json_incref(row));
}
