// SPDX-License-Identifier: GPL-2.0

#include <linux/string.h>

#include "tracepoints.h"

struct search {
	const char *name;
	struct tracepoint *found;
};

static void compare_name(struct tracepoint *tracepoint, void *data)
{
	struct search *search = data;

	if (!strcmp(tracepoint->name, search->name))
		search->found = tracepoint;
}

static struct tracepoint *find_tracepoint(const struct weft_probe *probe)
{
	struct search search = { .name = probe->name };

	if (IS_ENABLED(CONFIG_TRACEPOINTS) && probe->function)
		for_each_kernel_tracepoint(compare_name, &search);
	return search.found;
}

bool weft_probe_is_usable(const struct weft_probe *probe)
{
	return find_tracepoint(probe);
}

int weft_probe_attach(const struct weft_probe *probe, void *data)
{
	struct tracepoint *tracepoint = find_tracepoint(probe);

	if (!IS_ENABLED(CONFIG_TRACEPOINTS) || !tracepoint)
		return -ENOENT;
	return tracepoint_probe_register(tracepoint, probe->function, data);
}

/* The probe may still be running until tracepoint_synchronize_unregister() returns. */
void weft_probe_detach(const struct weft_probe *probe, void *data)
{
	if (IS_ENABLED(CONFIG_TRACEPOINTS))
		tracepoint_probe_unregister(find_tracepoint(probe), probe->function, data);
}
