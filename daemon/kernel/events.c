// SPDX-License-Identifier: MIT
#include "daemon/kernel/events.h"

#include <string.h>

#include "daemon/base/kernel-limits.h"
#include "daemon/base/module.h"
#include "daemon/base/nearest.h"
#include "daemon/base/tracefs-refusal.h"
#include "daemon/base/tracefs.h"
#include "daemon/kernel/format.h"
#include "daemon/kernel/probe.h"
#include "lib/shared/rules.h"

#define STARTS(text, start) (!strncmp(text, start, strlen(start)))

/* The lines of available_events. A visitor may wait, so a search keeps the list that it began with.
 */
struct origins {
	unsigned int nr_users;
	char *text; /* each line is ended by a NUL */
	char *end;
	uint64_t offered; /* the fixed events among them */
	char *names; /* in the trace, each ended by a NUL, and empty for none; NULL until needed */
};

static struct origins *latest; /* NULL if tracefs could not be read */

#define for_each_origin(origin, origins)                              \
	for (const char *origin = (origins) ? (origins)->text : NULL; \
	     origin && origin < (origins)->end; origin += strlen(origin) + 1)

#define SYSCALL_PROBES (1ULL << WEFT_PROBE_SYSCALL_ENTRY | 1ULL << WEFT_PROBE_SYSCALL_EXIT)

/* Which fixed events the module or tracefs can give, as a mask like that of WEFT_IOC_PROBES. */
static uint64_t offered = UINT64_MAX;
static bool restricted;

static void origin_offer(struct origins *origins, const char *origin)
{
	for (uint32_t id = 0; id < WEFT_NR_KERNEL_EVENTS; id++) {
		if (fixed_event_origin(id) && !strcmp(fixed_event_origin(id), origin))
			origins->offered |= 1ULL << id;
	}
	if (STARTS(origin, "raw_syscalls:"))
		origins->offered |= SYSCALL_PROBES;
}

static struct origins *origins_get(void)
{
	if (latest)
		latest->nr_users++;
	return latest;
}

/* Takes over @text. The list seldom changes, so what was worked out for the latest is kept. */
static struct origins *origins_create(char *text)
{
	size_t length = strlen(text);
	struct origins *origins;

	for (char *at = text; (at = strchr(at, '\n'));)
		*at++ = '\0';
	if (latest && latest->text + length == latest->end && !memcmp(latest->text, text, length)) {
		free(text);
		return origins_get();
	}
	origins = NEW(struct origins);
	*origins = (struct origins){ .nr_users = 1, .text = text, .end = text + length };
	for_each_origin(origin, origins)
		origin_offer(origins, origin);
	return origins;
}

static void origins_put(struct origins *origins)
{
	if (!origins || --origins->nr_users)
		return;
	free(origins->text);
	free(origins->names);
	free(origins);
}

int kernel_events_refresh(void)
{
	char *text = tracefs_read("available_events");
	int err = text ? 0 : -errno;
	struct origins *old;

	if (text && !strstr(text, FAULT_ORIGIN "\n") && !kernel_lacks_perf_events()) {
		AUTO_FREE char *listed = text;

		text = format_text("%s" FAULT_ORIGIN "\n", listed);
	}
	old = latest;
	latest = text ? origins_create(text) : NULL;
	origins_put(old);
	restricted =
		err && (kernel_lacks_tracing() || lockdown_level() == LOCKDOWN_CONFIDENTIALITY);
	/* A process that is only denied tracefs cannot tell what root could record. */
	offered = err && !restricted ? UINT64_MAX : module_probes();
	offered |= latest ? latest->offered : 0;
	return err;
}

bool kernel_events_are_restricted(void)
{
	return restricted;
}

/* The state dump needs only a kernel channel, and there is none where nothing else is offered. */
static bool is_offered(uint32_t id)
{
	if (id < WEFT_NR_KERNEL_EVENTS)
		return offered >> id & 1;
	return is_syscall_id(id) ? (offered & SYSCALL_PROBES) == SYSCALL_PROBES :
				   offered || !restricted;
}

/* An event's name starts with the name of its system, except for the renamings below. */
static void name_of(const char *origin, char name[WEFT_MAX_NAME + 1])
{
	/* clang-format off */
	static const char renamings[][2][28] = {
		{ "net:netif_", "net_if_" },
		{ "skb:kfree_skb", "skb_kfree" },
		{ "skb:consume_skb", "skb_consume" },
		{ "vmscan:", "" },
		{ "compaction:mm_", "" },
#if defined(__x86_64__) || defined(__i386__)
		{ "irq_vectors:", "x86_irq_vectors_" },
		{ "exceptions:", "x86_exceptions_" },
#endif
	};
	/* clang-format on */
	size_t length = strcspn(origin, ":");
	const char *event = origin + length + 1;

	for (size_t i = 0; i < ARRAY_SIZE(renamings); i++) {
		if (!STARTS(origin, renamings[i][0]))
			continue;
		snprintf(name, WEFT_MAX_NAME + 1, "%.28s%s", renamings[i][1],
			 origin + strlen(renamings[i][0]));
		return;
	}
	if (!strncmp(origin, event, length) && event[length] == '_')
		snprintf(name, WEFT_MAX_NAME + 1, "%s", event);
	else
		snprintf(name, WEFT_MAX_NAME + 1, "%.*s_%s", (int)length, origin, event);
}

