#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What the lock helper says of locks in shared memory, and when it records an unlock.

load ../lib/common
load ../lib/sharing

setup_file()
{
	export SHARING=$BATS_FILE_TMPDIR/sharing
	cc -g -D_GNU_SOURCE -pthread -o "$SHARING" "$TOP/tests/system/programs/helpers/sharing.c" -lrt
}

@test "a lock in any kind of shared memory has one place, at any address and through fork and exec" {
	record --locks -- "$SHARING" kinds
	sharing_holds
	events | grep -q "inode = $(stat -c %i file), offset = $((1048576 + 70000)) "
}

@test "a System V segment with the id 0 is shared too" {
	need_user_namespaces
	record --locks -- unshare --map-root-user --ipc "$SHARING" kinds
	sharing_holds
}

@test "an address that is unmapped, replaced or moved is announced again" {
	record --locks -- "$SHARING" reuse
	sharing_holds
}

@test "tens of thousands of shared locks are announced once each, with few looks at the mappings" {
	record --locks -- strace -E "LD_PRELOAD=$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-pthread-wrapper.so" \
		-e trace=openat -o calls "$SHARING" many
	sharing_holds
	[ "$(events | grep -c :shared_lock:)" -eq "$(sort -u out | wc -l)" ]
	[ "$(grep -c thread-self/maps calls)" -le 10 ]
}

@test "-e and -f do not hide the announcement" {
	record --locks -e 'lttng_ust_pthread:*_req' -f 'mutex != 0 || rwlock != 0' -- "$SHARING" reuse
	events | grep -q :shared_lock:
}

@test "a snapshot has the announcement, however long ago it was made" {
	record --locks --flight --buffer-size 64k -- "$SHARING" obey <<<100000
	[ "$(locks_taken | wc -l)" -lt 100000 ]
	[[ $(locks_taken | sort -u) =~ ^[0-9]+:[0-9]+:0$ ]]
}

@test "an unlock is recorded before the call however many locks are held, and a refused one after it" {
	local helper=$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-pthread-wrapper.so

	# This comes between the helper and libc, and marks the moment of the real call.
	cc -w -D_GNU_SOURCE -shared -fPIC -o below.so -include{dlfcn,pthread}.h -xc - <<-'EOF'
		int pthread_mutex_unlock(pthread_mutex_t *mutex) {
			static pthread_cond_t cond;
			pthread_cond_signal(&cond);
			return ((int (*)(void *))dlsym(RTLD_NEXT, "pthread_mutex_unlock"))(mutex); }
	EOF
	record -- env LD_PRELOAD="$helper ./below.so" "$SHARING" nested
	events | sed -nE 's/.*(unlock):.*status = ([0-9]+).*/\1 \2/p; s/.*cond_signal.*/call/p' |
		diff -u <(printf 'unlock 0\ncall\n%.0s' {1..100} && printf 'call\nunlock %s\n' "$(<out)") -
	[ "$(<out)" -ne 0 ]
}
