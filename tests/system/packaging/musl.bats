#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Everything that a board runs, built for musl. Only musl's programs register rseq areas themselves.

load ../lib/common
load ../lib/identities
load ../lib/sharing

MUSL=$WEFT_BUILD/x86-musl
THREADS=$MUSL/tests/system/programs/threads

setup_file()
{
	[ "$(uname -m)" = x86_64 ] || { skip_file "this machine is no x86-64" && return; }
	"$TOP/tests/vm/cross" x86-musl WERROR=1 all tests/system/programs/threads/{plugin.so,opener,linked} \
		tests/system/programs/{identities,tour} obj/tests/system/programs/musl/glibc-calls.o
}

@test "detached threads of a library that was opened take rseq, and their areas are used again" {
	record -- "$THREADS/opener" 4000 "$THREADS/plugin.so"
	all_arrived
	took_rseq
	[ "$(tallied found)" -gt 80000 ]
	# Without that, 4,000 threads would take 60 pages.
	[ "$(sed -n 's/^threads: grew by \(.*\) pages/\1/p' summary)" -lt 20 ]
}

@test "probes in an archive survive -static -flto -Wl,--gc-sections, and take rseq" {
	run -0 readelf --program-headers "$THREADS/linked"
	[[ $output != *INTERP* ]]
	record -- "$THREADS/linked" 1000
	all_arrived
	took_rseq
}

@test "a scope is a block on any thread's own stack" {
	record -- "$MUSL/tests/system/programs/identities" threads
	threads_expected | identities_are
}

@test "WEFT_RSEQ=0 leaves a thread's rseq area to the program" {
	WEFT_RSEQ=0 record -- strace -f -e trace=rseq -o calls "$THREADS/linked" 200
	all_arrived
	took_spares
	run ! grep rseq calls
}

@test "a thread that is refused an rseq area takes the spare rings" {
	record -- strace -f -e trace=rseq -e inject=rseq:error=ENOSYS -o calls "$THREADS/linked" 200
	all_arrived
	took_spares
	grep -q INJECTED calls
}

@test "the daemon and the command record exact events" {
	nm "$("$TOP/tests/vm/sysroot" amd64)"/usr/lib/*/libelf.a >symbols
	if grep -q ' U eu_search_tree_init' symbols && ! grep -q ' T eu_search_tree_init' symbols; then
		skip "this libelf.a, as Debian 13's, calls eu_search_tree_init and lacks it"
	fi
	"$TOP/tests/vm/cross" x86-musl LDLIBS="$MUSL/obj/tests/system/programs/musl/glibc-calls.o" static/weft{,d}
	# What musl calls errno 0.
	run -0 grep -c 'No error information' "$MUSL/static/weftd"
	PATH=$MUSL/static:$PATH record -- "$MUSL/tests/system/programs/tour"
	events_are <"$TOP/tests/system/programs/tour.txt"
	PATH=$MUSL/static:$PATH record -- "$PROGRAMS/stress" run 100000
	all_arrived
}

@test "the helpers tell shared locks apart, follow a new name, and record strdup once" {
	local helpers=("$MUSL"/lib/weft/lttng/lib/liblttng-ust-{dl,libc-wrapper,pthread-wrapper}.so) scene

	musl-gcc -D_GNU_SOURCE -o sharing "$TOP/tests/system/programs/helpers/sharing.c"
	for scene in kinds reuse; do
		record -- env LD_PRELOAD="${helpers[*]}" ./sharing "$scene"
		sharing_holds
	done

	musl-gcc -w -D_GNU_SOURCE -fno-builtin -o named -include{pthread,stdlib,string,unistd}.h -xc - <<-'EOF'
		static int seen[2], named[2];
		static void *work(void *byte) { malloc(1); write(seen[1], "", 1); read(named[0], &byte, 1); strdup("1234567"); }
		int main(void) {
			pthread_t thread; char byte;
			pipe(seen); pipe(named); pthread_create(&thread, 0, work, 0);
			read(seen[0], &byte, 1); pthread_setname_np(thread, "later"); write(named[1], "", 1);
			return pthread_join(thread, 0); }
	EOF
	record -- env LD_PRELOAD="${helpers[*]}" ./named
	[ "$(trace_text trace | grep -c 'malloc:.*"later".*size = 8,')" -eq 1 ]
}

@test "the function helper knows where a jump lands" {
	local helpers=("$MUSL"/lib/weft/lttng/lib/liblttng-ust-{dl,cyg-profile}.so)

	musl-gcc -finstrument-functions -o app -include{setjmp,stdlib}.h -xc - -xnone "${helpers[1]}" \
		-Wl,-rpath-link,"$MUSL/lib" <<-'EOF'
			jmp_buf place;
			void leap(void) { longjmp(place, 1); }
			int main(void) { if (!setjmp(place)) leap(); exit(0); }
		EOF
	record -- env LD_PRELOAD="${helpers[*]}" ./app
	weft report --json trace |
		jq -e '[.spans[] | [.open, .unpaired]] | sort == [[0, 1], [1, 0]]'
}
