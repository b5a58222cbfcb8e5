// SPDX-License-Identifier: MIT
/*
 * Usage: writer INDEX
 * Emits what its entry on the board allows. The board is its standard input.
 */
#include <signal.h>
#include <sys/mman.h>

#include "board.h"
#include "lib/shared/sys.h"
#include "tests/system/programs/sequence.h"

/* A timer's signal comes at any instruction. */
static void signal_arm(struct writer *self)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL,
				  .sigev_signo = (int)exchange(&self->signal_number, 0) };
	struct itimerspec when = { .it_value.tv_nsec = READ_ONCE(self->delay_ns) };
	timer_t timer;

	CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer) &&
	      !timer_settime(timer, 0, &when, NULL));
}

int main(int argc, char **argv)
{
	struct writer *self = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, STDIN_FILENO, 0);
	uint32_t index = (uint32_t)number(argv[1]);

	CHECK(self != MAP_FAILED);
	self += index;
	store_release(&self->ready, 1);
	for (uint32_t n = 0;; n++) {
		while (load_acquire(&self->quota) == n)
			weft_futex(&self->quota, FUTEX_WAIT, n, NS_PER_S);
		if (load_acquire(&self->signal_number))
			signal_arm(self);
		store_release(&self->nr_begun, n + 1);
		sequence_emit(index, n);
		store_release(&self->nr_finished, n + 1);
	}
}
