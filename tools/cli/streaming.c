// SPDX-License-Identifier: MIT
#include "tools/cli/streaming.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/base/relay-url.h"
#include "tools/cli/control.h"
#include "tools/cli/value.h"

#define DEFAULT_LIVE_US 1000000

static const char *const port_flags[NR_RELAY_PORTS] = { "--ctrl-url", "--data-url" };
static const char *port_urls[NR_RELAY_PORTS];
static const char *whole_url;
static uint64_t live_us;

bool url_is_remote(const char *url)
{
	return !client_url_folder(url);
}

bool streaming_take_flag(int key, const char *value)
{
	if (key == 'U' && url_is_remote(value)) {
		whole_url = value;
	} else if (key == 'C' || key == 'D') {
		port_urls[key == 'C' ? RELAY_CONTROL : RELAY_DATA] = value;
	} else if (key == FLAG_LIVE) {
		live_us = value ? duration_parse("--live", value) / NS_PER_US : DEFAULT_LIVE_US;
		if (live_us < RELAY_MIN_LIVE_US || live_us > UINT32_MAX)
			usage_error(
				"--live is from 1ms to 71m, in microseconds if it has no unit, not %s",
				value);
	} else {
		return false;
	}
	return true;
}

/* Parses the tcp:// URL of one port by rewriting it as a net:// URL, which has the same form. */
static void port_url_parse(struct relay_url *url, enum relay_port port)
{
	const char *text = port_urls[port];
	bool is_tcp = !strncmp(text, "tcp", strlen("tcp"));
	AUTO_FREE char *as_net = format_text("net%s", is_tcp ? text + strlen("tcp") : "");
	struct error error;

	if (relay_url_parse(url, as_net, &error) || url->nr_ports > 1)
		usage_error("%s takes tcp://HOST[:PORT] or tcp6://[ADDRESS][:PORT], not \"%s\"",
			    port_flags[port], text);
	if (url->nr_ports)
		url->ports[port] = url->ports[0];
}

static char *port_urls_join(void)
{
	struct relay_url control_url, data_url;
	bool bracketed;

	if (!port_urls[RELAY_CONTROL] || !port_urls[RELAY_DATA] || whole_url)
		usage_error("--ctrl-url and --data-url go together, in place of --set-url");
	port_url_parse(&control_url, RELAY_CONTROL);
	port_url_parse(&data_url, RELAY_DATA);
	if (strcmp(control_url.host, data_url.host) != 0)
		usage_error("--ctrl-url and --data-url must name one host, not \"%s\" and \"%s\"",
			    control_url.host, data_url.host);
	bracketed = strchr(control_url.host, ':');
	return format_text("net%s://%s%s%s:%u:%u%s%s", control_url.ipv6 ? "6" : "",
			   bracketed ? "[" : "", control_url.host, bracketed ? "]" : "",
			   control_url.ports[RELAY_CONTROL], data_url.ports[RELAY_DATA],
			   *control_url.folder ? "/" : "", control_url.folder);
}

json_t *streaming_members(bool local)
{
	AUTO_FREE char *joined =
		port_urls[RELAY_CONTROL] || port_urls[RELAY_DATA] ? port_urls_join() : NULL;
	const char *url = joined ? joined : whole_url;
	struct relay_url parsed;
	struct error error;

	if (!url && !live_us)
		return NULL;
	if (local)
		usage_error("a session that %s has no other output",
			    url ? "goes to a relay" : "is live goes to a relay, and");
	if (!url)
		url = RELAY_LOCAL_URL;
	if (relay_url_parse(&parsed, url, &error)) {
		say("%s", error.text);
		exit(EXIT_USAGE);
	}
	return json_pack("{so so*}", "url", wire_text(url), "live_us",
			 live_us ? json_integer((json_int_t)live_us) : NULL);
}

char *streaming_link_text(const json_t *status)
{
	const json_t *relay = json_object_get(status, "relay");
	const char *link = text_of(relay, "link"), *failure = text_of(relay, "failure");
	uint64_t nr_connections = json_count(relay, "connections");

	if (!strcmp(link, "down"))
		return format_text("down (%s)", failure);
	if (nr_connections > 1)
		return format_text("%s, after %" PRIu64 " break%s", link, nr_connections - 1,
				   nr_connections > 2 ? "s" : "");
	return format_text("%s", link);
}

char *streaming_place_text(const json_t *status)
{
	const char *folder = text_of(json_object_get(status, "relay"), "folder");

	return format_text("%s%sthe relay at %s", folder, *folder ? " on " : "",
			   text_of(status, "output"));
}
