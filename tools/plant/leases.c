// SPDX-License-Identifier: MIT
#include "tools/plant/leases.h"

#include <fcntl.h>
#include <signal.h>

#include "tools/observe/tap.h"

static struct {
	const struct image **images;
	size_t count;
} leases;

void leases_release(void)
{
	while (leases.count)
		fcntl(leases.images[--leases.count]->fd, F_SETLEASE, F_UNLCK);
}

/* While a writer waits, the kernel gives what the lease is to become. */
static void leases_check(uint64_t ns)
{
	struct error why;

	for (size_t i = 0; i < leases.count; i++) {
		if (fcntl(leases.images[i]->fd, F_GETLEASE) != F_UNLCK)
			continue;
		fail(&why,
		     "\"%s\" was opened for writing, so all probes were taken out.\nRecord again once it has been written.",
		     leases.images[i]->path);
		taps_abandon(ns, &why);
		leases_release();
	}
}

void lease_take(const struct image *image)
{
	static const struct tap_listener listener = { .passed = leases_check };

	for (size_t i = 0; i < leases.count; i++) {
		if (leases.images[i] == image)
			return;
	}
	/* The usual signal, SIGIO, would end the recording. This one is ignored. */
	if (fcntl(image->fd, F_SETSIG, SIGURG) || fcntl(image->fd, F_SETLEASE, F_RDLCK))
		return;
	if (!leases.images)
		tap_listen(&listener);
	leases.images = must(reallocarray(leases.images, leases.count + 1, sizeof(image)));
	leases.images[leases.count++] = image;
}
