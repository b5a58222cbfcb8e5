// SPDX-License-Identifier: MIT
#include "daemon/control/bad-news.h"

#include <err.h>
#include <stdarg.h>

/* Only the resuming of a killed daemon's state adds to this, so that state bounds it. */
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

void bad_news_tell(struct request *request)
{
	for (size_t i = 0; i < json_array_size(news);) {
		const json_t *item = json_array_get(news, i);
		AUTO_FREE char *text = wire_bytes(json_object_get(item, "text"));

		if (json_count(item, "uid") != request->client->uid) {
			i++;
			continue;
		}
		reply_warn(request, "%s", text);
		json_array_remove(news, i);
	}
}
