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

static uint64_t duration_read(const char *flag, const char *text, const char *examples)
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
	usage_error("%s needs a time such as %s, not \"%s\"", flag, examples, text);
}

uint64_t duration_parse(const char *flag, const char *text)
{
	return duration_read(flag, text, "500, 20ms or 2s");
}

/* A span's name may have an "=" too, and a time has none. */
void deadline_add(json_t **list, const char *text)
{
	const char *sign = strrchr(text, '='), *time = sign ? sign + 1 : text;
	AUTO_FREE char *name = sign ? must(strndup(text, (size_t)(sign - text))) : NULL;
	bool has_unit =
		isdigit((unsigned char)*time) && isalpha((unsigned char)time[strlen(time) - 1]);
	uint64_t ns = has_unit ? duration_read("--deadline", time, "500us, 1.5ms or 2s") : 0;
	json_t *span = name ? wire_text(name) : NULL, *other;
	size_t i;

	if (!ns || sign == text)
		usage_error(
			"--deadline needs a time with a unit, as in 1ms or SPAN=1ms, not \"%s\"",
			text);
	json_array_foreach(*list, i, other) {
		if (span ? json_equal(span, json_object_get(other, "span")) :
			   !json_object_get(other, "span"))
			usage_error("--deadline %s is a second deadline for the same spans", text);
	}
	*list = *list ? *list : json_array();
	json_array_append_new(*list, json_pack("{so* sI}", "span", span, "ns", (json_int_t)ns));
}

bool clock_kind_is_fast(const char *text)
{
	if (strcmp(text, "fast") != 0 && strcmp(text, "ordered") != 0)
		usage_error("--clock is ordered or fast, not \"%s\"", text);
	return *text == 'f';
}
