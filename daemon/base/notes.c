// SPDX-License-Identifier: MIT
#include "daemon/base/notes.h"

#include <stdarg.h>
#include <string.h>

void notes_init(struct notes *notes)
{
	*notes = (struct notes){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void notes_free(struct notes *notes)
{
	for (int i = 0; i < MAX_NOTES; i++)
		free(notes->texts[i]);
	free(notes->gaps.list.items);
}

void note(struct notes *notes, const char *format, ...)
{
	struct error line;
	va_list args;
	int i = 0;

	va_start(args, format);
	vsnprintf(line.text, sizeof(line.text), format, args);
	va_end(args);

	pthread_mutex_lock(&notes->lock);
	while (i < MAX_NOTES && notes->texts[i] && strcmp(notes->texts[i], line.text) != 0)
		i++;
	if (i < MAX_NOTES && !notes->texts[i])
		notes->texts[i] = must(strdup(line.text));
	pthread_mutex_unlock(&notes->lock);
}

json_t *notes_json(struct notes *notes)
{
	json_t *list = json_array();

	pthread_mutex_lock(&notes->lock);
	for (int i = 0; i < MAX_NOTES && notes->texts[i]; i++)
		json_array_append_new(list, wire_text(notes->texts[i]));
	pthread_mutex_unlock(&notes->lock);
	return list;
}
