/* SPDX-License-Identifier: MIT */
/* A rule of a channel, as the daemon keeps it. lib/shared/rules.c matches rules against events. */
#ifndef WEFTD_EVENT_RULE_H
#define WEFTD_EVENT_RULE_H

#include <urcu/list.h>

#include "daemon/base/util.h"
#include "daemon/event/description.h"
#include "daemon/event/field-search.h"

enum probe_kind {
	PROBE_PLAIN,
	PROBE_FUNCTION,
	PROBE_USER,
	NR_PROBE_KINDS
};

/* Returns the name that the control protocol has for this kind of probe. */
static inline const char *probe_member_name(enum probe_kind kind)
{
	return kind == PROBE_PLAIN    ? "probe" :
	       kind == PROBE_FUNCTION ? "function" :
					"userspace_probe";
}

/* The probe that a kernel rule plants, if the rule names no existing events. See kernel/probe.h. */
struct probe {
	enum probe_kind kind;
	char *place; /* as the user wrote it */
	char *targets; /* as tracefs takes them, with spaces between */
	int fd; /* of the binary, or -1 */
	struct raiser *raiser; /* of its semaphores, or NULL if the kernel needs no help */
	char system[32];
	int claim_fd;
	void (*release)(const struct probe *probe); /* it waits */
};

struct rule {
	struct cds_list_head link;
	char *patterns; /* as in struct weft_rule */
	size_t patterns_bytes;
	uint8_t level_min;
	uint8_t level_max;
	struct filter *filter; /* or NULL */
	struct probe *probe; /* or NULL */
	struct field_search fields; /* of a kernel rule */
	unsigned int nr_past_matches; /* the most that it matched in an arena that is gone */
	unsigned int nr_searched; /* the events that the rule matched at that search */
	bool enabled;
	bool in_force; /* a kernel channel is recording by it */
	bool syscall; /* the rule is a kernel rule that names system calls */
};

#define MAX_EXCLUSIONS 200

struct rule *rule_create(const char *glob, struct error *error);
int rule_exclude(struct rule *rule, const char *glob, struct error *error);
bool rules_are_equal(const struct rule *a, const struct rule *b);

/* It waits if the rule plants a probe. */
void rule_destroy(struct rule *rule);

bool rule_matches(const struct rule *rule, const struct description *event);

#endif
