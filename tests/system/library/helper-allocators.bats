#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # for an inner shell
#
# The malloc helper with C++, and with other allocators than libc's.

load ../lib/common
load ../lib/program

SOURCE=$TOP/tests/system/programs/helpers/operators.cc
JEMALLOC=-l:libjemalloc.so.2 TCMALLOC=-l:libtcmalloc_minimal.so.4 MIMALLOC=-l:libmimalloc.so.2

setup_file()
{
	export OPERATORS=$BATS_FILE_TMPDIR/operators.o
	c++ -std=c++17 -g -fPIC -fno-builtin -c -o "$OPERATORS" "$SOURCE"
}

# calls_of FUNCTION: the allocator's events whose ip is in that function.
calls_of()
{
	babeltrace2 --debug-info trace | sed -nE 's/.* lttng_ust_libc:([a-z_]+:) .*func = "'"$1"'\+.*\}, (\{[^{}]*\})$/\1 \2/p'
}

# The trace has the events in "out" in one run with no others between, and forms() as their caller.
forms_hold()
{
	[ "$(wc -l <out)" -eq 24 ]
	calls_of forms | diff -u out -
	events | sed -n 's/^lttng_ust_libc://p' | grep -m1 -A23 -Fx "$(head -1 out)" | diff -u out -
}

# The sizes of the blocks that the trace leaves allocated. It fails if it has one of them twice.
unfreed()
{
	events | awk '
		function field(name) { return match($0, " " name " = [^ ,]*") ? substr($0, RSTART + length(name) + 4, RLENGTH - length(name) - 4) : "" }
		/libc:free:/ { delete sizes[field("ptr")]; next }
		!/libc:/ || field("ptr") == "0x0" { next }
		{ delete sizes[field("in_ptr")] }
		field("ptr") in sizes { print "twice" }
		{ sizes[field("ptr")] = field("size") }
		END { for (block in sizes) print sizes[block] }' | sort -n
}

# leaks SIZE...: those are unfreed, of the sizes from 4000 to 5000 that the programs here ask for.
leaks()
{
	[ "$(unfreed | awk '$1 == "twice" || ($1 >= 4000 && $1 <= 5000 && $1 != 4096)' | xargs)" = "$*" ]
}

@test "each form of new and delete is recorded once, with its caller, under each allocator" {
	for allocator in -lc "$JEMALLOC" "$TCMALLOC" "$MIMALLOC" -fsanitize=address; do
		c++ -o app "$OPERATORS" -Wl,--no-as-needed "$allocator"
		record --malloc --locks -- ./app
		forms_hold
		run ! grep 'has its own\|allocates with' summary
	done
}

@test "a new that fails calls its handler and throws, and recording goes on" {
	for allocator in -lc "$JEMALLOC" "$TCMALLOC"; do
		c++ -o app "$OPERATORS" -Wl,--no-as-needed "$allocator"
		record --malloc -- ./app fail
		leaks 4242
		[ "$(calls_of failures | grep -c 'size = 4242')" -eq 1 ]
	done
}

@test "a C program that opens C++ later has its new recorded, and dlerror kept" {
	c++ -shared -o plugin.so "$OPERATORS"
	program <<-'EOF'
		int main(void) {
			static char buffer[BUFSIZ];
			setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
			int (*forms)(void) = dlsym(dlopen("./plugin.so", RTLD_LAZY), "forms");
			dlopen("./absent.so", RTLD_NOW);
			return forms() || !dlerror(); }
	EOF
	record --malloc -- ./program
	forms_hold
}

