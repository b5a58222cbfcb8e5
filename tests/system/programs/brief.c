// SPDX-License-Identifier: MIT
/*
 * Usage: brief COUNT
 * Runs that many programs, one after another, each of which emits one event and exits.
 */
#include <spawn.h>

#include <weft/weft.h>

#include "testing.h"

WEFT_EVENT(brief, life, (i32, pid));

int main(int argc, char **argv)
{
	pid_t pid;

	if (argc == 1)
		weft_trace(brief, life, getpid());
	for (uint64_t count = argc > 1 ? number(argv[1]) : 0; count; count--) {
		CHECK(!posix_spawn(&pid, argv[0], NULL, NULL, (char *[]){ argv[0], NULL },
				   environ));
		CHECK(wait_for(pid) == 0);
	}
	return 0;
}
