// SPDX-License-Identifier: MIT
#include "tools/cli/probe-pairs.h"

#include <string.h>

static const struct word {
	const char *text;
	bool begins, is_call;
} words[] = {
	{ "start", true, false },     { "begin", true, false }, { "done", false, false },
	{ "end", false, false },      { "stop", false, false }, { "finish", false, false },
	{ "complete", false, false }, { "entry", true, true },	{ "enter", true, true },
	{ "return", false, true },    { "exit", false, true },	{ "leave", false, true },
};

bool probe_half_find(const char *name, bool (*exists)(const char *name, const void *arg),
		     const void *arg, struct probe_half *half)
{
	const char *last = strrchr(name, '_') ? strrchr(name, '_') + 1 : name;
	const struct word *own = words;

	while (strcmp(own->text, last) != 0) {
		if (++own == words + ARRAY_SIZE(words))
			return false;
	}
	*half = (struct probe_half){ (size_t)(last - name), own->begins, own->is_call };
	while (half->stem_bytes && name[half->stem_bytes - 1] == '_')
		half->stem_bytes--;
	for (const struct word *word = words; word < words + ARRAY_SIZE(words); word++) {
		AUTO_FREE char *other = format_text("%.*s%s", (int)(last - name), name, word->text);

		if (word->begins != own->begins && word->is_call == own->is_call &&
		    exists(other, arg))
			return true;
	}
	return false;
}
