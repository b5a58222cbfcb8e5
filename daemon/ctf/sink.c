// SPDX-License-Identifier: MIT
#include "daemon/ctf/sink.h"

#include "daemon/base/control-lock.h"
#include "daemon/base/wake.h"

static const struct sink_ops no_ops;

struct sink sink_none = { .ops = &no_ops };

void sink_flush_begin(struct sink *sink)
{
	if (sink->ops->flush_begin)
		sink->ops->flush_begin(sink);
}

void sink_flush_end(struct sink *sink, bool for_good)
{
	MAY_WAIT;

	if (sink->ops->flush_end)
		sink->ops->flush_end(sink, for_good);
}

void sink_grow_chunk(struct sink *sink, uint64_t size_bytes)
{
	uint64_t limit_bytes = READ_ONCE(sink->chunk_limit_bytes);

	if (add_relaxed(&sink->chunk_bytes, size_bytes) >= limit_bytes && limit_bytes)
		wake_main_thread();
}
