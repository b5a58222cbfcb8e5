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

@test "a library that has its own execl gets the call, and its execv does not" {
	cc -w -shared -fPIC -o own.so -xc - <<-'EOF'
		int execl(const char *path, const char *first, ...) { return 41; }
		int execv(const char *path, char **words) { return 42; }
		int execvp(const char *path, char **words) { return 43; }
	EOF
	program "$PWD/own.so" <<-'EOF'
		int main(void) {
			return execl("/none", "none", NULL) != 41 || execlp("echo", "echo", "libc's", NULL); }
	EOF
	[ "$(./program)" = "libc's" ]
	record --locks -- ./program
	[ "$(cat out)" = "libc's" ]
}

@test "a list of any length reaches the new program, and so does the environment after it" {
	local count

	for count in 11 12 13 14 40; do
		program -DWORDS="$(seq -f '"%g",' "$count" | tr -d '\n')" <<-'EOF'
			int main(void) { execle("/bin/sh", "sh", "-c", "echo $0 $* $LAST", WORDS NULL, (char *[]){ "LAST=end", NULL }); }
		EOF
		record --locks -- ./program
		[ "$(cat out)" = "$(seq -s ' ' "$count") end" ]
	done
}
