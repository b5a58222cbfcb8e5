// SPDX-License-Identifier: MIT
/*
 * Finds messages among the kernel's packets. A match may name too early a send, which only loosens
 * the bound. It must never name too late a one, such as the retransmission of what had arrived.
 */
#include "tools/align/clocks.h"

/* With more sightings, half of the identities are left out, the same ones on each machine. */
#define MAX_SIGHTINGS (1 << 21)

/* A flow of datagrams is believed if it has this many, of which at most one in ten is repeated. */
#define MIN_DATAGRAMS 8
#define MAX_REPEATED_PART 10

#define TCP_FIN 0x1
#define TCP_SYN 0x2
#define TCP_RST 0x4
#define STAMPED_WORDS 8 /* the least size of a TCP header with a time stamp */
#define ETHERNET_BYTES 14
#define IPV4_BYTES 20
#define IPV6_BYTES 40

/* One direction of a TCP connection, as one machine queues it on one device. */
struct flow {
	uint64_t key;
	uint32_t reach; /* the highest sequence number sent, plus the size of the link's header */
	uint32_t link_bytes; /* no less than that size, unless the header is longer than Ethernet's
			      */
	int64_t last_ns;
};

struct packet_log {
	GArray *sightings;
	GHashTable *flows;
	uint64_t dropped_bits; /* an identity with any of these is left out */
};

struct packet_log *packet_log_new(void)
{
	struct packet_log *log = g_new0(struct packet_log, 1);

	log->sightings = g_array_new(false, false, sizeof(struct sighting));
	log->flows = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	return log;
}

bool is_packet_event(const char *name)
{
	return !strcmp(name, "net_dev_queue") || !strcmp(name, "net_if_receive_skb");
}

static uint32_t number_get(struct field_ref structure, const char *name)
{
	return (uint32_t)field_integer(field_member(structure, name), 0);
}

/* Returns the structure that the variant @name holds, or nothing. */
static struct field_ref header_get(struct field_ref structure, const char *name)
{
	struct field_ref header = field_member(structure, name);

	if (field_is(header, FIELD_VARIANT))
		header = field_choice(header);
	return field_is(header, FIELD_STRUCT) ? header : (struct field_ref){ 0 };
}

/* Adds an address to @hash. Returns the size of its IP header, or 0 if it stays on its machine. */
static uint32_t address_hash(uint64_t *hash, struct field_ref address)
{
	struct field_ref part;
	uint64_t count = field_is(address, FIELD_ARRAY) ? field_elements(address, &part) : 0;
	int64_t first = 0, last = 0, sum = 0;

	for (uint64_t i = 0; i < count; i++, part.at = field_end(part)) {
		last = field_integer(part, 0) & UINT16_MAX;
		first = i ? first : last;
		sum += last;
		*hash = hash_add(*hash, (uint64_t)last);
	}
	if (count == 4)
		return first == 127 ? 0 : IPV4_BYTES;
	return count == 8 && !(last == 1 && sum == 1) ? IPV6_BYTES : 0;
}

/*
 * Returns whether the segment follows on from all that the flow has sent. Otherwise its bytes may
 * have left before: as a part of a large segment, or unseen before the trace or in a loss.
 */
static bool segment_is_new(struct packet_log *log, const struct event *event, uint64_t key,
			   struct field_ref tcp, uint32_t ip_bytes)
{
	uint32_t header_bytes = ip_bytes + 4 * number_get(tcp, "data_offset");
	uint32_t bytes = MAX(number_get(event_payload(event), "len"), header_bytes) - header_bytes;
	uint32_t sequence = number_get(tcp, "seq"), flags = number_get(tcp, "flags");
	uint32_t reach = sequence + bytes + !!(flags & (TCP_SYN | TCP_FIN));
	struct flow *flow = g_hash_table_lookup(log->flows, &key);
	bool is_known = flow && !(flags & TCP_SYN), is_new;

