// SPDX-License-Identifier: MIT
#include "daemon/event/counter-pfm.h"

/* A board's build has no libpfm4, and takes the stand-ins in the header. */
#ifndef WEFT_BOARD

#include <perfmon/pfmlib_perf_event.h>

#include "daemon/base/util.h"

/* The counter counts in every mode, unless its name has a suffix such as ":u". */
const char *pfm_name_resolve(const char *name, struct weft_counter *counter)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t encoding = { .attr = &attr, .size = sizeof(encoding) };
	int err = pfm_initialize();

	if (!err)
		err = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
						&encoding);
	if (err)
		return pfm_strerror(err);
	if (attr.type == PERF_TYPE_TRACEPOINT || attr.config2)
		return "that event cannot be a context";
	*counter = (struct weft_counter){
		.source = WEFT_COUNTER_PERF,
		.flags = (attr.exclude_user ? WEFT_COUNTER_NO_USER : 0) |
			 (attr.exclude_kernel ? WEFT_COUNTER_NO_KERNEL : 0),
		.type = attr.type,
		.config = attr.config,
		.config1 = attr.config1,
	};
	return NULL;
}

static void event_visit(const pfm_event_info_t *event, void (*visit)(const char *name, void *arg),
			void *arg)
{
	visit(event->name, arg);
	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t attribute = { .size = sizeof(attribute) };
		AUTO_FREE char *name = NULL;

		if (pfm_get_event_attr_info(event->idx, i, PFM_OS_PERF_EVENT, &attribute) ||
		    attribute.type != PFM_ATTR_UMASK)
			continue;
		name = format_text("%s:%s", event->name, attribute.name);
		visit(name, arg);
	}
}

void pfm_names_for_each(void (*visit)(const char *name, void *arg), void *arg)
{
	for (pfm_pmu_t id = PFM_PMU_NONE; !pfm_initialize() && id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

		if (pfm_get_pmu_info(id, &pmu) || !pmu.is_present || pmu.type != PFM_PMU_TYPE_CORE)
			continue;
		for (int index = pmu.first_event; index >= 0; index = pfm_get_event_next(index)) {
			pfm_event_info_t event = { .size = sizeof(event) };

			if (!pfm_get_event_info(index, PFM_OS_PERF_EVENT, &event))
				event_visit(&event, visit, arg);
		}
	}
}

#endif
