/* SPDX-License-Identifier: MIT */
/* Runs the sieve, for --slower-than, and for --flight with an observer. */
#ifndef WEFT_RECORD_SLOWER_H
#define WEFT_RECORD_SLOWER_H

/*
 * Returns a descriptor that becomes readable, and stays so, once a slow span and its surroundings
 * are stored. It may be called at any time after child_become_keeper(). Without --slower-than it
 * returns -1.
 */
int slower_kept_fd(void);

#endif
