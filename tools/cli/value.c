// SPDX-License-Identifier: MIT
#include "tools/cli/value.h"

#include <ctype.h>
#include <string.h>

#include "tools/cli/flags.h"

uint64_t size_parse(const char *flag, const char *text)
{
	static const char units[] = "KMG";
	unsigned int shift = 0;
	uint64_t value;
	char *end;

	value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (*end && strchr(units, toupper((unsigned char)*end))) {
		shift = 10 *
			(unsigned int)(strchr(units, toupper((unsigned char)*end)) - units + 1);
		end += 1 + !strcasecmp(end + 1, "iB");
	}
	if (!isdigit((unsigned char)*text) || (*end && strcasecmp(end, "B") != 0))
		usage_error("%s needs a size such as 4096, 512k or 4M, not \"%s\"", flag, text);
	if (value > (uint64_t)INT64_MAX >> shift)
		usage_error("%s=%s is too large", flag, text);
	return value << shift;
}

json_t *size_json(const char *flag, const char *text)
{
	return json_integer((json_int_t)size_parse(flag, text));
}

uint64_t count_parse(const char *flag, const char *text)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || value > UINT32_MAX)
		usage_error("%s needs a whole number up to %u, not \"%s\"", flag, UINT32_MAX, text);
	return value;
}

uint64_t duration_parse(const char *flag, const char *text)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = { { "", NS_PER_US },       { "ns", 1 },	  { "us", NS_PER_US },
		      { "ms", NS_PER_MS },     { "s", NS_PER_S }, { "m", 60 * NS_PER_S },
		      { "h", 3600 * NS_PER_S } };
	char *end;
	double value = strtod(text, &end);

	for (size_t i = 0; isdigit((unsigned char)*text) && i < ARRAY_SIZE(units); i++) {
		if (strcmp(end, units[i].name) != 0)
			continue;
		if (value * (double)units[i].ns > 1e18)
			usage_error("%s=%s is too long", flag, text);
		return (uint64_t)(value * (double)units[i].ns + 0.5);
	}
	usage_error("%s needs a time such as 500, 20ms or 2s, not \"%s\"", flag, text);
}

bool clock_kind_is_fast(const char *text)
{
	if (strcmp(text, "fast") != 0 && strcmp(text, "ordered") != 0)
		usage_error("--clock is ordered or fast, not \"%s\"", text);
	return *text == 'f';
}