	if (!flow) {
		flow = g_new(struct flow, 1);
		*flow = (struct flow){ .key = key, .link_bytes = ETHERNET_BYTES };
		g_hash_table_insert(log->flows, &flow->key, flow);
	}
	flow->link_bytes = MIN(flow->link_bytes, bytes);
	is_new = is_known && sequence == flow->reach - flow->link_bytes &&
		 !machine_was_blind(event->type->machine, true, flow->last_ns);
	if (!is_known || (int32_t)(reach - flow->reach) > 0)
		flow->reach = reach;
	flow->last_ns = event->time_ns;
	return is_new;
}

static void sighting_add(struct packet_log *log, const struct sighting *added)
{
	struct sighting *all;
	guint nr_kept = 0;

	if (added->identity & log->dropped_bits)
		return;
	all = (void *)g_array_append_vals(log->sightings, added, 1)->data;
	if (log->sightings->len < MAX_SIGHTINGS)
		return;
	log->dropped_bits = 2 * log->dropped_bits + 1;
	for (guint i = 0; i < log->sightings->len; i++) {
		if (!(all[i].identity & log->dropped_bits))
			all[nr_kept++] = all[i];
	}
	g_array_set_size(log->sightings, nr_kept);
	alignment->is_thinned = true;
}

void packet_log_take(struct packet_log *log, const struct event *event)
{
	struct field_ref fields = event_payload(event), ip = header_get(fields, "network_header");
	struct field_ref transport = header_get(ip, "transport_header");
	const char *device = field_text(field_member(fields, "name"));
	struct clock *clock = clock_of(event->type->machine);
	struct sighting seen = { .ns = event->time_ns,
				 .clock = clock->index,
				 .digest = number_get(fields, "digest"),
				 .is_send = !strcmp(event->type->name, "net_dev_queue") };
	uint64_t flow = 0;
	uint32_t ip_bytes = address_hash(&flow, field_member(ip, "saddr"));

	clock->has_packets = true;
	clock->has_headers |= ip.type != NULL;
	if (!device || !strcmp(device, "lo") || !field_member(transport, "dest_port").type ||
	    !ip_bytes || !address_hash(&flow, field_member(ip, "daddr")))
		return;
	flow = hash_add(hash_add(flow, number_get(transport, "source_port")),
			number_get(transport, "dest_port"));
	seen.series = (uint32_t)flow;
	seen.device = (uint16_t)g_str_hash(device);
	seen.is_datagram = !field_member(transport, "seq").type;
	if (seen.is_datagram) {
		seen.identity = hash_add(flow, seen.digest);
		if (seen.digest)
			sighting_add(log, &seen);
		return;
	}
	if (number_get(transport, "flags") & TCP_RST)
		return;
	/* Offloads split and join segments, so the length is no part of the identity. */
	seen.identity = hash_add(hash_add(flow, number_get(transport, "seq")),
				 number_get(transport, "ack_seq"));
	seen.has_ip_id = !seen.digest;
	if (seen.has_ip_id)
		seen.digest = number_get(ip, "id");
	seen.is_unsure =
		seen.is_send &&
		!segment_is_new(log, event, hash_add(hash_add(flow, seen.clock), seen.device),
				transport, ip_bytes);
	/* Linux gives each segment a new IP id, but for an answer to a SYN, whose time stamp is
	 * new. */
	seen.is_numbered = ip_bytes == IPV4_BYTES && !seen.has_ip_id &&
			   (number_get(transport, "data_offset") >= STAMPED_WORDS ||
			    !(number_get(transport, "flags") & TCP_SYN));
	sighting_add(log, &seen);
}

