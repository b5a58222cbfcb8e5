/* SPDX-License-Identifier: MIT */
/*
 * Whether it matters to glibc's loader who calls dlopen(). The loader takes the namespace, the run
 * paths and $ORIGIN from the binary that holds the call's return address.
 */
#ifndef WEFT_DL_CALLER_H
#define WEFT_DL_CALLER_H

#include "lib/shared/sys.h"

enum dl_dependence {
	DL_SAME_FOR_ALL, /* a call from the helper finds what the caller's would */
	DL_LOADED, /* a loaded library has the name, and wins for as long as it stays */
	DL_CALLER_MATTERS,
};

/* With @in_own_space false, the call is for another namespace than the helper's. */
HIDDEN enum dl_dependence dl_dependence_of(const char *name, const void *caller, bool in_own_space);

#endif
