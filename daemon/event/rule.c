// SPDX-License-Identifier: MIT
#include "daemon/event/rule.h"

#include <string.h>

#include "daemon/base/control-lock.h"
#include "daemon/event/filter.h"
#include "lib/shared/rules.h"

static int glob_check(const char *glob, struct error *error)
{
	if (!*glob)
		return fail(error, "an event name is empty.");
	if (strlen(glob) > WEFT_MAX_NAME)
		return fail(error, "the event name \"%.40s...\" is longer than %d bytes.", glob,
			    WEFT_MAX_NAME);
	return 0;
}

int rule_exclude(struct rule *rule, const char *glob, struct error *error)
{
	if (glob_check(glob, error))
		return -1;
	rule->patterns = must(realloc(rule->patterns, rule->patterns_bytes + strlen(glob) + 1));
	memcpy(rule->patterns + rule->patterns_bytes, glob, strlen(glob) + 1);
	rule->patterns_bytes += strlen(glob) + 1;
	return 0;
}

bool rules_are_equal(const struct rule *a, const struct rule *b)
{
	return a->patterns_bytes == b->patterns_bytes &&
	       !memcmp(a->patterns, b->patterns, a->patterns_bytes) &&
	       a->level_min == b->level_min && a->level_max == b->level_max &&
	       a->syscall == b->syscall &&
	       !strcmp(a->probe ? a->probe->system : "", b->probe ? b->probe->system : "") &&
	       !strcmp(a->filter ? filter_text(a->filter) : "",
		       b->filter ? filter_text(b->filter) : "");
}

struct rule *rule_create(const char *glob, struct error *error)
{
	struct rule *rule;

	if (glob_check(glob, error))
		return NULL;
	rule = NEW(struct rule);
	CDS_INIT_LIST_HEAD(&rule->link);
	rule->patterns = must(strdup(glob));
	rule->patterns_bytes = strlen(glob) + 1;
	rule->level_max = WEFT_LEVEL_MAX;
	rule->enabled = true;
	return rule;
}

void rule_destroy(struct rule *rule)
{
	cds_list_del(&rule->link);
	if (rule->filter)
		filter_free(rule->filter);
	if (rule->probe) {
		/* The binary may be on a file system that hangs. */
		MAY_WAIT_IF(rule->probe->fd >= 0);

		rule->probe->release(rule->probe);
		close_at(&rule->probe->fd);
		free(rule->probe->place);
		free(rule->probe->targets);
		free(rule->probe);
	}
	field_search_free(&rule->fields);
	free(rule->patterns);
	free(rule);
}

bool rule_matches(const struct rule *rule, const struct description *event)
{
	return event->raw->level >= rule->level_min && event->raw->level <= rule->level_max &&
	       weft_patterns_match(rule->patterns, rule->patterns_bytes, event->name);
}
