#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # for the loader
#
# Under the preload helpers, a program does what it does untraced.

load ../lib/common

HELPERS=$WEFT_BUILD/lib/weft/lttng/lib
LOADS=$TOP/tests/system/programs/helpers/loads

setup_file()
{
	cd "$BATS_FILE_TMPDIR" && "$LOADS" build
}

setup()
{
	cd "$BATS_FILE_TMPDIR" || return
}

# opened: the event and the file of each dlopen, dlmopen and load in the trace.
opened()
{
	events | sed -nE 's/^lttng_ust_(dl|lib):(dlm?open|load): .*path = "[^"]*\/([^"/]*)".*/\2 \3/p'
}

@test "dlopen finds and says the same as untraced, however the program was built or started" {
	"$LOADS" run >usual
	run ! grep '^status' usual
	grep -q 'extra/libleaf.so" gives 4' usual
	PRELOAD=$(echo "$HELPERS"/liblttng-ust-{libc-wrapper,dl,pthread-wrapper,cyg-profile}.so) \
		record -e 'lttng_ust_dl:*' -- "$LOADS" run
	diff -u usual out
	events | grep -q 'dlopen: .*extra/libleaf.so'
}

@test "a dlopen that goes by its caller is recorded with that caller, and one that fails is not" {
	record -e 'lttng_ust_*' -t ip -- env LD_PRELOAD="$HELPERS/liblttng-ust-dl.so" \
		./runpath open absent.so open libnamed.so open libnamed.so open '$ORIGIN/lib/libnamed.so' \
		open '$ORIGIN/own/libcaps.so' open libleaf.so open libleaf.so close - apart libleaf.so close - open libbare.so
	opened | diff -u /dev/fd/4 - 4<<-EOF
		dlopen libnamed.so
		load libnamed.so
		dlopen libnamed.so
		dlopen libcaps.so
		load libcaps.so
		dlopen libleaf.so
		load libleaf.so
		dlopen libleaf.so
		dlmopen libleaf.so
		dlopen libbare.so
		load libbare.so
	EOF
	[ "$(trace_text trace | grep dl:dlopen | grep -o ' ip = 0x[0-9A-F]*' | sort -u | wc -l)" -eq 1 ]
	babeltrace2 --debug-info trace | grep dl:dlopen | grep -q 'bin = "runpath+'
}

@test "a program that profiles itself still does, and its dlopen is recorded" {
	cc -pg -rdynamic -o profiled loader.o -ldl -Wl,-rpath,'$ORIGIN/own'
	record --locks -- ./profiled open libleaf.so
	[ -s gmon.out ]
	grep -q 'gives 1' out
	opened | grep -qx 'dlopen libleaf.so'
}

@test "a program with the first version of condition variables can wait on one" {
	local version

	version=$(nm -D "$(cc -print-file-name=libc.so.6)" | sed -n 's/.* pthread_cond_wait@\([^@]*\)$/\1/p')
	# Only some machines have two versions. Elsewhere this tests the one that there is.
	for name in ${version:+init wait timedwait signal broadcast destroy}; do
		echo "__asm__(\".symver pthread_cond_$name, pthread_cond_$name@$version\");"
	done >old.c
	cat >>old.c <<-'EOF'
		#include <pthread.h>
		#include <stdio.h>
		#include <string.h>
		static pthread_mutex_t mutex;
		static union { pthread_cond_t cond; long words[16]; } old;
		static int done;
		static void *wake(void *unused) {
			pthread_mutex_lock(&mutex); done = 1; pthread_cond_signal(&old.cond); pthread_mutex_unlock(&mutex); }
		int main(void) {
			pthread_t thread;
			pthread_cond_init(&old.cond, 0);
			pthread_mutex_lock(&mutex);
			pthread_create(&thread, 0, wake, 0);
			while (!done) pthread_cond_wait(&old.cond, &mutex);
			pthread_join(thread, 0);
			printf("%d %d", pthread_cond_timedwait(&old.cond, &mutex, &(struct timespec){ 0 }), !!old.words[1]);
			printf(" %d %d\n", pthread_cond_broadcast(&old.cond), pthread_cond_destroy(&old.cond)); }
	EOF
	cc -w -pthread -o old old.c
	record --locks -- ./old
	[ "$(<out)" = "$(./old)" ]
	[ "$(events | grep -oE 'cond_(wait_acq|signal|broadcast)' | xargs)" = \
		'cond_signal cond_wait_acq cond_wait_acq cond_broadcast' ]
}

@test "Debian's programs load their plug-ins under all helpers" {
	local command

	need perl iconv /usr/bin/python3
	while read -r command; do
		sh -c "$command" >usual
		record --locks --malloc --functions -e 'lttng_ust_dl:*,lttng_ust_libc:memalign' -- sh -c "$command" </dev/null
		[ -s usual ]
		diff -u usual out
		[[ $command == *iconv* ]] || events | grep -q dl:dlopen
	done <<-'EOF'
		perl -MPOSIX -MList::Util=sum -MSocket -e 'print floor(sum(1.5, 2)), AF_INET'
		/usr/bin/python3 -c 'import ctypes, decimal, mmap; print(ctypes.CDLL("libm.so.6").ilogb(ctypes.c_double(9)), decimal.Decimal(1) / 7)'
		echo abc | iconv -t EBCDIC-US | od -x
	EOF
}
