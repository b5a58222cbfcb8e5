/* SPDX-License-Identifier: MIT */
/* The part of the trace reader that looks at folders. */
#ifndef WEFT_TRACE_FIND_H
#define WEFT_TRACE_FIND_H

#include "tools/read/trace-reader.h"

/*
 * Returns an array with one item for each trace under @folder: the array of the folders that hold
 * its chunks. Returns NULL if there is none, or if one of them cannot be read. Traces of
 * gaps go to the array @gaps instead, unless that is NULL.
 */
bt_value *traces_find(const char *folder, const bt_component_class_source *ctf, bt_value *gaps,
		      struct error *error);

/* Asks the CTF plugin, and takes over @params. Returns NULL if it has no answer. */
const bt_value *traces_query(const bt_component_class_source *ctf, const char *object,
			     const bt_value *params);

#endif
