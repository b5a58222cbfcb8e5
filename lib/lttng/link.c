// SPDX-License-Identifier: MIT
/* Binds sites to events. All of this runs in constructors and destructors, and none in a probe. */
#include <alloca.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include "lib/shared/compose.h"
#include "lib/shared/sys.h"
#include "visit.h"

/* The loader has a lock of its own, but does not hold it at start-up or at exit. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct weft_tp_provider *providers;
static struct weft_tp_caller *callers;

static uintptr_t program_start = UINTPTR_MAX, program_end;

static const uint32_t never_enabled;

static NOINLINE void event_register(struct weft_tp_event *event)
{
	const struct weft_tp_class *class = event->event_class;
	struct weft_desc *desc = alloca(event->instance->size_bytes + class->desc->size_bytes);

	desc_compose(desc, event->instance, class->desc);
	event->native.enabled = &never_enabled;
	weft_register(&event->native, desc, class->enums);
}

/* Sites and events come in the order of one header, so the first try is nearly always right. */
static struct weft_tp_event *event_find(struct weft_tp_provider *provider, const char *name)
{
	size_t prefix_length = strcspn(name, ":") + 1;

	if (!provider->nr_events ||
	    strncmp(desc_name(provider->events->instance), name, prefix_length) != 0)
		return NULL;
	/* An optimiser may have reversed the sites, so search outwards in both directions. */
	for (size_t i = 0, count = provider->nr_events; i < count; i++) {
		size_t index =
			(provider->next_index + (i % 2 ? count - (i + 1) / 2 : i / 2)) % count;

		if (!strcmp(desc_name(provider->events[index].instance), name)) {
			provider->next_index = index + 1;
			return &provider->events[index];
		}
	}
	return NULL;
}

/* Takes one character of a list of types. Spaces do not count, and C's _Bool is C++'s bool. */
static char types_next(const char **types)
{
	*types += strspn(*types, " ");
	if (strncmp(*types, "_Bool", strlen("_Bool")) != 0)
		return *(*types)++;
	*types += strlen("_B");
	return 'b';
}

static bool types_equal(const char *ours, const char *theirs)
{
	char c;

	do {
		c = types_next(&ours);
		if (c != types_next(&theirs))
			return false;
	} while (c);
	return true;
}

/* A provider that was built from another version of the header could misread the arguments. */
static void site_bind(struct weft_tp_site *site, struct weft_tp_provider *provider)
{
	struct weft_tp_event *event = site->event ? NULL : event_find(provider, site->name);

	if (!event || !types_equal(site->argument_types, event->event_class->argument_types))
		return;
	if (site->provider) {
		site->probe = event->event_class->probe;
		site->context = &event->native;
	} else {
		WRITE_ONCE(site->enter, visit_enter);
		provider->has_visitors = true;
	}
	/* Pair with the loads in visit_enter() and WEFT_TP_ENABLED(), which then use the above. */
	store_release(&site->event, event);
	store_release(&site->enabled, event->native.enabled);
}

static void caller_bind(const struct weft_tp_caller *caller, struct weft_tp_provider *provider)
{
	for (struct weft_tp_site *const *site = caller->sites; site < caller->sites_end; site++) {
		if (!(*site)->provider)
			site_bind(*site, provider);
	}
}

static void caller_bind_any(const struct weft_tp_caller *caller)
{
	for (struct weft_tp_provider *provider = providers; provider; provider = provider->next)
		caller_bind(caller, provider);
}

static void caller_unbind(const struct weft_tp_caller *caller,
			  const struct weft_tp_provider *provider)
{
	for (struct weft_tp_site *const *site = caller->sites; site < caller->sites_end; site++) {
		if ((*site)->provider || !provider_has(provider, (*site)->event))
			continue;
		WRITE_ONCE((*site)->enabled, &never_enabled);
		WRITE_ONCE((*site)->event, NULL);
	}
}

static bool is_in_program(const void *address)
{
	return (uintptr_t)address >= program_start && (uintptr_t)address < program_end;
}

/*
 * The program's own destructors run first, and only at exit. Forgetting every object then leaves
 * their sites bound, so the events of later destructors and of other threads are recorded too.
 */
static void exit_notice(const void *leaving)
{
	if (is_in_program(leaving)) {
		providers = NULL;
		callers = NULL;
	}
}

