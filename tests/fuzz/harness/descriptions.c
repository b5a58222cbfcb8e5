// SPDX-License-Identifier: MIT
/* A description is read as it was written. Whatever the parser accepts, readers accept too. */
#include "lib/shared/filter.h"
#include "tests/fuzz/recording.h"

void harness_init(void)
{
}

/* The library walks the same bytes with no check of its own, and must find the same fields. */
static void library_agrees(const struct description *event)
{
	uint32_t scalars_bytes = 0, nr_parts = 0;

	for (const struct field *at = event->fields; at < event->fields + event->nr_fields; at++) {
		bool is_part = at->shape != WEFT_SHAPE_SCALAR;
		const struct field *first = event->fields;
		struct weft_place place;

		while (strcmp(first->name, at->name) != 0)
			first++;
		REQUIRE(weft_desc_locate(event->raw, at->name, &place), "\"%s\"", at->name);
		REQUIRE(first != at || (place.is_part == is_part &&
					place.offset == (is_part ? nr_parts : scalars_bytes)),
			"\"%s\" is at %u", at->name, place.offset);
		nr_parts += is_part;
		scalars_bytes += is_part ? 0 : at->size_bytes;
	}
}

static struct description *parse_exact(const void *bytes, size_t size_bytes)
{
	AUTO_FREE void *copy = exact_copy(bytes, size_bytes);

	return description_parse(copy, size_bytes);
}

void harness_run(void)
{
	struct description *whole = description_choose(), *event = whole;
	struct bytes bytes = description_bytes(whole);
	size_t cut_bytes = choose(whole->raw->size_bytes);
	struct recording recording;

	REQUIRE(!parse_exact(bytes.data, cut_bytes), "cut to %zu bytes", cut_bytes);
	if (choose(8)) {
		if (choose(2))
			scribble(bytes.data, bytes.size_bytes);
		else
			damage(&bytes, NULL, 0);
		description_free(whole);
		event = parse_exact(bytes.data, bytes.size_bytes);
		REACHED(!event, "damaged, and refused");
		REACHED(event, "damaged, and still valid");
	}
	free(bytes.data);
	if (!event)
		return;
	library_agrees(event);
	recording_init(&recording);
	recording.events[0] = event;
	recording_add(&recording, 0);
	REACHED(recording_check(&recording).recorded, "read back through babeltrace2");
	recording_free(&recording);
}
