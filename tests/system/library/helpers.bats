#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The preload helpers, on programs that have no probes.

load ../lib/common

HELPERS=$WEFT_BUILD/lib/weft/lttng/lib

# shellcheck disable=SC2016 # for the loader
setup_file()
{
	export PLAIN=$BATS_FILE_TMPDIR/plain
	cc -g -D_GNU_SOURCE -fno-builtin -pthread -o "$PLAIN" "$TOP/tests/system/programs/helpers/plain.c" \
		-ldl -Wl,-rpath,'$ORIGIN/foreign:$ORIGIN/own'
}

# payloads PROVIDER
payloads()
{
	events | sed -n "s/^$1://p"
}

# library FILE SOURCE [FLAG]...
library()
{
	mkdir -p "$(dirname "$1")"
	cc -w -fno-builtin -shared -fPIC -o "$1" -xc - "${@:3}" <<<"$2"
}

@test "each call to the allocator is recorded with its arguments, result and caller" {
	record --malloc -- "$PLAIN" allocate
	payloads lttng_ust_libc | diff -u out -
	babeltrace2 --debug-info trace | grep -F ':calloc:' | grep -q 'func = "allocate+.*src = "plain.c:'
}

@test "each call on a lock is recorded with its result and caller" {
	record --locks -- "$PLAIN" lock
	payloads lttng_ust_pthread | diff -u out -
	[ "$(grep -c 'status = [1-9]' out)" -eq 9 ]
	[ "$(babeltrace2 --debug-info trace | grep -c 'ust_pthread:.*func = "lock+')" -eq "$(wc -l <out)" ]
}

@test "a mutex has one holder at a time in the trace, and a waiter can be cancelled" {
	record --locks -- "$PLAIN" contend
	events | awk '
		/_acq:/ { if (held++) exit 1; count++ }
		/mutex_unlock:|cond_wait_req:/ { if (!held--) exit 1 }
		END { if (count < 4000) exit 1 }'
}

@test "-e narrows a helper's events, and does not hide them" {
	record --malloc --locks -e 'lttng_ust_libc:calloc' -- "$PLAIN" allocate
	payloads lttng_ust_libc | diff -u <(grep ^calloc out) -
	record --locks -e 'other:*' -- "$PLAIN" lock
	payloads lttng_ust_pthread | diff -u out -
}

@test "function entry and exit, of both kinds and in a library that comes later" {
	library ./late.so 'static int inner(void) { return 7; } int which(void) { return inner(); }' \
		-g -finstrument-functions
	record --functions -t ip -- "$PLAIN" load ./late.so
	grep -q 'Build it with -finstrument-functions' summary
	babeltrace2 --debug-info trace | sed -nE 's/.*cyg_profile:func_([a-z]+).*func = "([a-z]+)\+0".*/\1 \2/p' |
		diff -u <(printf '%s\n' 'entry which' 'entry inner' 'exit inner' 'exit which') -

	cc -w -finstrument-functions -o calls -include stdio.h -xc - <<<'int main(void) { printf("%p\n", main); }'
	record -e 'lttng_ust_cyg*' -- env LD_PRELOAD="$HELPERS/liblttng-ust-cyg-profile-fast.so" ./calls
	events_are <<-EOF
		lttng_ust_cyg_profile_fast:func_entry: { addr = $(tr a-f A-F <out) }
		lttng_ust_cyg_profile_fast:func_exit: { }
	EOF
	record --functions -- ./calls
	run ! grep -q finstrument summary
	babeltrace2 --fields=loglevel trace | grep -q 'TRACE_DEBUG_FUNCTION (12) lttng_ust_cyg_profile:func_exit'
}

# shellcheck disable=SC2016 # for the loader
@test "dlopen is recorded, and still goes by its caller's run path and origin" {
	local names=(libwhich.so '$ORIGIN/own/libwhich.so' '${ORIGIN}/absent.so' absent.so libm.so.6)

	cp "$PLAIN" plain
	library own/libwhich.so 'int which(void) { return 1; }' -Wl,--build-id=0x0102
	mkdir foreign
	cp own/libwhich.so foreign
	printf '\1' | dd of=foreign/libwhich.so bs=1 seek=4 conv=notrunc status=none
	./plain load "${names[@]}" | sed 's/.*absent/absent/' >usual
	record -- env LD_PRELOAD="$HELPERS/liblttng-ust-dl.so" ./plain load "${names[@]}"
	[ "$(head -2 usual)" = $'1\n1' ]
	sed 's/.*absent/absent/' out | diff -u usual -
	payloads lttng_ust_dl | sed -E 's/baddr = 0x[0-9A-F]+//; s/memsz = [0-9]+, //' | head -3 | diff -u /dev/fd/4 - 4<<-EOF
		dlopen: { , flags = 0x2, path = "$(pwd -P)/own/libwhich.so", has_build_id = 1, has_debug_link = 0 }
		build_id: { , _build_id_length = 2, build_id = [ [0] = 0x1, [1] = 0x2 ] }
		dlclose: {  }
	EOF

	library first/libwhich.so 'int which(void) { return 2; }'
	LD_LIBRARY_PATH=first record --malloc -- ./plain load libwhich.so
	[ "$(cat out)" = 2 ]
}

@test "dlopen takes a library whose program headers were moved to the end of its file" {
	need /usr/bin/python3
	library ./moved.so 'int which(void) { return 5; }' -Wl,--build-id=0x0102
	/usr/bin/python3 - <<-'EOF'
		import struct
		with open("moved.so", "r+b") as file:
		    data = file.read()
		    word, at, count_at = ("Q", 32, 54) if data[4] == 2 else ("I", 28, 42)
		    (start,), (size, count) = struct.unpack_from(word, data, at), struct.unpack_from("HH", data, count_at)
		    file.seek(1 << 30)
		    file.write(data[start:start + size * count])
		    file.seek(at)
		    file.write(struct.pack(word, 1 << 30))
	EOF
	record -- env LD_PRELOAD="$HELPERS/liblttng-ust-dl.so" "$PLAIN" load ./moved.so
	[ "$(cat out)" = 5 ]
	payloads lttng_ust_dl | grep -q 'moved.so", has_build_id = 1'
}

@test "a child of vfork that allocates spoils neither others' events nor its parent's ids" {
	cc -w -D_GNU_SOURCE -fno-builtin -pthread -o lends -include{pthread,stdio,stdlib,unistd}.h -xc - <<-'EOF'
		static void *churn(void *size) { for (int i = 0; i < 20000; i++) free(malloc((size_t)size)); }
		static void *lend(void *unused) {
			if (!vfork()) { churn((void *)41); _exit(0); }
			malloc(43); printf("%d\n", gettid()); }
		int main(void) {
			pthread_t threads[4];
			for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, i ? churn : lend, (void *)42);
			for (int i = 0; i < 4; i++) pthread_join(threads[i], 0); }
	EOF
	record --malloc -e lttng_ust_libc:malloc -- ./lends
	trace_text trace >text
	[ "$(grep -c 'size = 41,' text)" -eq 20000 ]
	[ "$(grep -c 'size = 42,' text)" -eq 60000 ]
	grep 'size = 43,' text | grep -q "vtid = $(<out)\b"
}

