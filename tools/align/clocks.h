/* SPDX-License-Identifier: MIT */
/* What the parts of the alignment share. Unless they say otherwise, times are a machine's own. */
#ifndef WEFT_ALIGN_CLOCKS_H
#define WEFT_ALIGN_CLOCKS_H

#include "tools/align/align.h"
#include "tools/align/corridor.h"

struct clock {
	struct clock_map map;
	const char *name;
	guint index;
	int64_t first_ns, last_ns; /* of its events; the first is the greater if it has none */
	bool has_packets, has_headers;
	uint64_t nr_sent, nr_received;
	GPtrArray *links;

	struct clock *reference; /* of its group, which may be itself */
	bool is_placed;
	bool is_contradicted; /* by messages that went round several machines */
	struct link *
		*routes; /* by the index of a clock, its first link towards this one; or NULL */
};

struct message {
	struct clock *from, *to;
	int64_t sent_ns, received_ns;
};

/* All messages between two machines. */
struct link {
	struct clock *ends[2];
	GArray *messages;
	uint64_t nr_from[2];
	struct corridor corridors[2]; /* from the time of that end to the other's */
	bool is_bounded, is_contradicted;
};

/* An event that may be one end of a message. */
struct sighting {
	uint64_t identity;
	int64_t ns;
	uint32_t clock;
	uint32_t series; /* the index of its pair of events, or a number for its flow */
	uint32_t digest; /* of a TCP segment, or 0 */
	uint16_t device; /* a number for its name */
	bool is_send : 1;
	bool is_unsure : 1; /* the same may have been sent before, unseen */
	bool is_datagram : 1;
	bool has_ip_id : 1; /* the trace has no digest, so @digest is the IP id or 0 */
	bool is_numbered : 1; /* no other transmission has its digest */
	bool is_local : 1; /* it pairs with another event of its own machine */
};

/* What one machine has of one pair of events. */
struct pair_use {
	uint64_t nr_local_ends, nr_foreign_ends;
};

struct alignment {
	struct alignment *earlier; /* of another folder, which lasts as its reading does */
	struct events *survey;
	char *folder;
	struct align_choice choice;
	GPtrArray *clocks, *links;
	GArray *keyed; /* of sightings */
	struct pair_use *uses; /* by pair, and then by clock */
	GHashTable *doubted;
	bool has_repeated_keys, is_thinned;
};

/* Of the folder that is being read. */
extern struct alignment *alignment;

static inline struct clock *clock_at(guint index)
{
	return alignment->clocks->pdata[index];
}

static inline struct clock *clock_of(const struct machine *machine)
{
	return (struct clock *)machine->clock;
}

static inline struct clock *link_other(const struct link *link, const struct clock *clock)
{
	return link->ends[link->ends[0] == clock];
}

static inline uint64_t hash_add(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL + 1;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
	return hash ^ hash >> 29;
}

/* messages.c */
struct link *link_find(const struct clock *a, const struct clock *b);
void message_add(const struct sighting *send, const struct sighting *receipt);
uint64_t hash_text(uint64_t hash, const char *text, size_t size_bytes);

/* Puts the sightings of each identity together, in order of time. */
void sightings_sort(GArray *sightings);

/* Returns the end of those that have the identity of @first. */
struct sighting *sightings_next(const GArray *sightings, struct sighting *first);

/* packets.c */
struct packet_log *packet_log_new(void);
bool is_packet_event(const char *name);
void packet_log_take(struct packet_log *log, const struct event *event);

/* Adds the messages, and frees @log. */
void packet_log_match(struct packet_log *log);

/* keyed.c */
void keyed_take(const struct event *event);
void keyed_match(void);
void keyed_doubt(void); /* once the clocks are placed */

/* place.c: fits the links, forms the groups, and gives each clock its map. */
void clocks_place(void);

/* causal.c: bends the group's maps until no message arrives early. Returns false if none do. */
bool group_make_causal(const struct clock *reference);

/* bounds.c */
bool clocks_are_aligned(const struct clock *a, const struct clock *b);

/* The link of @from that leads to @to with the least error. */
struct link *route_first(const struct clock *from, struct clock *to);

/* What the clock @to showed when @from showed @ns. */
struct range clock_transfer(const struct clock *from, int64_t ns, struct clock *to);
int64_t clock_error_ns(const struct clock *clock, int64_t ns);

/* No time between the two has a greater error. */
int64_t clock_worst_error_ns(const struct clock *clock, int64_t from_ns, int64_t to_ns);

#endif
