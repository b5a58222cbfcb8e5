// SPDX-License-Identifier: MIT
#include "daemon/base/bad-news.h"

#include <err.h>
#include <stdarg.h>

/* It is about a user's sessions and triggers, and the command that makes one takes the news. */
static json_t *news;

void bad_news_add(uid_t uid, const char *format, ...)
{
	struct error line;
	va_list args;

	va_start(args, format);
	vsnprintf(line.text, sizeof(line.text), format, args);
	va_end(args);
	warnx("%s", line.text);
	if (!news)
		news = json_array();
	json_array_append_new(
		news, json_pack("{sI so}", "uid", (json_int_t)uid, "text", wire_text(line.text)));
}

char *bad_news_take(uid_t uid)
{
	json_t *item;
	size_t i;

	json_for_each(news, i, item) {
		char *text;

		if (json_count(item, "uid") != uid)
			continue;
		text = wire_bytes(json_object_get(item, "text"));
		json_array_remove(news, i);
		return text;
	}
	return NULL;
}

json_t *bad_news_save(void)
{
	return json_array_size(news) ? json_copy(news) : NULL;
}

void bad_news_restore(json_t *saved)
{
	news = json_copy(saved);
}
