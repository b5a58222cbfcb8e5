/* SPDX-License-Identifier: MIT */
/* Loads the kernel module. */
#ifndef WEFT_BOOT_MODULE_H
#define WEFT_BOOT_MODULE_H

#include "daemon/base/util.h"

/*
 * Does nothing if it is loaded. It takes @path, or else the weft.ko of a board's folder, or else
 * asks modprobe. @parameters are NAME=VALUE, and end with NULL. If the module refuses its region,
 * it is loaded with none, and the error has the code "no-region".
 */
int module_load(const char *path, char **parameters, struct error *error);

#endif
