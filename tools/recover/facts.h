/* SPDX-License-Identifier: MIT */
/* Reads what a recording's log and its session's note say of it: its name, times and gaps. */
#ifndef WEFT_RECOVER_FACTS_H
#define WEFT_RECOVER_FACTS_H

#include "tools/recover/recording.h"

/* Takes the entries of one recording. */
struct recording *recording_create(struct image *image, const struct weft_region_entry *entries,
				   unsigned int nr_entries, bool is_live);
void recording_destroy(struct recording *recording);

/* Whether it has a channel, or a panic to tell of. */
bool recording_has_content(const struct recording *recording);

#endif
