/* SPDX-License-Identifier: MIT */
/* Each thread's rseq area: libc's where libc has one, and otherwise one of our own. */
#ifndef WEFT_RSEQ_H
#define WEFT_RSEQ_H

#include "arch/arch.h"

HIDDEN COLD void weft_rseq_init(void);

/* Sets weft_thread.rseq, to an area with a huge CPU number if this thread can have no other. */
HIDDEN COLD void weft_rseq_adopt(void);

/* For a child of vfork(), whose sequences the kernel would not restart. Adopting undoes it. */
HIDDEN COLD void weft_rseq_set_aside(void);

#endif
