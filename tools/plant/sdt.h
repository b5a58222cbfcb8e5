/* SPDX-License-Identifier: MIT */
/* SDT probes that record through the observer: "sdt:FILE:PROVIDER:GLOB[(KIND NAME, ...)]". */
#ifndef WEFT_PLANT_SDT_H
#define WEFT_PLANT_SDT_H

#include "daemon/base/util.h"

/* Whether the value of --userspace-probe has a glob or a list. The daemon plants all others. */
bool sdt_is_observed(const char *value);

/* Checks the form of such a value, before anything runs. */
int sdt_check(const char *value, struct error *error);

/* Adds the sites of all the values, for sites_plant(). Call it once. */
int sdts_add(const char *const *values, size_t count, struct error *error);

#endif
