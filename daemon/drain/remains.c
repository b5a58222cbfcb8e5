// SPDX-License-Identifier: MIT
#include "daemon/drain/remains.h"

#include <sys/param.h>

#include "daemon/drain/ledger.h"

static int remains_open(struct buffer *buffer, struct error *error)
{
	static const struct weft_ring_control no_writers;

	for (unsigned int i = 0; i < buffer->nr_rings; i++)
		buffer->rings[i].control = &no_writers;
	return 0;
}

static void remains_shut(struct buffer *buffer)
{
}

static void remains_free(struct buffer *buffer)
{
	free(buffer);
}

static const struct description *remains_describe(void *buffer, uint32_t id)
{
	return NULL;
}

/* The next daemon finds the same remains, if this one is killed before it has settled them. */
static json_t *remains_save(struct buffer *buffer)
{
	return NULL;
}

static const struct buffer_ops remains_ops = {
	.open = remains_open,
	.shut = remains_shut,
	.free = remains_free,
	.describe = remains_describe,
	.save = remains_save,
};

struct buffer *remains_create(struct channel_config *config, const json_t *saved)
{
	unsigned int nr_rings = ledger_nr_rings(json_count(saved, "id"));
	unsigned int nr_spares = (unsigned int)json_count(saved, "spares");
	struct buffer *buffer;

	if (nr_rings <= nr_spares)
		return NULL;
	buffer = NEW(struct buffer);
	buffer_init(buffer, &remains_ops, config);
	buffer_rings_init(buffer, nr_rings - nr_spares, nr_spares);
	buffer->inherited = saved;
	return buffer;
}

uint64_t remains_settle(struct buffer *buffer)
{
	uint64_t whole_ns = UINT64_MAX;

	for (struct ring *ring = buffer->rings; ring < buffer->rings + buffer->nr_rings; ring++) {
		uint64_t nr_told = ring->cleared_losses + ring->stream.done.discarded;
		uint64_t nr_known = counts_lost(&ring->counts);

		if (nr_told > nr_known)
			ring->counts.lost[LOSS_FULL] += nr_told - nr_known;
		if (ring->whole_ns)
			whole_ns = MIN(whole_ns, ring->whole_ns);
	}
	return whole_ns == UINT64_MAX ? 0 : whole_ns;
}
