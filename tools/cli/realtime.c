// SPDX-License-Identifier: MIT
#include "tools/cli/realtime.h"

#include "daemon/event/settings.h"
#include "tools/cli/value.h"

static json_t *priority_parse(const char *value)
{
	uint64_t priority = count_parse("--drain-priority", value);

	if (priority < 1 || priority > MAX_DRAIN_PRIORITY)
		usage_error("--drain-priority is from 1 to %d, not %s", MAX_DRAIN_PRIORITY, value);
	return json_integer((json_int_t)priority);
}

bool realtime_flag_take(json_t **settings, int key, const char *value)
{
	if (key < FLAG_REALTIME || key > FLAG_DRAIN_PRIORITY)
		return false;
	if (!*settings)
		*settings = json_object();
	if (key == FLAG_REALTIME)
		json_object_set_new(*settings, "realtime", json_true());
	else if (key == FLAG_DRAIN_PRIORITY)
		json_object_set_new(*settings, "drain_priority", priority_parse(value));
	else if (*value)
		json_object_set_new(*settings, "drain_cpus", wire_text(value));
	else
		usage_error("--drain-cpus needs a list of CPUs, such as 0 or 0-1,4");
	return true;
}
