/* SPDX-License-Identifier: MIT */
/* Where a relay is: net://HOST[:CONTROL-PORT[:DATA-PORT]][/FOLDER], or the same with net6. */
#ifndef WEFTD_BASE_RELAY_URL_H
#define WEFTD_BASE_RELAY_URL_H

#include "daemon/base/util.h"

/* Where a live session goes if it is given no URL. */
#define RELAY_LOCAL_URL "net://127.0.0.1"
#define RELAY_MIN_LIVE_US 1000

enum relay_port {
	RELAY_CONTROL,
	RELAY_DATA,
	NR_RELAY_PORTS
};

struct relay_url {
	char host[256]; /* with no brackets */
	uint16_t ports[NR_RELAY_PORTS];
	int nr_ports; /* how many ports the URL gave */
	char folder[256]; /* may be empty */
	bool ipv6; /* use only IPv6 */
};

int relay_url_parse(struct relay_url *url, const char *text, struct error *error);

#endif
