// SPDX-License-Identifier: MIT
#include "daemon/event/context.h"

#include <ctype.h>
#include <string.h>

#include "lib/shared/subject.h"
#include "daemon/base/util.h"

#define USER (1U << DOMAIN_USER)
#define KERNEL (1U << DOMAIN_KERNEL)
#define ID_OFFSET(member) offsetof(struct weft_context_ids, member)

/* clang-format off */
#define CREDENTIAL(id) { UNSIGNED_FIELD("v" #id, 4), WEFT_CONTEXT_CREDENTIALS, \
	offsetof(struct weft_context_credentials, id), USER, NULL }
#define NAMESPACE(kind) { UNSIGNED_FIELD(#kind "_ns", 4), WEFT_CONTEXT_NAMESPACES, \
	offsetof(struct weft_context_namespaces, kind), USER | KERNEL, NULL }
/* clang-format on */

const struct context known_contexts[] = {
	{ SIGNED_FIELD("vpid", 4), WEFT_CONTEXT_VIDS, ID_OFFSET(pid), USER | KERNEL, NULL },
	{ SIGNED_FIELD("vtid", 4), WEFT_CONTEXT_VIDS, ID_OFFSET(tid), USER | KERNEL, NULL },
	{ TEXT_FIELD("procname", WEFT_PROCNAME_BYTES), WEFT_CONTEXT_PROCNAME, 0, USER | KERNEL,
	  NULL },
	{ SIGNED_FIELD("pid", 4), WEFT_CONTEXT_IDS, ID_OFFSET(pid), KERNEL, NULL },
	{ SIGNED_FIELD("tid", 4), WEFT_CONTEXT_IDS, ID_OFFSET(tid), KERNEL, NULL },
	{ UNSIGNED_FIELD("pthread_id", 8), WEFT_CONTEXT_PTHREAD_ID, 0, USER, NULL },
	{ HEX_FIELD("ip", 8), WEFT_CONTEXT_IP, 0, USER, NULL },
	CREDENTIAL(uid),
	CREDENTIAL(euid),
	CREDENTIAL(suid),
	CREDENTIAL(gid),
	CREDENTIAL(egid),
	CREDENTIAL(sgid),
	NAMESPACE(cgroup),
	NAMESPACE(ipc),
	NAMESPACE(mnt),
	NAMESPACE(net),
	NAMESPACE(pid),
	NAMESPACE(time),
	NAMESPACE(user),
	NAMESPACE(uts),
	{ FIELD("callstack_user", UNSIGNED, SEQUENCE, 8, WEFT_FIELD_HEX, 0), WEFT_CONTEXT_CALLSTACK,
	  0, USER, "callstack-user" },
	{ SIGNED_FIELD("prio", 4), WEFT_CONTEXT_PRIORITY, 0, KERNEL, NULL },
	{ SIGNED_FIELD("nice", 4), WEFT_CONTEXT_PRIORITY, 4, KERNEL, NULL },
	{ UNSIGNED_FIELD("interrupt", 1), WEFT_CONTEXT_INTERRUPT, 0, KERNEL, NULL },
	{ FIELD("callstack_kernel", UNSIGNED, SEQUENCE, 8, WEFT_FIELD_HEX, 0),
	  WEFT_CONTEXT_CALLSTACK, 0, KERNEL, "callstack-kernel" },
	{ .domains = 0 },
};
_Static_assert(ARRAY_SIZE(known_contexts) + MAX_COUNTER_NAMES <= MAX_CONTEXTS,
	       "a channel may have them all");

const struct context *context_find(const char *name, enum domain domain)
{
	for (const struct context *context = known_contexts; context->field.name; context++) {
		if (context->domains & 1U << domain && !strcmp(context_name(context), name))
			return context;
	}
	return NULL;
}

void contexts_add(struct contexts *contexts, const struct context *context)
{
	for (unsigned int i = 0; i < contexts->count; i++) {
		if (contexts->items[i] == context)
			return;
	}
	if (contexts_mask(contexts) & 1U << WEFT_CONTEXT_CALLSTACK) {
		const struct context *stack = contexts->items[contexts->count - 1];

		contexts->items[contexts->count - 1] = context;
		context = stack;
	}
	contexts->items[contexts->count++] = context;
}

bool context_is_counter(const char *name, enum domain domain)
{
	return !strncmp(name, counter_prefix(domain), strlen(counter_prefix(domain)));
}

bool context_may_exist(const char *name, enum domain domain)
{
	return context_find(name, domain) || context_is_counter(name, domain);
}

bool contexts_add_counter(struct contexts *contexts, const char *name,
			  const struct weft_counter *counter)
{
	struct weft_counter_set *set = &contexts->counters;
	struct counter_context *added = &contexts->counter_names[contexts->nr_counter_names];
	unsigned int index = 0;

	for (const struct counter_context *old = contexts->counter_names; old < added; old++) {
		if (!strcmp(old->name, name))
			return true;
	}
	while (index < set->nr_counters &&
	       memcmp(&set->counters[index], counter, sizeof(*counter)) != 0)
		index++;
	if (index == WEFT_MAX_COUNTERS || contexts->nr_counter_names == MAX_COUNTER_NAMES)
		return false;
	if (index == set->nr_counters)
		set->counters[set->nr_counters++] = *counter;

	*added = (struct counter_context){
		.context = { UNSIGNED_FIELD(added->field_name, 8), WEFT_CONTEXT_COUNTERS + index,
			     .name = added->name },
	};
	for (size_t i = 0; name[i] && i < WEFT_MAX_NAME; i++) {
		added->name[i] = name[i];
		added->field_name[i] = isalnum((unsigned char)name[i]) ? name[i] : '_';
	}
	contexts->nr_counter_names++;
	contexts_add(contexts, &added->context);
	return true;
}

bool contexts_merge(struct contexts *contexts, const struct contexts *more)
{
	for (unsigned int i = 0; i < more->count; i++) {
		const struct context *context = more->items[i];
		unsigned int index = context->group - WEFT_CONTEXT_COUNTERS;

		if (index >= WEFT_MAX_COUNTERS)
			contexts_add(contexts, context);
		else if (!contexts_add_counter(contexts, context->name,
					       &more->counters.counters[index]))
			return false;
	}
	return true;
}

uint32_t contexts_mask(const struct contexts *contexts)
{
	uint32_t mask = contexts->unshown_mask;

	for (unsigned int i = 0; i < contexts->count; i++)
		mask |= 1U << contexts->items[i]->group;
	return mask;
}

uint32_t context_group_offset(uint32_t mask, enum weft_context_group group)
{
	uint32_t offset = 0;

	for (unsigned int i = 0; i < group; i++)
		offset += mask & 1U << i ? weft_context_bytes(i) : 0;
	return offset;
}
