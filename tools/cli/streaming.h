/* SPDX-License-Identifier: MIT */
/* The flags that send a session to a relay, and what commands say of one that goes there. */
#ifndef WEFT_STREAMING_H
#define WEFT_STREAMING_H

#include "tools/cli/flags.h"

enum {
	FLAG_LIVE = 7 * FLAG_LONG_ONLY
};

/* clang-format off */
#define STREAMING_FLAGS \
	{ "set-url", 'U', "URL", "stream to net://HOST[:CTRL[:DATA]][/DIR], or write to file://DIR" }, \
	{ "ctrl-url", 'C', "URL", "the relay's control port, as tcp://HOST:PORT" }, \
	{ "data-url", 'D', "URL", "and its data port" }, \
	{ "live", FLAG_LIVE, "[DELAY]", "let readers follow at the relay, this far behind (default: 1s)" }
/* clang-format on */

/* Whether @url is one for a relay, good or bad, and not for a folder. */
bool url_is_remote(const char *url);

/* Returns false if the flag is not one of those above, or is --set-url with a folder. */
bool streaming_take_flag(int key, const char *value);

/*
 * The members of "create" that the flags ask for, or NULL. @local says that others name an output.
 */
json_t *streaming_members(bool local);

/* How the link is, and where the trace is, in a status that has a relay. The caller frees them. */
char *streaming_link_text(const json_t *status);
char *streaming_place_text(const json_t *status);

#endif
