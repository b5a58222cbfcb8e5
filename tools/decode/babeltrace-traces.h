/* SPDX-License-Identifier: MIT */
/* Asks libbabeltrace2's CTF plugin about the folders of traces, before they are read. */
#ifndef WEFT_DECODE_BABELTRACE_TRACES_H
#define WEFT_DECODE_BABELTRACE_TRACES_H

#include <babeltrace2/babeltrace.h>
#include <glib.h>

#include "daemon/base/util.h"

/*
 * Returns an array with one item for each trace in @folders: the array of the folders that hold its
 * chunks. Returns NULL if the metadata of one cannot be read.
 */
bt_value *traces_group(const bt_component_class_source *ctf, const GPtrArray *folders,
		       struct error *error);

/* When the last packet of those @traces ends, or INT64_MIN if they do not say. */
int64_t traces_end_ns(const bt_component_class_source *ctf, bt_value *traces);

#endif