@test "calls before main are recorded, in any order of the helpers" {
	local files=("$HELPERS"/liblttng-ust-{libc-wrapper,pthread-wrapper,dl,cyg-profile}.so) turn

	library ./early.so '#include <pthread.h>
		__attribute__((constructor)) static void early(void) {
			static pthread_mutex_t mutex;
			pthread_mutex_trylock(&mutex); malloc(4242); dlopen("libm.so.6", 2); }' \
		-finstrument-functions -include stdlib.h -include dlfcn.h
	cc -w -o early -Wl,--no-as-needed ./early.so -xc - <<<'int main(void) {}'
	for turn in 0 1 2 3; do
		record -- env LD_PRELOAD="${files[*]:turn} ${files[*]:0:turn}" ./early
		[ "$(events | grep -oE 'func_e[a-z]+|trylock|size = 4242|dl:dlopen' | xargs)" = \
			'func_entry trylock size = 4242 dl:dlopen func_exit' ]
	done
}

@test "an allocator that takes locks, and builds calloc on malloc, can be traced" {
	library ./arena.so '#include <pthread.h>
		static pthread_mutex_t mutex; static char heap[1 << 22]; static size_t used;
		void *malloc(size_t size) {
			pthread_mutex_lock(&mutex);
			void *block = heap + used; used += (size + 16) & -16;
			pthread_mutex_unlock(&mutex);
			return block; }
		void *calloc(size_t count, size_t size) { return malloc(count * size); }
		void free(void *block) {}'
	cc -w -fno-builtin -o own ./arena.so -xc - <<<'int main(void) { calloc(3, 5); }' \
		-include stdlib.h -Wl,--no-as-needed -xnone ./arena.so
	record --malloc --locks -- ./own
	[ "$(events | grep -oE '(pthread|libc):[a-z_]+' | xargs)" = \
		"$(echo pthread:pthread_mutex_{lock_req,lock_acq,unlock}) libc:calloc" ]
}

