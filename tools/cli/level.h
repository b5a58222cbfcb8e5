/* SPDX-License-Identifier: MIT */
/* Log levels, by LTTng's names. */
#ifndef WEFT_LEVEL_H
#define WEFT_LEVEL_H

/* Parses a level's number, or its name with or without a prefix. Anything else is a usage error. */
int level_parse(const char *flag, const char *text);
const char *level_name(long long level);

#endif
