// SPDX-License-Identifier: MIT
#include "daemon/event/counter-pfm.h"

#include "daemon/base/util.h"

#ifdef WEFT_BOARD

#include <glob.h>
#include <linux/perf_event.h>
#include <string.h>

/* ARM's drivers list the events that the CPU has. The names are libpfm4's, in lower case. */
#define EVENT_FILES "/sys/bus/event_source/devices/armv*/events/*"

/* An event has the same number on every kind of core, so any of their files will do. */
const char *pfm_name_resolve(const char *name, struct weft_counter *counter)
{
	size_t length = strcspn(name, ":");
	const char *mode = name + length;
	bool user = !strcmp(mode, ":u"), kernel = !strcmp(mode, ":k");
	char text[32] = "";
	glob_t files = { 0 };

	glob(EVENT_FILES, 0, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		const char *known = strrchr(files.gl_pathv[i], '/') + 1;
		AUTO_CLOSE int fd = strncasecmp(known, name, length) || known[length] ?
					    -1 :
					    open(files.gl_pathv[i], O_RDONLY | O_CLOEXEC);

		if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0)
			break;
	}
	globfree(&files);
	if (strncmp(text, "event=", strlen("event=")) != 0)
		return "the kernel does not list it for this CPU";
	if (*mode && !user && !kernel)
		return "only :u or :k may follow the name";
	*counter = (struct weft_counter){
		.source = WEFT_COUNTER_PERF,
		.flags = (kernel ? WEFT_COUNTER_NO_USER : 0) | (user ? WEFT_COUNTER_NO_KERNEL : 0),
		.type = PERF_TYPE_RAW,
		.config = strtoull(text + strlen("event="), NULL, 0),
	};
	return NULL;
}

void pfm_names_for_each(void (*visit)(const char *name, void *arg), void *arg)
{
	glob_t files = { 0 };

	glob(EVENT_FILES, 0, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		const char *name = strrchr(files.gl_pathv[i], '/');
		size_t earlier = 0;

		while (strcmp(strrchr(files.gl_pathv[earlier], '/'), name) != 0)
			earlier++;
		if (earlier == i)
			visit(name + 1, arg);
	}
	globfree(&files);
}

#else

#include <perfmon/pfmlib_perf_event.h>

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
