// SPDX-License-Identifier: MIT
#include "tools/cli/level.h"

#include <ctype.h>
#include <string.h>

#include <uapi/event.h>

#include "tools/cli/flags.h"

static const char *const names[WEFT_LEVEL_MAX + 1] = {
	"EMERG",	"ALERT",      "CRIT",		"ERR",		 "WARNING",
	"NOTICE",	"INFO",	      "DEBUG_SYSTEM",	"DEBUG_PROGRAM", "DEBUG_PROCESS",
	"DEBUG_MODULE", "DEBUG_UNIT", "DEBUG_FUNCTION", "DEBUG_LINE",	 "DEBUG",
};

static const char *after(const char *text, const char *prefix)
{
	return text + (strncasecmp(text, prefix, strlen(prefix)) ? 0 : strlen(prefix));
}

int level_parse(const char *flag, const char *text)
{
	const char *name = after(after(text, "LTTNG_UST_TRACEPOINT_LOGLEVEL_"), "TRACE_");
	char *end;
	long number = strtol(text, &end, 10);

	for (int level = 0; level <= WEFT_LEVEL_MAX; level++) {
		if (!strcasecmp(name, names[level]) ||
		    !strcasecmp(name, after(names[level], "DEBUG_")) ||
		    (isdigit((unsigned char)*text) && !*end && number == level))
			return level;
	}
	usage_error(
		"%s needs a level from EMERG (0) through ERR, WARNING and INFO to DEBUG (14), not \"%s\"",
		flag, text);
}

const char *level_name(long long level)
{
	return level >= 0 && level <= WEFT_LEVEL_MAX ? names[level] : "?";
}
