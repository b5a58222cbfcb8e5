// SPDX-License-Identifier: MIT
#include "daemon/event/field-search.h"

#include "daemon/base/wire.h"

void field_search_free(struct field_search *search)
{
	json_decref(search->missing);
}

void field_search_add(struct field_search *search, const struct description *event)
{
	if (field_search_is_over(search))
		return;
	if (!search->missing) {
		search->missing = json_object();
		for (unsigned int i = 0; i < filter_nr_fields(search->filter); i++)
			json_object_set_new_nocheck(search->missing,
						    filter_field(search->filter, i), json_null());
	}
	for (unsigned int i = 0; i < event->nr_fields; i++)
		json_object_del(search->missing, event->fields[i].name);
}

bool field_search_is_over(const struct field_search *search)
{
	return !search->filter || (search->missing && !json_object_size(search->missing));
}

json_t *field_search_result(const struct field_search *search)
{
	json_t *names = json_array(), *unused;
	const char *name;

	json_object_foreach(search->missing, name, unused)
		json_array_append_new(names, wire_text(name));
	return names;
}
