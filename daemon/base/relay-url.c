// SPDX-License-Identifier: MIT
#include "daemon/base/relay-url.h"

#include <ctype.h>
#include <string.h>

#define DEFAULT_CONTROL_PORT 5342
#define DEFAULT_DATA_PORT 5343

/*
 * Each of these functions moves *@at past its part of the URL, and returns what is wrong with that
 * part, or NULL.
 */

static const char *host_take(struct relay_url *url, const char **at)
{
	bool bracketed = **at == '[';
	const char *host = *at + bracketed;
	size_t length = strcspn(host, bracketed ? "]" : ":/");

	if (!length || length >= sizeof(url->host) || (bracketed && !host[length]))
		return "it needs a host of up to 255 bytes, in brackets if it is an IPv6 address";
	memcpy(url->host, host, length);
	*at = host + length + bracketed;
	return NULL;
}

static const char *ports_take(struct relay_url *url, const char **at)
{
	while (url->nr_ports < NR_RELAY_PORTS && **at == ':') {
		unsigned long port;
		char *end;

		port = strtoul(*at + 1, &end, 10);
		if (!isdigit((unsigned char)(*at)[1]) || !port || port > UINT16_MAX)
			return "a port is a number from 1 to 65535";
		url->ports[url->nr_ports++] = (uint16_t)port;
		*at = end;
	}
	return **at && **at != '/' ? "only two ports and a folder may follow the host" : NULL;
}

static const char *folder_take(struct relay_url *url, const char **at)
{
	const char *folder = *at + strspn(*at, "/");
	size_t length = strlen(folder);

	while (length && folder[length - 1] == '/')
		length--;
	if (length >= sizeof(url->folder) || *folder == '.' || strstr(folder, "/."))
		return "the folder has up to 255 bytes, and no part that starts with a dot";
	memcpy(url->folder, folder, length);
	return NULL;
}

int relay_url_parse(struct relay_url *url, const char *text, struct error *error)
{
	const char *at = text, *fault = "its scheme is neither net nor net6";

	*url = (struct relay_url){ .ports = { DEFAULT_CONTROL_PORT, DEFAULT_DATA_PORT },
				   .ipv6 = !strncmp(text, "net6://", strlen("net6://")) };
	if (url->ipv6 || !strncmp(text, "net://", strlen("net://"))) {
		at = strchr(text, '/') + 2;
		fault = host_take(url, &at);
	}
	if (!fault)
		fault = ports_take(url, &at);
	if (!fault)
		fault = folder_take(url, &at);
	if (!fault)
		return 0;
	return fail_as(
		error, "bad-url",
		"\"%.600s\" does not name a relay: %s.\nThe form is net://HOST[:CONTROL-PORT[:DATA-PORT]][/FOLDER].",
		text, fault);
}