@test "plug-ins keep their own operators, through tail calls, unloading and a constructor's thread" {
	cat >plugin.cc <<-'EOF'
		#include <cstdio>
		#include <cstdlib>
		#include <pthread.h>
		#ifdef OWN
		void *operator new(size_t size) { puts("new of " OWN); return (char *)malloc(size + 16) + 16; }
		void operator delete(void *block) noexcept { puts("delete of " OWN); free((char *)block - 16); }
		#endif
		extern "C" void *make(void *) { void *volatile block = operator new(4001); return block; }
		__attribute__((constructor)) static void early() {
			pthread_t thread; void *block;
			pthread_create(&thread, 0, make, 0); pthread_join(thread, &block); operator delete(block); }
		extern "C" void toss(void *block) { operator delete(block); }
	EOF
	c++ -O2 -shared -fPIC -o plain.so plugin.cc
	c++ -O2 -shared -fPIC -DOWN='"a"' -o a.so plugin.cc
	c++ -O2 -shared -fPIC -DOWN='"b"' -o b.so plugin.cc -Wl,--hash-style=sysv
	program <<-'EOF'
		static void *use(const char *path) {
			void *plugin = dlopen(path, RTLD_NOW), *(*make)(void) = dlsym(plugin, "make");
			((void (*)(void *))dlsym(plugin, "toss"))(make());
			make();
			return plugin; }
		int main(void) { use("./plain.so"); dlclose(use("./a.so")); use("./b.so"); use("./a.so"); use("./plain.so"); }
	EOF
	./program >usual
	grep -q 'delete of b' usual
	record --malloc -- ./program
	diff -u usual out
	leaks 4001 4001 4001 4001 4001
}

@test "a program's own operator new is named, and what it takes from malloc is recorded once" {
	c++ -o app -include cstdlib -xc++ - <<-'EOF'
		void *operator new(size_t size) { return (char *)malloc(size + 16) + 16; }
		void operator delete(void *block) noexcept { free((char *)block - 16); }
		int main() { delete[] new char[4100]; operator delete(operator new[](4200), 4200); new char[4300]; }
	EOF
	record --malloc -- ./app
	grep -q 'app has its own operator new' summary
	leaks 4316
}

@test "an allocator in the executable is named, even when that is stripped or a script runs it" {
	program -s <<-'EOF'
		static char heap[1 << 20], *top = heap;
		void *malloc(size_t size) { return (top += size + 15 & -16) - (size + 15 & -16); }
		void *calloc(size_t count, size_t size) { return malloc(count * size); }
		void free(void *block) {}
		int main(void) { free(strdup("text")); }
	EOF
	record --malloc -- ./program
	[ "$(grep -c 'program has its own malloc' summary)" -eq 1 ]
	run ! grep -q libc: <(events)
	record --malloc -- sh -c './program; ./program; echo "$WEFT_RUNDIR"'
	[ ! -e "$(<out)" ]
	[ "$(grep -c "$(pwd -P)/program has its own malloc" summary)" -eq 1 ]

	program "$MIMALLOC" <<<'void *mi_malloc(size_t); int main(void) { return !mi_malloc(1); }'
	record --malloc -- ./program
	grep -q 'program allocates with mi_malloc' summary
}

@test "an allocator's other functions release and move the blocks of malloc" {
	program "$JEMALLOC" <<-'EOF'
		void *mallocx(size_t, int), *rallocx(void *, size_t, int);
		int main(void) {
			sdallocx(malloc(4001), 4001L, 0); dallocx(malloc(4002), 0); free(mallocx(4003, 6));
			mallocx(4004, 0); rallocx(malloc(10), 4005, 0); xallocx(malloc(4006), 4007L, 0L, 0); }
	EOF
	record --malloc -- ./program
	leaks 4004 4005 4007

	program "$TCMALLOC" <<<'int main(void) { tc_free(malloc(4001)); tc_free_sized(malloc(4002), 4002L); tc_realloc(malloc(4003), 4900L); }'
	record --malloc -- ./program
	leaks 4900

	program "$MIMALLOC" <<<'int main(void) { mi_free(malloc(4001)); mi_free_size(malloc(4002), 4002L); mi_reallocn(malloc(4003), 2L, 2450L); }'
	record --malloc -- ./program
	leaks 4900
}

