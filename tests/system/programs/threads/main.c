// SPDX-License-Identifier: MIT
/*
 * Usage: threads COUNT [PLUGIN]
 * Runs the plugin, which it is either linked with or opens when it has a second thread already.
 */
#include <dlfcn.h>
#include <pthread.h>

#include "../testing.h"
#include "plugin.h"

static void (*emit)(void), (*run)(unsigned int nr_threads);
static pthread_barrier_t opened;

static void *emit_once_opened(void *arg)
{
	pthread_barrier_wait(&opened);
	emit();
	return NULL;
}

static void plugin_find(const char *path)
{
#ifdef PLUGIN_IS_LINKED
	emit = plugin_emit;
	run = plugin_run;
#else
	void *plugin = dlopen(path, RTLD_NOW);

	if (!plugin)
		errx(1, "%s", dlerror());
	emit = dlsym(plugin, "plugin_emit");
	run = dlsym(plugin, "plugin_run");
#endif
}

int main(int argc, char **argv)
{
	pthread_t older;

	CHECK(argc >= 2);
	CHECK(!pthread_barrier_init(&opened, NULL, 2));
	CHECK(!pthread_create(&older, NULL, emit_once_opened, NULL));
	plugin_find(argv[2]);
	CHECK(emit && run);
	pthread_barrier_wait(&opened);
	emit();
	CHECK(!pthread_join(older, NULL));
	run((unsigned int)number(argv[1]));
	return 0;
}
