/* SPDX-License-Identifier: MIT */
/* What /dev/weft offers, and what to tell a person when it does not work. */
#ifndef WEFTD_BASE_MODULE_H
#define WEFTD_BASE_MODULE_H

#include <stdint.h>

#define SIGNING_PAGE "guide/signing.md in the manual"

/* The mask of WEFT_IOC_PROBES, or 0 without the module. */
uint64_t module_probes(void);

/* Returns advice on how to load the module into this kernel. The text lasts until the next call. */
const char *module_cure(void);

/* Returns a clause that explains why /dev/weft gave this errno. */
const char *module_trouble(int error_number);

#endif