/* Where all machines recorded digests, each transmission of a segment is a message of its own. */
static void transmissions_tell_apart(GArray *sightings)
{
	g_autoptr(GHashTable) lacking = g_hash_table_new(NULL, NULL);
	struct sighting *all = (void *)sightings->data;

	for (guint i = 0; i < sightings->len; i++) {
		if (all[i].has_ip_id)
			g_hash_table_add(lacking, GUINT_TO_POINTER(all[i].series));
	}
	for (guint i = 0; i < sightings->len; i++) {
		if (g_hash_table_contains(lacking, GUINT_TO_POINTER(all[i].series)))
			continue;
		all[i].identity = hash_add(all[i].identity, all[i].digest);
		all[i].is_unsure &= !all[i].is_numbered;
	}
}

/*
 * Fills @firsts with each machine's first sighting of one identity. A router's is a receipt, though
 * it sends the packet too. Returns whether some machine saw it twice at the same place.
 */
static bool firsts_find(GPtrArray *firsts, struct sighting *first, const struct sighting *end)
{
	bool is_repeated = false;

	g_ptr_array_set_size(firsts, 0);
	for (struct sighting *seen = first; seen < end; seen++) {
		const struct sighting *known = NULL;

		for (guint i = 0; !known && i < firsts->len; i++) {
			if (((struct sighting *)firsts->pdata[i])->clock == seen->clock)
				known = firsts->pdata[i];
		}
		if (!known)
			g_ptr_array_add(firsts, seen);
		else
			is_repeated |=
				known->is_send == seen->is_send && known->device == seen->device;
	}
	return is_repeated;
}

/* Returns NULL unless the packet started on just one machine. */
static const struct sighting *origin_find(const GPtrArray *firsts)
{
	const struct sighting *origin = NULL;

	for (guint i = 0; i < firsts->len; i++) {
		const struct sighting *seen = firsts->pdata[i];

		if (seen->is_send && origin)
			return NULL;
		origin = seen->is_send ? seen : origin;
	}
	return origin;
}

struct tally {
	uint64_t count, nr_repeated;
};

static struct tally *tally_get(GHashTable *tallies, uint32_t series)
{
	struct tally *tally = g_hash_table_lookup(tallies, GUINT_TO_POINTER(series));

	if (!tally) {
		tally = g_new0(struct tally, 1);
		g_hash_table_insert(tallies, GUINT_TO_POINTER(series), tally);
	}
	return tally;
}

static void receipts_match(const struct sighting *origin, const GPtrArray *firsts)
{
	for (guint i = 0; i < firsts->len; i++) {
		const struct sighting *seen = firsts->pdata[i];

		if (seen != origin && (seen->digest == origin->digest || !seen->digest ||
				       !origin->digest || seen->has_ip_id != origin->has_ip_id))
			message_add(origin, seen);
	}
}

void packet_log_match(struct packet_log *log)
{
	g_autoptr(GHashTable) tallies = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GPtrArray) firsts = g_ptr_array_new();
	struct sighting *all = (void *)log->sightings->data, *next;
	guint count = log->sightings->len;

	transmissions_tell_apart(log->sightings);
	sightings_sort(log->sightings);
	for (struct sighting *first = all; count && first < all + count; first = next) {
		struct tally *tally = first->is_datagram ? tally_get(tallies, first->series) : NULL;

		next = sightings_next(log->sightings, first);
		if (!tally)
			continue;
		tally->count += (size_t)(next - first);
		if (firsts_find(firsts, first, next))
			tally->nr_repeated += (size_t)(next - first);
	}
	for (struct sighting *first = all; count && first < all + count; first = next) {
		struct tally *tally = first->is_datagram ? tally_get(tallies, first->series) : NULL;
		const struct sighting *origin;
		bool is_repeated;

		next = sightings_next(log->sightings, first);
		is_repeated = firsts_find(firsts, first, next);
		if (tally && (is_repeated || tally->count < MIN_DATAGRAMS ||
			      tally->nr_repeated > tally->count / MAX_REPEATED_PART))
			continue;
		origin = origin_find(firsts);
		if (origin && !origin->is_unsure)
			receipts_match(origin, firsts);
	}
	g_array_unref(log->sightings);
	g_hash_table_unref(log->flows);
	g_free(log);
}
