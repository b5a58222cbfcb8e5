#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What a program says about its plug-ins after a loss does it no harm.

load ../lib/common
load ../lib/program

# host <SOURCE: builds a program in which lose() fires an event that fits in no block.
host()
{
	local flags=(-I"$TOP/lib/include" -L"$WEFT_BUILD/lib" -lweft "-Wl,-rpath,$WEFT_BUILD/lib")

	cc -shared -fPIC -o plugin.so -include weft/weft.h -xc - "${flags[@]}" <<<'WEFT_EVENT(plugin, work);'
	cat /dev/fd/4 - 4<<-'EOF' | program -includelinux/{filter,seccomp}.h "${flags[@]}"
		#include <weft/weft.h>
		WEFT_EVENT(host, blob, (bytes, blob));
		static char blob[16 << 20];
		static void lose(void) { weft_trace(host, blob, blob, sizeof(blob)); }
		static void tick(void) { weft_trace(host, blob, blob, 1); }
	EOF
}

nr_events()
{
	weft view trace | grep -c "$1"
}

@test "a program whose seccomp filter allows only futex lives through a repeat of its map" {
	host <<-'EOF'
		int main(void) {
			struct sock_filter steps[] = {
				BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
				BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_futex, 2, 0),
				BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 1, 0),
				BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
				BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
			if (!dlopen("./plugin.so", RTLD_NOW) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
			    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 5, steps }))
				abort();
			lose();
			tick(); }
	EOF
	WEFT_RSEQ=0 without_rseq record -t ip -- ./program
	[ "$(nr_events 'bin_info.*plugin.so')" -eq 1 ]
	# The repeat tells as much as the first map did.
	[ "$(nr_events 'bin_info.*libc.so.*has_debug_link=1')" -ne 1 ]
}

@test "one thread's losses do not have another fire a count with each of its events" {
	host <<-'EOF'
		static pthread_barrier_t turn;
		static void *loser(void *unused) {
			for (int i = 0; i < 100; i++) { lose(); pthread_barrier_wait(&turn); pthread_barrier_wait(&turn); } }
		int main(void) {
			pthread_t thread;
			pthread_barrier_init(&turn, NULL, 2);
			if (!dlopen("./plugin.so", RTLD_NOW) || pthread_create(&thread, NULL, loser, NULL))
				abort();
			for (int i = 0; i < 100; i++) { pthread_barrier_wait(&turn); tick(); pthread_barrier_wait(&turn); } }
	EOF
	WEFT_RSEQ=0 without_rseq record -t ip -- ./program
	[ "$(nr_events host:blob)" -eq 100 ]
	[ "$(nr_events weft_unloads)" -eq 1 ]
}
