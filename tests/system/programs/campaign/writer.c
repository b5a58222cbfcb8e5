// SPDX-License-Identifier: MIT
/*
 * Usage: writer INDEX|flood
 * Emits what its entry on the board allows. The board is its standard input. With "flood" it only
 * registers 4 MiB of events that no other program has.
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

static void flood(void)
{
	static char bytes[WEFT_MAX_DESC_BYTES];
	static struct weft_event event;

	for (int i = 0; i < 128; i++) {
		struct weft_desc desc = { .magic = WEFT_DESC_EVENT, .nr_items = WEFT_MAX_FIELDS };
		struct weft_field_desc field = { WEFT_TYPE_UNSIGNED, WEFT_SHAPE_SCALAR, 1, 0, 0 };
		char *at = bytes + sizeof(desc);

		at += sprintf(at, "junk:e%d_%d", getpid(), i) + 1;
		for (int j = 0; j < WEFT_MAX_FIELDS; j++) {
			at = mempcpy(at, &field, sizeof(field));
			at += sprintf(at, "f%0240d%c", j, '\0') + 1;
		}
		desc.size_bytes = (uint32_t)(at - bytes);
		weft_register(&event, memcpy(bytes, &desc, sizeof(desc)),
			      (const struct weft_desc *const[]){ NULL });
	}
}

static void emit(uint32_t index)
{
	struct writer *self = mmap(NULL, (index + 1) * sizeof(*self), PROT_READ | PROT_WRITE,
				   MAP_SHARED, STDIN_FILENO, 0);

	CHECK(self != MAP_FAILED);
	self += index;
	store_release(&self->pid, getpid());
	for (uint32_t n = 0;; n++) {
		while (load_acquire(&self->quota) == n)
			weft_futex(&self->quota, FUTEX_WAIT, n, NS_PER_S);
		if (load_acquire(&self->signal_number))
			signal_arm(self);
		self->begun_ns[n] = weft_now_ns();
		store_release(&self->nr_begun, n + 1);
		sequence_emit(index, n);
		if (READ_ONCE(self->makes_calls))
			syscall(SYS_getpriority, CALL_BASE + index, n);
		self->finished_ns[n] = weft_now_ns();
		store_release(&self->nr_finished, n + 1);
	}
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[1], "flood"))
		flood();
	else
		emit((uint32_t)number(argv[1]));
	return 0;
}
