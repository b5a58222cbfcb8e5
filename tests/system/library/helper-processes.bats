#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What the preload helpers say of processes and the names of threads.

load ../lib/common
load ../lib/program

# Prints the vpid, the name and any forked_from of each start and exit, and of allocations of 4242 bytes.
story()
{
	trace_text trace | sed -nE 's/.* weft_process:start: .*vpid = ([0-9]+).*forked_from = ([0-9]+).*/\1 start \2/p
		s/.* weft_process:(exit): .*vpid = ([0-9]+).*/\2 \1/p
		s/.*:(malloc): .*vpid = ([0-9]+).*size = 4242,.*/\2 \1/p'
}

@test "start has the namespace and the time of /proc, whatever -e, -f and the program's name are" {
	cp "$(command -v cat)" './a) b c'
	for flag in --locks --malloc --functions; do
		record "$flag" -e 'other:*' -f 'size > 1' -- './a) b c' /proc/self/stat
		events | grep ^weft_process | sed 's/ { pid_ns = [0-9]*, ip = [^}]*},\?//' | diff -u - <(
			echo "weft_process:start: { pid_ns = $(stat -Lc %i /proc/self/ns/pid)," \
				"started = $(cut -d ' ' -f 24 out), forked_from = 0 }"
			echo 'weft_process:exit: { }'
		)
	done
}

@test "fork, exec, _exit and daemon are told apart" {
	program <<-'EOF'
		static void say(const char *what, int from) { dprintf(1, from < 0 ? "%d %s\n" : "%d %s %d\n", getpid(), what, from); }
		int main(int argc, char **argv) {
			int parent = getpid();
			say("start", 0);
			if (argc > 1) { say("exit", -1); return 0; }
			if (!fork()) { say("start", parent); _exit(0); }
			wait(0);
			if (!fork()) { say("start", parent); execl(*argv, *argv, "again", NULL); }
			wait(0);
			daemon(1, 1);
			say("start", parent); say("exit", -1); }
	EOF
	record --locks -- ./program
	story | diff -u out -
}

@test "start comes first, before a library's constructor and fork handler and in a raw fork" {
	cc -w -fno-builtin -shared -fPIC -o early.so -include{pthread,stdlib}.h -xc - <<-'EOF'
		static void child(void) { malloc(4242); }
		__attribute__((constructor)) static void early(void) { pthread_atfork(0, 0, child); malloc(4242); }
	EOF
	program -Wl,--no-as-needed ./early.so <<-'EOF'
		int main(void) {
			int parent = getpid(), first, second;
			if (!(first = fork())) _exit(0);
			wait(0);
			if (!(second = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))) _exit(!malloc(4242));
			wait(0);
			printf("%1$d start 0\n%1$d malloc\n%2$d start %1$d\n%2$d malloc\n%3$d start %1$d\n%3$d malloc\n%1$d exit\n",
			       parent, first, second); }
	EOF
	record --malloc --locks -- ./program
	story | diff -u out -
}

@test "children of vfork and posix_spawn leave their parent as it was" {
	program <<-'EOF'
		int main(int argc, char **argv) {
			char *again[] = { *argv, "again", 0 };
			int first, second;
			if (argc > 1) _exit(0);
			if (!(first = vfork())) { malloc(1); execv(*argv, again); }
			wait(0);
			posix_spawn(&second, *argv, 0, 0, again, environ);
			wait(0);
			malloc(4242);
			dprintf(1, "%1$d start 0\n%2$d start 0\n%3$d start 0\n%1$d malloc\n", getpid(), first, second);
			if (!vfork()) exit(0);
			_exit(0); }
	EOF
	record --malloc -- ./program
	story | diff -u out -
}

@test "a child records its map of binaries only if it has an event of its own" {
	program <<-'EOF'
		int main(void) {
			for (int i = 0; i < 10; i++) if (!fork()) exit(0);
			if (!fork()) exit(!malloc(4242));
			while (wait(0) > 0); }
	EOF
	record --malloc -- ./program
	[ "$(story | grep -c start)" -eq 12 ]
	[ "$(events | grep -c 'bin_info.*/program"')" -eq 2 ]
}

@test "processes with one pid in two namespaces have different contexts" {
	need_user_namespaces
	program <<<'int main(int argc, char **argv) { malloc(4242); close(open("meet", atoi(argv[1]))); }'
	mkfifo meet
	record --malloc -- sh -c 'unshare -rpf ./program 0 & unshare -rpf ./program 1; wait'
	trace_text trace | grep 'size = 4242,' | grep -oE 'vpid = 1,.*pid_ns = [0-9]+' | sort -u >seen
	[ "$(wc -l <seen)" -eq 2 ]
}

@test "events carry a thread's latest name, whoever gave it, under each helper" {
	local helper

	program -I"$TOP/lib/include" -I"$TOP/module" -L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib" <<-'EOF'
		#include <weft/weft.h>
		WEFT_EVENT(app, is, (string, name));
		static sem_t seen, named;
		static void tell(void) { char name[16]; prctl(PR_GET_NAME, name); weft_trace(app, is, name); }
		static void *work(void *eager) {
			weft_trace(app, is, "first");
			if (!eager) sem_post(&seen);
			sem_wait(&named); tell();
			pthread_setname_np(pthread_self(), "itself"); tell();
			prctl(PR_SET_NAME, "by-prctl"); tell(); }
		int main(void) {
			for (long i = 0; i < 200; i++) {
				pthread_t thread;
				pthread_create(&thread, 0, work, (void *)(i % 2));
				if (i % 2 == 0) sem_wait(&seen);
				pthread_setname_np(thread, "by-another");
				sem_post(&named);
				pthread_join(thread, 0); } }
	EOF
	for helper in libc-wrapper pthread-wrapper cyg-profile dl; do
		record -e app:is -- env LD_PRELOAD="$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-$helper.so" ./program
		trace_text trace | grep -E 'procname = ("[^"]*") .* name = \1' | grep -o ' name = "[^"]*"' | sort | uniq -c | xargs >names
		[ "$(<names)" = '200 name = by-another 200 name = by-prctl 200 name = itself' ]
	done
}
