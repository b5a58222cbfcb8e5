/* SPDX-License-Identifier: MIT */
/* What a user must hear, though it belongs to no session: a later reply has it as a warning. */
#ifndef WEFTD_CONTROL_BAD_NEWS_H
#define WEFTD_CONTROL_BAD_NEWS_H

#include "daemon/control/request.h"

/* Both need the control lock. */
void bad_news_add(uid_t uid, const char *format, ...) PRINTF_LIKE(2);

/* Moves the news for the request's user to the reply. */
void bad_news_tell(struct request *request);

#endif