static bool has_fixed_event(const char *origin)
{
	for (uint32_t id = 0; id < WEFT_NR_KERNEL_EVENTS; id++) {
		if (fixed_event_origin(id) && !strcmp(fixed_event_origin(id), origin))
			return true;
	}
	return STARTS(origin, "syscalls:");
}

static const char *names_get(struct origins *origins)
{
	char name[WEFT_MAX_NAME + 1];
	size_t size_bytes;
	FILE *out;

	if (origins->names)
		return origins->names;
	out = must(open_memstream(&origins->names, &size_bytes));
	for_each_origin(origin, origins) {
		*name = '\0';
		if (strchr(origin, ':') && !has_fixed_event(origin) &&
		    !STARTS(origin, PROBE_SYSTEM_PREFIX))
			name_of(origin, name);
		fwrite(name, 1, strlen(name) + 1, out);
	}
	return must(fclose(out) ? NULL : origins->names);
}

static void tracepoints_for_each(kernel_event_fn *visit, void *arg)
{
	struct origins *origins = origins_get();
	const char *generic = origins ? names_get(origins) : NULL;
	char name[WEFT_MAX_NAME + 1];

	for (uint32_t id = 0; id <= DUMP_LAST;
	     id = id == WEFT_NR_KERNEL_EVENTS ? DUMP_START : id + 1) {
		if (is_offered(id) && fixed_event_name(id, name))
			visit(&(struct kernel_event){ name, fixed_event_origin(id), id }, arg);
	}
	for_each_origin(origin, origins) {
		if (*generic)
			visit(&(struct kernel_event){ generic, origin, GENERIC_EVENT }, arg);
		generic += strlen(generic) + 1;
	}
	origins_put(origins);
}

struct search {
	const struct rule *rule;
	kernel_event_fn *visit;
	void *arg;
	unsigned int count;
};

/* A glob with a colon is matched against the kernel's own "system:event" names. */
static bool glob_selects(const char *glob, const char *name, const char *origin)
{
	const char *text = strchr(glob, ':') ? origin : name;

	return text && weft_glob_matches(glob, strlen(glob), text, strlen(text));
}

static bool rule_selects(const struct rule *rule, const char *name, const char *origin)
{
	const char *glob = rule->patterns;

	if (!glob_selects(glob, name, origin))
		return false;
	while ((glob += strlen(glob) + 1) < rule->patterns + rule->patterns_bytes) {
		if (glob_selects(glob, name, origin))
			return false;
	}
	return true;
}

static void tracepoint_match(const struct kernel_event *event, void *arg)
{
	struct search *search = arg;

	/* The raw_syscalls events would double every system call, so a rule has to name them. */
	if (STARTS(event->name, "raw_syscalls") && !STARTS(search->rule->patterns, "raw_syscalls"))
		return;
	if (!rule_selects(search->rule, event->name, event->origin))
		return;
	search->count++;
	search->visit(event, search->arg);
}

/* A system-call rule names the call. Any other rule may name the call's entry or its exit. */
static void syscalls_match(struct search *search)
{
	const struct rule *rule = search->rule;
	char name[WEFT_MAX_NAME + 1], origin[sizeof(name) + 32];

	if (!rule->syscall && !strstr(rule->patterns, "syscall_") &&
	    !STARTS(rule->patterns, "syscalls:"))
		return;
	for (uint32_t id = WEFT_KERNEL_SYSCALLS; is_syscall_id(id) && is_offered(id); id++) {
		const char *call = name + syscall_prefix_length(id);

		fixed_event_name(id, name);
		stpcpy(stpcpy(origin, STARTS(call - strlen("exit_"), "exit_") ?
					      "syscalls:sys_exit_" :
					      "syscalls:sys_enter_"),
		       call);
		if (!rule_selects(rule, rule->syscall ? call : name, origin))
			continue;
		search->count += syscall_is_known(id);
		search->visit(&(struct kernel_event){ name, NULL, id }, search->arg);
	}
}

unsigned int kernel_probe_nr_events(const struct probe *probe)
{
	unsigned int count = 0;

	if (probe->kind != PROBE_USER)
		return probe->kind == PROBE_FUNCTION ? 2 : 1;
	for (const char *at = probe->targets; *at; at++)
		count += *at == ' ';
	return count;
}

char *kernel_probe_event(const struct probe *probe, unsigned int index)
{
	if (probe->kind == PROBE_USER)
		return format_text("site%u", index);
	return must(strdup(index ? "return" : "entry"));
}

