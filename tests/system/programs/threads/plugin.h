/* SPDX-License-Identifier: MIT */
#ifndef PLUGIN_H
#define PLUGIN_H

/* Emits from the calling thread, as one more writer. */
void plugin_emit(void);

/* Emits from @nr_threads detached threads, some in a child, and lists all writers. */
void plugin_run(unsigned int nr_threads);

#endif
