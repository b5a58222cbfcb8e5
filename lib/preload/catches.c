// SPDX-License-Identifier: MIT
/* Tells the function helpers of each C++ catch. Clang records no exit for the calls that it leaves.
 */
#include <dlfcn.h>

#include "definitions.h"
#include "functions.h"
#include "own-stack.h"

#define BEGIN_CATCH "__cxa_begin_catch"

typedef void *catch_fn(void *exception);

/* NULL unless the program started with a C++ runtime in the global scope. */
static catch_fn *global_next;

static __attribute__((constructor)) void global_find(void)
{
	struct definition found = { 0 };

	/* A dlsym() that fails allocates a message, which the program's dlerror() would return. */
	definitions_find(&(const char *){ BEGIN_CATCH }, 1, &found);
	if (!found.function && !found.is_shadowed)
		return;
	WRITE_ONCE(global_next, (catch_fn *)dlsym(RTLD_NEXT, BEGIN_CATCH));
	if (!global_next)
		dlerror();
}

WEFT_API catch_fn catch_wrapper __asm__(BEGIN_CATCH);

void *catch_wrapper(void *exception)
{
	catch_fn *next = READ_ONCE(global_next);

	/* Each plugin may have a runtime of its own, which may be unloaded with it. */
	if (!next)
		next = (catch_fn *)definition_find_local(BEGIN_CATCH, (uintptr_t)CALL_SITE)
			       .function;
	jump_announce(CALLER_SP, CALLER_SP, CALL_SITE);
	return next ? next(exception) : NULL;
}