@test "reallocarray and strdup are recorded once, with their caller, under each allocator" {
	for allocator in -lc "$MIMALLOC" -fsanitize=address; do
		program -Wl,--no-as-needed "$allocator" <<-'EOF'
			int main(void) {
				static char text[4500];
				void *block = reallocarray(strdup(memset(text, 'x', 4000)), 2, 2100);
				return !strndup(text, 3999) || reallocarray(block, -1, 1) && 0; }
		EOF
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 record --malloc -- ./program
		leaks 4000 4200
		[ "$(calls_of main | cut -d: -f1 | xargs)" = 'malloc realloc malloc realloc' ]
	done
}

@test "a program that looks for another allocator's functions can use those that it finds" {
	program <<-'EOF'
		__attribute__((weak)) void *mallocx(size_t, int), *rallocx(void *, size_t, int), sdallocx(void *, size_t, int), free_sized(void *, size_t);
		int main(void) {
			char *block = mallocx(4001, 0x40 | 8);
			block[0] = 7;
			block = rallocx(block, 4500, 0x40 | 8);
			printf("%d %d %d\n", block[0], block[4499], (int)((long)block % 256));
			sdallocx(block, 4500, 8); free_sized(malloc(4002), 4002); }
	EOF
	record --malloc -- ./program
	[ "$(<out)" = '7 0 0' ]
	leaks
}

@test "the helper for a 32-bit board has each operator under the compiler's name for it" {
	local kind

	"$TOP/tests/vm/cross" armhf lib
	{
		echo 'namespace std { enum class align_val_t : __SIZE_TYPE__ {}; struct nothrow_t {}; }'
		echo 'using S = __SIZE_TYPE__; using A = std::align_val_t; using N = const std::nothrow_t &;'
		for kind in '' '[]'; do
			printf "void *operator new$kind(%s) { return 0; }\n" S S,N S,A S,A,N
			printf "void operator delete$kind(void *%s) {}\n" '' ,N ,A ,A,N ,S ,S,A
		done
	} | clang++ -w -std=c++17 --target=arm-linux-gnueabihf -c -o all.o -xc++ -
	nm all.o | grep -o '_Z.*' | sort >wanted
	[ "$(wc -l <wanted)" -eq 20 ]
	nm -D "$WEFT_BUILD/armhf/lib/weft/lttng/lib/liblttng-ust-libc-wrapper.so" | grep -o '_Z.*' | sort | diff -u wanted -
}

@test "a plug-in's jemalloc gets its own blocks back, and none of a library that only looks for it" {
	cc -shared -fPIC -o pool.so -include{stdio,stdlib}.h -xc - <<-'EOF'
		static char heap[1 << 16], *top = heap;
		void *mallocx(size_t size, int flags) { return (top += size) - size; }
		void *rallocx(void *block, size_t size, int flags) { return (top += size) - size; }
		void sdallocx(void *block, size_t size, int flags) { printf("sdallocx %zu\n", size); }
		void free_sized(void *block, size_t size) { printf("free_sized %zu\n", size); }
	EOF
	cc -O2 -shared -fPIC -o user.so -include stdlib.h -xc - -xnone ./pool.so <<-'EOF'
		void *mallocx(size_t, int), *rallocx(void *, size_t, int), sdallocx(void *, size_t, int);
		void use(void) { sdallocx(mallocx(4001, 0), 4001, 0); sdallocx(rallocx(mallocx(16, 0), 4002, 0), 4002, 0); }
	EOF
	cc -O2 -shared -fPIC -o seeker.so -include stdlib.h -xc - <<-'EOF'
		__attribute__((weak)) void sdallocx(void *, size_t, int), free_sized(void *, size_t);
		void use(void) { if (free_sized) free_sized(malloc(4003), 4003); if (sdallocx) sdallocx(malloc(4004), 4004, 0); }
	EOF
	program <<-'EOF'
		static void use(const char *path) { ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "use"))(); }
		int main(void) { use("./user.so"); use("./seeker.so"); }
	EOF
	./program >usual
	[ "$(xargs <usual)" = 'sdallocx 4001 sdallocx 4002' ]
	record --malloc -- ./program
	diff -u usual out
	leaks
}
