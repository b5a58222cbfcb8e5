// SPDX-License-Identifier: MIT
/*
 * Part of each helper: programs such as dash allocate between vfork() and exec(), so libweft must
 * hear of the call. The child would destroy a wrapper's frame, which is why this one only jumps.
 */
#include <dlfcn.h>

#include "helper.h"
#include "jump.h"

#ifdef JUMP_THROUGH

static void *next;

/* Ahead of time, since dlsym() takes the loader's lock, and clears what dlerror() is to say. */
static __attribute__((constructor)) void next_find(void)
{
	WRITE_ONCE(next, dlsym(RTLD_NEXT, "vfork"));
}

/* Returns the function that ours hides. */
JUMP_CHOOSER(vfork_announce, void)
{
	if (!READ_ONCE(next))
		next_find();
	WRITE_ONCE(helper_has_vforked, true);
	weft_prepare_vfork();
	return READ_ONCE(next);
}

JUMP_THROUGH(vfork, vfork_announce);

#endif
