/* SPDX-License-Identifier: MIT */
#ifndef WEFT_VIEW_FOLLOW_H
#define WEFT_VIEW_FOLLOW_H

#include "tools/view/print.h"

/* Prints a session's events as they happen, until it is destroyed. Returns the exit status. */
int view_follow(const char *session, const struct view_options *options);

#endif
