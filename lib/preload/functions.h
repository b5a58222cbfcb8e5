/* SPDX-License-Identifier: MIT */
/* What the two kinds of function helper share. */
#ifndef WEFT_FUNCTIONS_H
#define WEFT_FUNCTIONS_H

#include <weft/event.h>

/* Their events have LTTng's level DEBUG_FUNCTION. */
#undef WEFT_LEVEL_DEFAULT
#define WEFT_LEVEL_DEFAULT 12

#include "helper.h"

WEFT_API void __cyg_profile_func_enter(void *function, void *call_site);
WEFT_API void __cyg_profile_func_exit(void *function, void *call_site);

/*
 * Says that a jump or an exception takes the thread from one stack pointer to another. @to is 0 if
 * it is not known, and for an exception @from is the same as @to.
 */
HIDDEN void jump_announce(uintptr_t from, uintptr_t to, const void *ip);

#endif
