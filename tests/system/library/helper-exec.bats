#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The dl helper's wrappers of the exec family do what libc's functions do.

load ../lib/common
load ../lib/program

@test "execle finds the environment where libc does, even if the first argument is NULL" {
	program <<-'EOF'
		int main(void) {
			char *volatile none = NULL;
			if (getenv("SECOND")) return puts(getenv("SECOND")) < 0;
			if (getenv("FIRST")) execle("./program", none, NULL, (char *[]){ "SECOND=kept", NULL });
			return 1; }
	EOF
	[ "$(FIRST=1 ./program)" = kept ]
	FIRST=1 record --locks -- ./program
	[ "$(cat out)" = kept ]
}
