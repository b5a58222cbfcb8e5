/* SPDX-License-Identifier: MIT */
/* The flags that stream a session to a relay, and the texts that describe such a session. */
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

/* Returns whether @url is meant for a relay and not for a folder. It may still be malformed. */
bool url_is_remote(const char *url);

/* Returns false if the flag is not one of those above, or is --set-url with a folder. */
bool streaming_take_flag(int key, const char *value);

/*
 * Returns the members that the flags add to a "create" request, or NULL if the flags name no relay.
 * @local says that another flag has chosen an output, which makes a relay a usage error.
 */
json_t *streaming_members(bool local);

/*
 * Describe the link to the relay, and the place of the trace there, from the status of a streamed
 * session. The caller frees the text.
 */
char *streaming_link_text(const json_t *status);
char *streaming_place_text(const json_t *status);

#endif
