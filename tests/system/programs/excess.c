// SPDX-License-Identifier: MIT
/* Registers and emits events of any size and number, which no macro could spell. */
#include <weft/weft.h>

#include "testing.h"

static void text_write(FILE *out, const char *prefix, int length, uint64_t serial)
{
	fprintf(out, "%s%0*llu%c", prefix, length - (int)strlen(prefix), (unsigned long long)serial,
		'\0');
}

/* If @enum_bytes is not 0, the first field is an enum, and the whole has that many bytes. */
static void event_fire(uint64_t serial, int name_bytes, int nr_fields, int field_bytes,
		       size_t enum_bytes)
{
	static const struct weft_field_desc field = { WEFT_TYPE_UNSIGNED, WEFT_SHAPE_SCALAR, 8, 0,
						      0 };
	struct weft_desc head = { .magic = WEFT_DESC_EVENT, .nr_items = (uint16_t)nr_fields };
	const struct weft_desc *enums[2] = { 0 };
	uint64_t values[2 * WEFT_MAX_FIELDS] = { serial };
	struct weft_event event = { 0 };
	size_t size_bytes;
	char *bytes;
	FILE *out = open_memstream(&bytes, &size_bytes);

	CHECK(out && nr_fields <= (int)ARRAY_SIZE(values));
	fwrite(&head, sizeof(head), 1, out);
	text_write(out, "excess:e", name_bytes, serial);
	for (int i = 0; i < nr_fields; i++) {
		fwrite(&field, sizeof(field), 1, out);
		text_write(out, "f", field_bytes, (uint64_t)i);
		fwrite(enum_bytes && !i ? "e" : "", enum_bytes && !i ? 2 : 1, 1, out);
	}
	head.size_bytes = (uint32_t)ftell(out);
	if (enum_bytes) {
		struct weft_desc labels = { WEFT_DESC_ENUM, (uint32_t)enum_bytes - head.size_bytes,
					    1, 0, 0 };

		fwrite(&labels, sizeof(labels), 1, out);
		fwrite("e", 2, 1, out);
		fwrite(&(struct weft_label_desc){ 0 }, sizeof(struct weft_label_desc), 1, out);
		text_write(out, "label", (int)((long)enum_bytes - ftell(out) - 1), 0);
	}
	CHECK(!fclose(out));
	memcpy(bytes, &head, sizeof(head));
	enums[0] = enum_bytes ? (const void *)(bytes + head.size_bytes) : NULL;
	weft_register(&event, (const void *)bytes, enums);
	if (event.enabled && *event.enabled)
		event.emit(&event, values, NULL, NULL);
	free(bytes);
}

static void events(char **args)
{
	for (uint64_t i = 0; i < number(*args); i++)
		event_fire(i, 20, 3, 6, 0);
}

static void large_events(char **args)
{
	for (uint64_t i = 0; i < number(*args); i++)
		event_fire(i, 20, 1, 6, 60000);
}

/* Leaves no room for even a small entry. */
static void fill_up(char **args)
{
	large_events((char *[]){ (char[]){ "256" } });
	events((char *[]){ (char[]){ "1000" } });
}

/* Adds 2 MiB to the registry, and shares no event with a run that has another number. */
static void filler(char **args)
{
	for (uint64_t i = 0; i < 35; i++)
		event_fire(100 * number(*args) + i, 20, 1, 6, 60000);
}

static void name(char **args)
{
	event_fire(0, (int)number(*args), 1, 6, 0);
}

static void field_name(char **args)
{
	event_fire(0, 20, 2, (int)number(*args), 0);
}

static void fields(char **args)
{
	event_fire(0, 20, (int)number(*args), 6, 0);
}

static void description(char **args)
{
	event_fire(0, 20, 1, 6, number(*args));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "events", events, 1 }, { "large-events", large_events, 1 },
		{ "filler", filler, 1 }, { "fill-up", fill_up, 0 },
		{ "name", name, 1 },	 { "field-name", field_name, 1 },
		{ "fields", fields, 1 }, { "description", description, 1 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
