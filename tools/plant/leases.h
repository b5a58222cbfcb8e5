/* SPDX-License-Identifier: MIT */
/*
 * A uprobe belongs to a file's inode. If the file were rewritten, the kernel would plant it in the
 * new code, and run the old instruction there. A lease makes the writer wait until it is gone.
 */
#ifndef WEFT_PLANT_LEASES_H
#define WEFT_PLANT_LEASES_H

#include "tools/observe/image.h"

void lease_take(const struct image *image);
void leases_release(void);

#endif
