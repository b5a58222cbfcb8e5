// SPDX-License-Identifier: MIT
#include "daemon/user/counter-channel.h"

#include <string.h>
#include <sys/ioctl.h>

#include <uapi/device.h>

#include "daemon/drain/buffer.h"
#include "daemon/user/counter-broker.h"

int counters_publish(struct slot *slot, const struct contexts *contexts, struct error *error)
{
	struct weft_counter_set set = contexts->counters;
	struct arena *arena = slot->arena;
	size_t offset = WEFT_COUNTER_SETS_OFFSET +
			(arena->side * WEFT_SIDE_SLOTS + slot->index) * sizeof(set);
	int err = set.nr_counters ? arena_allocate(arena, offset, sizeof(set)) : 0;

	if (!set.nr_counters)
		return 0;
	if (err)
		return fail(error, "cannot publish counters in the arena of user %u: %s.",
			    arena->uid, strerror(-err));
	for (unsigned int i = 0; i < set.nr_counters; i++)
		set.brokered |= set.counters[i].source == WEFT_COUNTER_PERF && geteuid() == 0;
	memcpy(arena->base + offset, &set, sizeof(set));
	return set.brokered ? broker_offer(slot, &set, error) : 0;
}

void counters_withdraw(const struct slot *slot)
{
	broker_withdraw(slot);
}

int counters_install(int fd, const struct contexts *contexts, struct error *error)
{
	if (!contexts->counters.nr_counters || !ioctl(fd, WEFT_IOC_COUNTERS, &contexts->counters))
		return 0;
	/* The module has kept the channel of a daemon that died, and its counters count on. */
	if (errno == EEXIST)
		return 0;
	if (errno == ENOSYS)
		return fail(
			error,
			"the channel's counters are absent: this kernel was built without CONFIG_PERF_EVENTS.\nBuild it with that option.");
	if (errno == EBUSY)
		return fail(
			error,
			"a CPU has no room left for the channel's counters.\nChoose fewer, or end what else counts, such as another session.");
	return fail(error, "the module cannot open the channel's counters: %s.", strerror(errno));
}

static const char *const causes[][WEFT_NR_COUNTER_TROUBLES] = {
	[DOMAIN_USER] = {
		"a thread could not open it. Look at its sandbox, and its limits on descriptors and locked memory",
		"the kernel multiplexed or dropped it, so it missed counts. Use fewer hardware counters at once, and where CPUs differ, keep the program on one kind",
		"a thread's descriptor for it was closed, or its call to read it was denied",
	},
	[DOMAIN_KERNEL] = {
		"a CPU came online later, or is of a kind that lacks it",
		"the kernel dropped it from a CPU that had no room for it, or that went offline",
		"the module could not read it",
	},
};

static void buffer_review(struct session *session, const struct buffer *buffer)
{
	uint64_t troubles = READ_ONCE(buffer->state->lost[WEFT_COUNTER_TROUBLE_WORD]);
	const struct channel *channel = buffer->channel;

	for (unsigned int trouble = 0; trouble < WEFT_NR_COUNTER_TROUBLES; trouble++) {
		char names[512] = "";
		int used = 0;

		for (unsigned int i = 0; i < channel->contexts.nr_counter_names; i++) {
			const struct context *context = &channel->contexts.counter_names[i].context;

			if (troubles & WEFT_COUNTER_TROUBLE_BIT(
					       trouble, context->group - WEFT_CONTEXT_COUNTERS) &&
			    used < (int)sizeof(names))
				used += snprintf(names + used, sizeof(names) - (size_t)used, "%s%s",
						 used ? ", " : "", context->name);
		}
		if (used)
			session_note(session, "some values of %s are marked as unread: %s.", names,
				     causes[channel->domain][trouble]);
	}
}

void counters_review(struct session *session)
{
	const struct channel *channel;
	const struct buffer *buffer;

	cds_list_for_each_entry(channel, &session->channels, link) {
		cds_list_for_each_entry(buffer, &channel->buffers, link) {
			if (buffer->open && channel->contexts.nr_counter_names)
				buffer_review(session, buffer);
		}
	}
}
