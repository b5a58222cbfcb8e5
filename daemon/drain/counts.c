// SPDX-License-Identifier: MIT
#include "daemon/drain/counts.h"

#include <sys/param.h>

#include "lib/shared/sys.h"

void counts_add(struct counts *counts, const struct counts *more)
{
	counts->recorded += READ_ONCE(more->recorded);
	counts->through_spares += READ_ONCE(more->through_spares);
	counts->written_bytes += READ_ONCE(more->written_bytes);
	counts->waited_ns += READ_ONCE(more->waited_ns);
	for (int cause = 0; cause < NR_LOSSES; cause++)
		counts->lost[cause] += READ_ONCE(more->lost[cause]);
}

void counts_subtract(struct counts *counts, const struct counts *less)
{
	counts->recorded -= less->recorded;
	counts->through_spares -= less->through_spares;
	counts->written_bytes -= less->written_bytes;
	counts->waited_ns -= less->waited_ns;
	for (int cause = 0; cause < NR_LOSSES; cause++)
		counts->lost[cause] -= MIN(less->lost[cause], counts->lost[cause]);
}

uint64_t counts_lost(const struct counts *counts)
{
	uint64_t total = 0;

	for (int cause = 0; cause < NR_LOSSES; cause++)
		total += READ_ONCE(counts->lost[cause]);
	return total;
}
