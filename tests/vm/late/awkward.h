/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM awkward

#if !defined(AWKWARD_H) || defined(TRACE_HEADER_MULTI_READ)
#define AWKWARD_H

#include <linux/tracepoint.h>

int awkward_fire_inner(int n);

/* clang-format off */
TRACE_EVENT(mark,
	TP_PROTO(int n),
	TP_ARGS(n),
	TP_STRUCT__entry(__field(int, n)),
	TP_fast_assign(__entry->n = n;),
	TP_printk("n=%d", __entry->n)
);

/* It fires "mark" while its own record is being built. */
TRACE_EVENT(outer,
	TP_PROTO(int n),
	TP_ARGS(n),
	TP_STRUCT__entry(__field(int, n)),
	TP_fast_assign(__entry->n = awkward_fire_inner(n);),
	TP_printk("n=%d", __entry->n)
);
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#include <trace/define_trace.h>
