// SPDX-License-Identifier: MIT
#include "tools/client/each-event.h"

#include <string.h>

/* Takes the next byte if it is @wanted. */
static bool byte_take(FILE *in, char wanted)
{
	int byte = getc(in);

	if (byte != wanted)
		ungetc(byte, in);
	return byte == wanted;
}

static bool events_pass(FILE *in, const struct event_visitor *visitor)
{
	while (ungetc(getc(in), in) == '{') {
		AUTO_JSON *event = json_loadf(in, JSON_DISABLE_EOF_CHECK, NULL);

		if (!event)
			return false;
		visitor->visit(event, visitor->arg);
		byte_take(in, ',');
	}
	return true;
}

json_t *events_receive(FILE *in, const struct event_visitor *visitor)
{
	AUTO_FREE char *rest = NULL;
	AUTO_FREE char *line = NULL;
	json_t *reply, *event;
	size_t length = 0, i;

	while (WIRE_EVENTS_START[length] && byte_take(in, WIRE_EVENTS_START[length]))
		length++;
	if ((!WIRE_EVENTS_START[length] && !events_pass(in, visitor)) ||
	    getline(&rest, &(size_t){ 0 }, in) <= 0)
		return NULL;
	line = format_text("%.*s%s", (int)length, WIRE_EVENTS_START, rest);
	reply = json_loads(line, 0, NULL);
	/* The protocol does not promise that the events come first. */
	json_array_foreach(json_object_get(reply, "events"), i, event)
		visitor->visit(event, visitor->arg);
	json_object_del(reply, "events");
	return reply;
}
