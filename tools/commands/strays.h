/* SPDX-License-Identifier: MIT */
/* Finds, with no daemon, the running programs whose arenas have no name any more. */
#ifndef WEFT_STRAYS_H
#define WEFT_STRAYS_H

#include <jansson.h>

/* Returns a list of texts, such as "process 12 (app)". */
json_t *strays_list(void);

#endif