/* The sites of a uprobe share a name, and count as one event. */
static unsigned int probe_for_each(const struct rule *rule, kernel_event_fn *visit, void *arg)
{
	unsigned int count = kernel_probe_nr_events(rule->probe);
	bool is_pair = rule->probe->kind == PROBE_FUNCTION;

	for (unsigned int i = 0; i < count; i++) {
		AUTO_FREE char *event = kernel_probe_event(rule->probe, i);
		AUTO_FREE char *origin = format_text("%s:%s", rule->probe->system, event);
		AUTO_FREE char *name = format_text("%s_%s", rule->patterns, event);

		visit(&(struct kernel_event){ is_pair ? name : rule->patterns, origin,
					      GENERIC_EVENT },
		      arg);
	}
	return is_pair ? 2 : 1;
}

unsigned int kernel_rule_for_each(const struct rule *rule, kernel_event_fn *visit, void *arg)
{
	struct search search = { rule, visit, arg, 0 };

	if (rule->probe)
		return restricted ? 0 : probe_for_each(rule, visit, arg);
	if (!rule->syscall)
		tracepoints_for_each(tracepoint_match, &search);
	syscalls_match(&search);
	return search.count;
}

void kernel_event_describe(const struct kernel_event *event,
			   void (*take)(const struct kernel_event *event,
					const struct description *description, void *arg),
			   void *arg)
{
	AUTO_FREE struct description *fixed = fixed_event_describe(event->id);
	struct kernel_format *format =
		fixed ? NULL : kernel_format_load(event->origin, event->name);

	if (fixed || format)
		take(event, fixed ? fixed : format->description, arg);
	kernel_format_free(format);
}

static void event_pass_over(const struct kernel_event *event, void *arg)
{
}

unsigned int kernel_rule_count(const struct rule *rule)
{
	return kernel_rule_for_each(rule, event_pass_over, NULL);
}

static void fields_take(const struct kernel_event *event, const struct description *description,
			void *search)
{
	field_search_add(search, description);
}

static void event_search_fields(const struct kernel_event *event, void *search)
{
	if (!field_search_is_over(search))
		kernel_event_describe(event, fields_take, search);
}

void kernel_rule_find_fields(struct rule *rule)
{
	rule->fields.filter = rule->filter;
	if (!field_search_is_over(&rule->fields))
		rule->nr_searched = kernel_rule_for_each(rule, event_search_fields, &rule->fields);
}

/* Whether all the events that the rule could match are known without tracefs. */
static bool rule_is_within_offer(const struct rule *rule)
{
	if (rule->probe)
		return false;
	if (rule->syscall || STARTS(rule->patterns, "syscall_") ||
	    STARTS(rule->patterns, "compat_syscall_") || STARTS(rule->patterns, "syscalls:"))
		return is_offered(WEFT_KERNEL_SYSCALLS);
	return STARTS(rule->patterns, "lttng_statedump_") && is_offered(DUMP_START);
}

enum rule_reach kernel_rule_reach(const struct rule *rule, struct error *cause)
{
	struct error refusal;
	unsigned int count;

	if (!restricted && rule->syscall && !is_offered(WEFT_KERNEL_SYSCALLS)) {
		(void)fail_as(
			cause, "no-kernel",
			"this kernel has no tracepoints for system calls.\nIts port lacks CONFIG_HAVE_SYSCALL_TRACEPOINTS.");
		return REACH_NONE;
	}
	if (!restricted || rule_is_within_offer(rule))
		return REACH_WHOLE;
	count = kernel_rule_count(rule);
	if (count && !strchr(rule->patterns, '*'))
		return REACH_WHOLE;
	tracefs_refuse(-EPERM, &refusal);
	if (count) {
		fail(cause, "\"%s\" is narrowed to %u of the kernel's events: %s", rule->patterns,
		     count, refusal.text);
		return REACH_PART;
	}
	(void)fail_as(cause, refusal.code, "\"%s\" cannot be recorded: %s", rule->patterns,
		      refusal.text);
	return REACH_NONE;
}

bool kernel_rule_awaits_module(const struct rule *rule)
{
	size_t length = strcspn(rule->patterns, ":");

	for_each_origin(origin, latest) {
		if (!strncmp(origin, rule->patterns, length + 1))
			return false;
	}
	return latest && !rule->syscall && rule->patterns[length];
}

void kernel_events_for_each(bool syscalls, kernel_event_fn *visit, void *arg)
{
	char name[WEFT_MAX_NAME + 1];

	if (!syscalls)
		tracepoints_for_each(visit, arg);
	for (uint32_t number = 0; syscalls && number < WEFT_MAX_SYSCALLS; number++) {
		uint32_t id = SYSCALL_ID(WEFT_SYSCALL_ENTRY, number);

		if (is_offered(id) && syscall_is_known(id) && fixed_event_name(id, name))
			visit(&(struct kernel_event){ name + syscall_prefix_length(id), NULL, id },
			      arg);
	}
}

void kernel_event_consider(const struct kernel_event *event, void *nearest)
{
	nearest_consider(event->name, nearest);
}