@test "a program under AddressSanitizer or jemalloc can be traced" {
	cc -w -fsanitize=address -fno-builtin -o checked -include stdlib.h -xc - <<<'int main(void) { free(malloc(4242)); }'
	record --malloc --locks -- ./checked
	events | grep -q 'size = 4242'
	LD_PRELOAD=libjemalloc.so.2 record --malloc --locks -- "$PLAIN" contend
	run ! grep 'cannot be preloaded' summary
	events | grep -q ':calloc:'
}

@test "Debian's programs give their usual output under all helpers at once" {
	local command

	need git /usr/bin/python3
	seq 150000 | rev >lines
	cat >commands <<-'EOF'
		/usr/bin/python3 -c 'import concurrent.futures as f, json, zlib; print(json.dumps(list(f.ThreadPoolExecutor(4).map(zlib.crc32, [b"x" * n for n in range(99)]))))'
		sort --parallel=4 -S 50M lines | cksum
		rm -rf .git; git init -q && git add lines && git -c user.name=a -c user.email=a@b commit -qm m && git gc -q && git grep --threads=4 -c 77 && git ls-tree HEAD
	EOF
	while read -r command; do
		sh -c "$command" >usual
		record --locks --malloc --functions --python -- sh -c "$command" </dev/null
		[ -s usual ]
		diff -u usual out
		[ "$(grep -vc '^weft: \|finstrument' summary)" -eq 0 ]
		[ "$(counted lost)" -eq 0 ]
		[ "$(trace_text trace | grep -oE 'libc:malloc|mutex_lock_acq' | sort -u | wc -l)" -eq 2 ]
	done <commands
}

@test "helpers work from a prefix with a space, and a missing one or a static program is named" {
	mkdir 'a b'
	cp -a "$WEFT_BUILD"/{bin,lib} 'a b'
	PATH="$PWD/a b/bin:$PATH" record --locks -- "$PLAIN" lock
	payloads lttng_ust_pthread | diff -u out -

	rm 'a b/lib/weft/lttng/lib/liblttng-ust-libc-wrapper.so'
	run -125 'a b/bin/weft' record -o none --malloc true
	[[ $output == *'--malloc needs '*'libc-wrapper.so: No such file'* && ! -e none ]]

	cc -static -o static -xc - <<<'int main(void) {}'
	record --malloc -- ./static
	grep -q 'static is linked statically' summary
}
