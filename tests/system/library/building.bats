#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Each way to compile and link a program gives the same events.

load ../lib/common

TOUR=$TOP/tests/system/programs/tour.c
STRICT=(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wcast-qual -Wcast-align
	-Wundef -Wformat=2 -Wmissing-declarations -Wredundant-decls -Wvla -Werror)
STRICT_C=(-std=c11 -Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings)
STRICT_CXX=(-x c++ -std=c++17 -Wold-style-cast -Wzero-as-null-pointer-constant -Wextra-semi)
HEADERS=(-I "$TOP/lib/include")
SHARED=(-L "$WEFT_BUILD/lib" -lweft "-Wl,-rpath,$WEFT_BUILD/lib")

# records_the_tour PROGRAM
records_the_tour()
{
	record -- "$1"
	events_are <"$TOP/tests/system/programs/tour.txt"
	took_rseq
}

# strictly COMPILER OPTION...
strictly()
{
	local level

	need "$1"
	for level in -O0 -O2; do
		"$@" "${STRICT[@]}" "${HEADERS[@]}" $level -o tour "$TOUR" "${SHARED[@]}"
		records_the_tour ./tour
	done
	"$@" "${STRICT[@]}" "${HEADERS[@]}" -DWEFT_NO_PROBES -o bare "$TOUR"
	[ "$(./bare)" = "enabled 0, evaluated 0 0 0" ]
}

# library NAME FIELDS ARGUMENTS: builds libNAME.so, whose function NAME() fires twin:event.
library()
{
	gcc "${HEADERS[@]}" -shared -fPIC -o "lib$1.so" -x c - "${SHARED[@]}" <<-END
	#include <weft/weft.h>
	WEFT_EVENT(twin, event, $2);
	void $1(void) { weft_trace(twin, event, $3); }
	END
}

# many NR_THOUSANDS: builds "many", with that many thousand events, and fires each once.
# Compiling is slow, so the copies of one object differ only by a name that is edited in place.
many()
{
	local i objects=()

	[ -e thousand.o ] || {
		echo '#include <weft/weft.h>'
		printf 'WEFT_EVENT(many00, e%d, (u32, n));\n' {1..1000}
		echo '__attribute__((destructor)) static void fire(void) {'
		for i in {1..1000}; do
			echo "weft_trace(many00, e$i, $i);"
		done
		echo '}'
	} | gcc "${HEADERS[@]}" -c -o thousand.o -x c -
	for ((i = 10; i < 10 + $1; i++)); do
		sed "s/many00:/many$i:/g" thousand.o >$i.o
		objects+=("$i.o")
	done
	gcc -o many "${objects[@]}" -x c - "${SHARED[@]}" <<<'int main(void) { return 0; }'
}

instructions_to_register()
{
	record -- valgrind -q --tool=callgrind --toggle-collect=weft_register \
		--callgrind-out-file=profile ./many >&2
	sed -n 's/^summary: //p' profile
}

@test "gcc compiles the header as C11 with no warning" {
	strictly gcc "${STRICT_C[@]}"
}

@test "clang compiles the header as C11 with no warning" {
	strictly clang "${STRICT_C[@]}"
}

@test "g++ compiles the header as C++17 with no warning, and an exception ends a span" {
	strictly g++ "${STRICT_CXX[@]}"
}

@test "clang++ compiles the header as C++17 with no warning, and an exception ends a span" {
	strictly clang++ "${STRICT_CXX[@]}"
}

@test "a probe with a wrong argument does not compile, with or without probes" {
	local switch

	# shellcheck disable=SC2317
	compile()
	{
		gcc "${HEADERS[@]}" -Wall -Werror "$switch" -fsyntax-only -x c - <<-END
		#include <weft/weft.h>
		WEFT_EVENT(shop, order, (u64, id), (string, item));
		void f(void) { $1; }
		END
	}
	for switch in -UWEFT_NO_PROBES -DWEFT_NO_PROBES; do
		run -0 compile 'weft_trace(shop, order, 1, "tea"); weft_printf("%d", 1)'
		run -1 compile 'weft_trace(shop, order, 1)'
		run -1 compile 'weft_trace(shop, order, 1, 2.5)'
		run -1 compile 'weft_trace(shop, refund, 1, "tea")'
		run -1 compile 'weft_printf("%s", 1)'
	done
}

