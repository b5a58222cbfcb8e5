/* SPDX-License-Identifier: MIT */
/* The loader's list of binaries, even in a child that cannot take the loader's lock. */
#ifndef WEFT_LOADER_LIST_H
#define WEFT_LOADER_LIST_H

#include <link.h>

#include "lib/shared/sys.h"

typedef int loader_visit_fn(struct dl_phdr_info *info, size_t info_bytes, void *arg);

/* As dl_iterate_phdr(). @visit may use only a binary's address, name and program headers. */
HIDDEN int loader_list_walk(loader_visit_fn *visit, void *arg);

#endif