/* After its destructors have run at exit, another's could still unmap it with dlclose(). */
static void provider_pin(const struct weft_tp_provider *provider)
{
	Dl_info object;

	if (dladdr(provider, &object))
		dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void weft_tp_provider_add(struct weft_tp_provider *provider, struct weft_tp_site *site)
{
	pthread_mutex_lock(&lock);
	if (!provider->is_registered) {
		provider->is_registered = true;
		for (size_t i = 0; i < provider->nr_events; i++)
			event_register(&provider->events[i]);
		provider->next = providers;
		providers = provider;
		for (struct weft_tp_caller *caller = callers; caller; caller = caller->next)
			caller_bind(caller, provider);
	}
	if (site)
		site_bind(site, provider);
	pthread_mutex_unlock(&lock);
}

/* Sites with static linkage stay bound: the loader unmaps them no later than their provider. */
static bool provider_withdraw(struct weft_tp_provider *provider)
{
	struct weft_tp_provider **link = &providers;

	while (*link && *link != provider)
		link = &(*link)->next;
	if (!*link)
		return false;
	*link = provider->next;
	for (struct weft_tp_caller *caller = callers; caller && provider->has_visitors;
	     caller = caller->next) {
		caller_unbind(caller, provider);
		caller_bind_any(caller);
	}
	return true;
}

void weft_tp_provider_remove(struct weft_tp_provider *provider)
{
	int saved_errno = errno;
	bool is_withdrawn;

	pthread_mutex_lock(&lock);
	exit_notice(provider);
	is_withdrawn = provider_withdraw(provider);
	pthread_mutex_unlock(&lock);
	if (provider->has_visitors && is_withdrawn)
		visits_wait(provider);
	else if (provider->has_visitors && !is_in_program(provider))
		provider_pin(provider);
	errno = saved_errno;
}

/* Its sites stay bound, since some may be another object's, whose symbols took their place. */
static void caller_remove(struct weft_tp_caller *caller)
{
	struct weft_tp_caller **link = &callers;

	pthread_mutex_lock(&lock);
	exit_notice(caller);
	while (*link && *link != caller)
		link = &(*link)->next;
	if (*link)
		*link = caller->next;
	pthread_mutex_unlock(&lock);
}

static void caller_add(struct weft_tp_caller *caller)
{
	/* Pairs with the release in weft_tp_start(). If that has yet to run, it will call us. */
	if (!load_acquire(&caller->sites) || caller->remove)
		return;
	caller->remove = caller_remove;
	caller->next = callers;
	callers = caller;
	caller_bind_any(caller);
}

void weft_tp_caller_add(struct weft_tp_caller *caller)
{
	pthread_mutex_lock(&lock);
	caller_add(caller);
	pthread_mutex_unlock(&lock);
}

struct scan {
	uint32_t note_type;
	void (*visit)(void *target);
	bool past_first;
};

static void notes_scan(const struct scan *scan, char *notes, size_t size_bytes, size_t align)
{
	for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size_bytes;) {
		const ElfW(Nhdr) *note = (const void *)(notes + at);
		size_t value_at = ALIGN_UP(at + sizeof(*note) + note->n_namesz, align);
		size_t end = ALIGN_UP(value_at + note->n_descsz, align);
		int32_t distance;

		if (end <= at || end > size_bytes)
			return;
		if (note->n_type == scan->note_type && note->n_descsz == sizeof(distance) &&
		    note->n_namesz == sizeof(WEFT_TP_NOTE_NAME) &&
		    !memcmp(note + 1, WEFT_TP_NOTE_NAME, sizeof(WEFT_TP_NOTE_NAME))) {
			memcpy(&distance, notes + value_at, sizeof(distance));
			scan->visit(notes + value_at + distance);
		}
		at = end;
	}
}

static int object_scan(struct dl_phdr_info *object, size_t size_bytes, void *arg)
{
	struct scan *scan = arg;
	/* In a namespace of dlmopen(), the first object is not the program, and has a name. */
	bool is_program = !scan->past_first && !*object->dlpi_name;

	scan->past_first = true;
	for (unsigned int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_NOTE)
			notes_scan(scan, (char *)start, segment->p_memsz,
				   segment->p_align == 8 ? 8 : 4);
		if (segment->p_type == PT_LOAD && is_program) {
			program_start = start < program_start ? start : program_start;
			program_end = start + segment->p_memsz;
		}
	}
	return 0;
}

/* Each list is whole after every store, so the child can use what a lost thread left. */
static void after_fork_in_child(void)
{
	pthread_mutex_init(&lock, NULL);
	visits_forget();
}

static void caller_visit(void *caller)
{
	caller_add(caller);
}

static void starter_visit(void *starter)
{
	(*(void (**)(void))starter)();
}

static void __attribute__((constructor(101))) other_binaries_bind(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
	pthread_mutex_lock(&lock);
	dl_iterate_phdr(object_scan, &(struct scan){ WEFT_TP_NOTE_TYPE, caller_visit, false });
	pthread_mutex_unlock(&lock);
	dl_iterate_phdr(object_scan,
			&(struct scan){ WEFT_TP_START_NOTE_TYPE, starter_visit, false });
}
