/* SPDX-License-Identifier: MIT */
/* Tells the user if planted probes fire so often that they slow the program, or never fire. */
#ifndef WEFT_RECORD_PROBE_LOAD_H
#define WEFT_RECORD_PROBE_LOAD_H

/* These come before the observer starts, and after it has stopped. */
void probe_load_watch(void);
void probe_load_print(void);

#endif