@test "WEFT_NO_PROBES leaves the code of a program that never had probes" {
	cat >with.c <<-'END'
	#include <weft/weft.h>
	WEFT_EVENT(shop, order, (u64, id), (string, item));
	WEFT_SPAN(job, step, (u32, n));
	int next(void);
	int work(int n)
	{
		weft_scope(job, step, next());
		weft_trace(shop, order, next(), "tea");
		weft_printf("%d", next());
		return n + next();
	}
	END
	grep -iv weft with.c >without.c
	gcc "${HEADERS[@]}" -O2 -DWEFT_NO_PROBES -c with.c without.c
	diff <(objdump -sr without.o | sed 1,2d) <(objdump -sr with.o | sed 1,2d)
}

@test "probes in an archive survive -static -flto -Wl,--gc-sections" {
	local options=(-O2 -flto -ffunction-sections -fdata-sections)

	gcc "${HEADERS[@]}" "${options[@]}" -Dmain=tour -c "$TOUR"
	gcc-ar rcs libtour.a tour.o
	echo 'int tour(void); int main(void) { return tour(); }' >main.c
	gcc "${options[@]}" -static -Wl,--gc-sections,--fatal-warnings -o static main.c libtour.a \
		"$WEFT_BUILD/lib/libweft.a"
	run -0 readelf --program-headers static
	[[ $output != *INTERP* ]]
	records_the_tour ./static
}

@test "an install works from any prefix, with pkg-config" {
	local prefix=$PWD/staged/opt/weft flags

	make -s -C "$TOP" B="$WEFT_BUILD" -o all install DESTDIR="$PWD/staged" PREFIX=/opt/weft
	PATH=$prefix/bin:${PATH//"$WEFT_BUILD/bin:"/}
	export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
	read -ra flags < <(pkg-config --cflags --libs weft)
	gcc -o shared "$TOUR" "${flags[@]}"
	[[ $(ldd shared) == *"$prefix/lib/libweft.so.1"* ]]
	records_the_tour ./shared

	read -ra flags < <(pkg-config --static --cflags --libs weft)
	gcc -static -o static "$TOUR" "${flags[@]}"
	records_the_tour ./static
}

@test "the shared library needs libc alone, binds at once and is never unloaded" {
	readelf --dynamic "$WEFT_BUILD/lib/libweft.so" >dynamic
	run -1 grep -P 'NEEDED(?!.*\[(libc\.so|ld-linux))' dynamic
	grep -q 'Flags: NOW NODELETE' dynamic
}

@test "libraries that define one name, alike or not, each decode with their own layout" {
	library first '(u32, n), (string, text)' '1, "one"'
	library alike '(u32, n), (string, text)' '2, "two"'
	library other '(string, n), (i64, text), (u8, more)' '"three", -3, 4'
	gcc -o twins -x c - -L . -lfirst -lalike -lother -Wl,-rpath,"$PWD" <<-'END'
	void first(void), alike(void), other(void);
	int main(void) { first(); other(); alike(); first(); return 0; }
	END
	record -- ./twins
	events_are <<-'END'
	twin:event: { n = 1, text = "one" }
	twin:event: { n = "three", text = -3, more = 4 }
	twin:event: { n = 2, text = "two" }
	twin:event: { n = 1, text = "one" }
	END
}

@test "start-up is linear in the number of events, and all 16,000 are recorded" {
	local few all

	need valgrind
	many 2
	few=$(instructions_to_register)
	many 16
	all=$(instructions_to_register)
	echo "instructions: $few for 2,000 events, $all for 16,000"
	((few > 2000 && all < 8 * few * 11 / 10))
	# A few milliseconds' worth.
	((all < 16000 * 2000))

	record -- ./many
	events >all
	[ "$(grep -E '^many[0-9]+:e([0-9]+): \{ n = \1 \}$' all | sort -u | wc -l)" -eq 16000 ]
	[ "$(wc -l <all)" -eq 16000 ]
}
