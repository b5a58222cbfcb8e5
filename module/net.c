// SPDX-License-Identifier: GPL-2.0
/* Direct probes on packets, since the kernel's own records have none of their headers. */

#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/jhash.h>
#include <linux/netdevice.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <net/ip.h>
#include <trace/events/net.h>

#include "kernel_channel.h"

#ifdef CONFIG_NET

#define PORTS_BYTES 4
#define DIGESTED_BYTES 128
#define TCP_BYTES offsetof(struct tcphdr, window)
#define MAX_HEADERS_BYTES (2 + 2 * sizeof(struct in6_addr) + TCP_BYTES)

/*
 * Hashes the IP id with what neither routers nor offloads change: TCP's options, which have its
 * time stamp, or the start of a datagram's data. @digest comes in with that id.
 */
static void digest_make(u32 *digest, const struct sk_buff *packet, int offset, u8 protocol)
{
	union {
		struct tcphdr tcp;
		struct udphdr udp;
		u8 bytes[DIGESTED_BYTES];
	} copy;
	int header_bytes = protocol == IPPROTO_TCP ? sizeof(copy.tcp) : sizeof(copy.udp);
	int size_bytes = -1;

	if (!skb_copy_bits(packet, offset, &copy, header_bytes))
		size_bytes = (protocol == IPPROTO_TCP ? 4 * copy.tcp.doff : ntohs(copy.udp.len)) -
			     header_bytes;
	size_bytes = min(size_bytes, DIGESTED_BYTES);
	if (size_bytes < 0 || skb_copy_bits(packet, offset + header_bytes, &copy, size_bytes))
		*digest = 0;
	else
		*digest = jhash(copy.bytes, size_bytes, *digest) ?: 1;
}

static u8 *transport_copy(u8 *to, u32 *digest, const struct sk_buff *packet, int offset,
			  u8 protocol)
{
	int size_bytes = protocol == IPPROTO_TCP ? TCP_BYTES : PORTS_BYTES;

	if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) ||
	    skb_copy_bits(packet, offset, to + 1, size_bytes)) {
		*to = WEFT_HEADER_UNKNOWN;
		*digest = 0;
		return to + 1;
	}
	digest_make(digest, packet, offset, protocol);
	*to = protocol == IPPROTO_TCP ? WEFT_HEADER_TCP : WEFT_HEADER_UDP;
	return to + 1 + size_bytes;
}

/* Returns the end of what it wrote. */
static u8 *headers_copy(u8 *to, u32 *digest, const struct sk_buff *packet, int offset)
{
	struct ipv6hdr six;
	struct iphdr four;

	if (packet->protocol == htons(ETH_P_IP) &&
	    !skb_copy_bits(packet, offset, &four, sizeof(four))) {
		*to++ = WEFT_HEADER_IPV4;
		memcpy(to, &four.saddr, sizeof(four.saddr));
		memcpy(to + sizeof(four.saddr), &four.daddr, sizeof(four.daddr));
		*digest = ntohs(four.id);
		/* Only the first fragment has the next header. */
		return transport_copy(to + 2 * sizeof(four.saddr), digest, packet,
				      offset + 4 * four.ihl,
				      four.frag_off & htons(IP_OFFSET) ? 0 : four.protocol);
	}
	if (packet->protocol == htons(ETH_P_IPV6) &&
	    !skb_copy_bits(packet, offset, &six, sizeof(six))) {
		*to++ = WEFT_HEADER_IPV6;
		memcpy(to, &six.saddr, sizeof(six.saddr));
		memcpy(to + sizeof(six.saddr), &six.daddr, sizeof(six.daddr));
		return transport_copy(to + 2 * sizeof(six.saddr), digest, packet,
				      offset + sizeof(six), six.nexthdr);
	}
	*to = WEFT_HEADER_UNKNOWN;
	return to + 1;
}

static void record_packet(struct weft_kernel_channel *channel, enum weft_kernel_event event,
			  const struct sk_buff *packet, int offset)
{
	u8 headers[MAX_HEADERS_BYTES];
	struct weft_packet *fields;
	struct weft_write write;
	u32 size_bytes, digest = 0;

	if (!weft_tracked_covers_now(&channel->tracked))
		return;
	*headers = WEFT_HEADER_UNKNOWN;
	size_bytes = offset < 0 ? 1 : headers_copy(headers, &digest, packet, offset) - headers;
	fields = weft_write_begin(&write, &channel->rings, event,
				  sizeof(*fields) + weft_last_part_bytes(size_bytes));
	if (!fields)
		return;
	*fields = (struct weft_packet){ .address = (unsigned long)packet,
					.length = packet->len,
					.digest = digest };
	strscpy(fields->device, packet->dev->name, sizeof(fields->device));
	weft_write_last_part(fields + 1, headers, size_bytes);
	weft_write_commit(&write);
}

static void on_queue(void *channel, struct sk_buff *packet)
{
	record_packet(channel, WEFT_KERNEL_NET_DEV_QUEUE, packet, skb_network_offset(packet));
}

/* The offset of the network header is not set yet, but the link's header has been pulled. */
static void on_receive(void *channel, struct sk_buff *packet)
{
	record_packet(channel, WEFT_KERNEL_NET_RECEIVE, packet, 0);
}

#endif

const struct weft_probe weft_net_probes[WEFT_NR_KERNEL_EVENTS] = {
#ifdef CONFIG_NET
	[WEFT_KERNEL_NET_DEV_QUEUE] = WEFT_PROBE(net_dev_queue, on_queue),
	[WEFT_KERNEL_NET_RECEIVE] = WEFT_PROBE(netif_receive_skb, on_receive),
#endif
};
