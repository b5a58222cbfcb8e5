/* SPDX-License-Identifier: MIT */
/*
 * What a user must hear, though it belongs to no session: a later reply has it as a warning. It
 * passes from daemon to daemon until then. Each function needs the control lock.
 */
#ifndef WEFTD_BASE_BAD_NEWS_H
#define WEFTD_BASE_BAD_NEWS_H

#include <sys/types.h>

#include "daemon/base/wire.h"

void bad_news_add(uid_t uid, const char *format, ...) PRINTF_LIKE(2);

/* Removes the oldest news for @uid, and returns its text, which the caller frees. Or NULL. */
char *bad_news_take(uid_t uid);

/* These pass the news to the next daemon. The first returns NULL if there is none. */
json_t *bad_news_save(void);
void bad_news_restore(json_t *saved);

#endif
