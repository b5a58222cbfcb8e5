#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# From a name to the places where a function's calls begin and end. Binutils is the judge.

load ../lib/common

LOCATE=$WEFT_BUILD/tests/system/programs/locate/locate
SOURCES=$TOP/tests/system/programs/locate
SHAPES=$BATS_FILE_TMPDIR/shapes
NAMES=$BATS_FILE_TMPDIR/names
AWKWARD=$BATS_FILE_TMPDIR/awkward.so
LIBRARIES=/lib/x86_64-linux-gnu

setup_file()
{
	[ "$(uname -m)" = x86_64 ] || { skip_file "this machine is no x86-64" && return; }
	echo 'static __attribute__((noinline, used)) int twin(int n) { return n / 7; }' >"$BATS_FILE_TMPDIR/other.c"
	gcc -O2 -g -o "$SHAPES" "$SOURCES/shapes.c" "$BATS_FILE_TMPDIR/other.c"
	g++ -O2 -o "$NAMES" "$SOURCES/names.cpp"
	gcc -shared -o "$AWKWARD" "$SOURCES/awkward.S"
}

# found KIND FILE WHAT [NAME] prints the addresses of that kind, sorted.
found()
{
	"$LOCATE" "${@:2}" | awk -v kind="$1" '$1 == kind { print $2 }' | sort
}

# address_of FILE SYMBOL...
address_of()
{
	local symbol

	for symbol in "${@:2}"; do
		nm "$1" | awk -v name="$symbol" '$3 == name { sub(/^0+/, "", $1); print $1 }'
	done | sort
}

# instructions FILE PATTERN SYMBOL... prints the addresses of the matching instructions of those functions.
instructions()
{
	local symbol

	for symbol in "${@:3}"; do
		"${OBJDUMP:-objdump}" --no-show-raw-insn --disassemble="$symbol" "$1" |
			awk -F ':\t' -v pattern="$2" '$2 ~ pattern { sub(/^ */, "", $1); print $1 }'
	done | sort
}

# same A B, where neither may be empty.
same()
{
	[[ $1 && $1 == "$2" ]] || { echo "got \"$1\", expected \"$2\"" && false; }
}

judge()
{
	"$LOCATE" "$2" all >listing
	"$TOP/tests/system/lib/check-exits.py" "$1" "$2" <listing
}

@test "every function has its returns, with each compiler, level and machine" {
	local build level

	need clang aarch64-linux-gnu-gcc arm-linux-gnueabihf-gcc
	for build in gcc 'gcc -no-pie -fno-pie -fcf-protection' 'gcc -fno-plt' clang aarch64-linux-gnu-gcc \
		'aarch64-linux-gnu-gcc -march=armv8.3-a -mbranch-protection=standard' \
		'clang --target=aarch64-linux-gnu' 'arm-linux-gnueabihf-gcc -marm' \
		'clang --target=arm-linux-gnueabihf -marm'; do
		[[ $build =~ [a-z0-9]+-linux-[a-z]+ ]] && OBJDUMP=${BASH_REMATCH[0]}-objdump || OBJDUMP=objdump
		for level in -O0 -O2 -Os; do
			echo "$build $level"
			$build $level -o shapes "$SOURCES/shapes.c"
			judge "$OBJDUMP" shapes
			# A switch is no tail call.
			"$LOCATE" shapes function cases with_literals with_cold spin empty >own
			run -1 grep ^unknown own
			[[ $level == -O0 || $(found unknown shapes function tail_pointer) ]]
			[[ $level == -O0 || $(found unknown shapes function tail_table) ]]
			[[ $level == -O0 || $("$LOCATE" shapes function tail_import) == *import*' puts@GLIBC'* ]]
		done
	done
}

@test "a stripped library has the same exits as its twin with symbols" {
	local build name

	need aarch64-linux-gnu-gcc arm-linux-gnueabihf-gcc
	for build in gcc 'gcc -fno-asynchronous-unwind-tables -fno-reorder-blocks-and-partition' \
		aarch64-linux-gnu-gcc 'arm-linux-gnueabihf-gcc -marm'; do
		$build -O2 -shared -fPIC -Wl,-Bsymbolic -o named "$SOURCES/shapes.c"
		$build -O2 -shared -fPIC -Wl,-Bsymbolic -s -o stripped "$SOURCES/shapes.c"
		for name in cases with_cold with_literals tail_twice; do
			same "$(found return stripped function $name)" "$(found return named function $name)"
		done
	done
}

@test "Debian's C++ library and Redis have all their exits" {
	need redis-server
	judge objdump $LIBRARIES/libstdc++.so.6
	run -1 grep ^refused listing
	judge objdump "$(command -v redis-server)"
	run -1 grep ^refused listing
}

@test "cold parts and tail calls give their returns, and a loop to the entry is told" {
	same "$(found return "$SHAPES" function cases)" "$(instructions "$SHAPES" ^ret cases seldom)"
	[ "$(instructions "$SHAPES" ^jmp.*seldom cases.cold)" ]
	same "$(found return "$SHAPES" function tail_twice)" "$(instructions "$SHAPES" ^ret tail_twice leaf)"
	same "$(found loop "$SHAPES" function spin)" "$(instructions "$SHAPES" ^j spin)"
}

@test "callers are found, also behind tail calls and the PLT" {
	after()
	{
		objdump -d --no-show-raw-insn "$SHAPES" |
			awk -v pattern="call.*<($1)>" 'was { sub(/:/, "", $1); print $1 } { was = $0 ~ pattern }' | sort
	}

	same "$(found caller "$SHAPES" callers leaf)" "$(after 'leaf|tail|tail_twice')"
	same "$(found caller "$SHAPES" importers puts)" "$(after 'puts@plt|tail_import')"
}

@test "data, new instructions and retpolines mislead nothing" {
	local name

	for name in data_within newer runs_on; do
		same "$(found return "$AWKWARD" function $name)" "$(address_of "$AWKWARD" at_$name)"
	done
	same "$(found unknown "$AWKWARD" function to_retpoline)" "$(address_of "$AWKWARD" at_to_retpoline)"
	for name in overlapping table_within; do
		run -1 "$LOCATE" "$AWKWARD" function $name
		[[ $output == "refused: cannot decode all of \"$name\""* ]]
	done
}

@test "an entry passes what the kernel cannot probe" {
	local name

	for name in vector_first lock_first; do
		same "$(found entry "$AWKWARD" function $name)" "$(address_of "$AWKWARD" at_$name)"
	done
	[[ $("$LOCATE" "$AWKWARD" function vector_first) != *altered* ]]
	[[ $("$LOCATE" "$AWKWARD" function lock_first) == *altered* ]]
	run -1 "$LOCATE" "$AWKWARD" function trap_first
	[[ $output == *"an instruction that the kernel cannot probe"* ]]
}

@test "C++ names are taken as people write them" {
	local name symbol

	while IFS='|' read -r name symbol; do
		echo "$name"
		same "$(found entry "$NAMES" function "$name")" "$(address_of "$NAMES" "$symbol")"
	done <<-'END'
		shop::Order::label|_ZN4shop5Order5labelB5cxx11Ev
		Order::label[abi:cxx11]|_ZN4shop5Order5labelB5cxx11Ev
		label[]|_ZN4shop5Order5labelB5cxx11Ev
		Order::Order|_ZN4shop5OrderC1Ev
		Order::~Order|_ZN4shop5OrderD1Ev
		price[int]|_ZN4shop5Order5priceEi
		price[const char *]|_ZN4shop5Order5priceEPKc
		price[char const*] const|_ZNK4shop5Order5priceEPKc
		rename[const std::string &]|_ZN4shop5Order6renameERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE
		Order::operator()|_ZN4shop5OrderclEi
		Order::operator[]|_ZN4shop5OrderixEi
		Order::operator[][int]|_ZN4shop5OrderixEi
		Order::operator<|_ZNK4shop5OrderltERKS0_
		Order::operator <<|_ZN4shop5OrderlsEi
		Order::operator bool|_ZNK4shop5OrdercvbEv
		Order::operator new[]|_ZN4shop5OrdernaEm
		Shelf::take|_ZN4shop5ShelfIiE4takeEi
		shop::Shelf<int>::take|_ZN4shop5ShelfIiE4takeEi
		twice<long>|_ZN4shop5twiceIlEET_S1_
		total|_Z5totali
		::total|_Z5totali
		shop::total|_ZN4shop5totalEi
		hidden|_ZN12_GLOBAL__N_16hiddenEi
		_ZN4shop5Order5priceEi|_ZN4shop5Order5priceEi
	END
}

@test "an ambiguous name lists spellings that each mean one function" {
	local file name count spelling

	while read -r file name count; do
		run -1 "$LOCATE" "$file" function "$name"
		[[ ${lines[0]} == "ambiguous: \"$name\" means $count functions"* ]]
		for spelling in "${lines[@]:1}"; do
			found entry "$file" function "${spelling#  }"
		done >entries
		[ "$(sort -u entries | wc -l)" = "$count" ]
	done <<-END
		$NAMES price 3
		$NAMES twice 2
		$SHAPES twin 2
	END
	[[ $output == *twin@other.c* ]]
}

@test "Rust's names are taken without their hashes" {
	cat >rust.c <<-'END'
		int a(int) __asm__("_ZN3app6server6handle17h0123456789abcdefE");
		int b(int) __asm__("_ZN47_$LT$app..Job$u20$as$u20$core..fmt..Display$GT$3fmt17h0123456789abcdefE");
		int c(int) __asm__("_RINvMNtCs4fqI2P2rA04_3app5queueINtB3_5QueueyE4pushRShEB5_");
		int c(int n) { return n + 3; }
		int a(int n) { return n + 1; }
		int b(int n) { return n + 2; }
	END
	clang -shared -o rust.so rust.c
	[[ $("$LOCATE" rust.so function server::handle) == "function app::server::handle"$'\n'* ]]
	[[ $("$LOCATE" rust.so function Queue::push) == "function app::queue::Queue::push"$'\n'* ]]
	[[ $("$LOCATE" rust.so function Job::fmt) == "function app::Job::fmt"$'\n'* ]]
}

@test "a copy with other parameters is marked" {
	run -0 "$LOCATE" "$SHAPES" function copied
	[[ ${lines[1]} == entry*copied.*altered ]]
	# Clang keeps the name, and only DWARF tells that a static function is as it was.
	clang -O2 -g -o shapes "$SOURCES/shapes.c"
	[[ $("$LOCATE" shapes function copied) == *altered* ]]
	[[ $("$LOCATE" shapes function twin) == *entry* && $("$LOCATE" shapes function twin) != *altered* ]]
	strip -g shapes
	[[ $("$LOCATE" shapes function copied) == *altered* ]]
	[[ $("$LOCATE" shapes function leaf) != *altered* ]]
}

@test "an indirect function has the implementation that programs call, and an old version its own" {
	local name

	cat >chosen.c <<-'END'
		#define _GNU_SOURCE
		#include <dlfcn.h>
		#include <stdio.h>
		int main(int argc, char **argv)
		{
			char *code = argc > 2 ? dlvsym(RTLD_DEFAULT, argv[1], argv[2]) : dlsym(RTLD_DEFAULT, argv[1]);
			Dl_info info;

			return !dladdr(code, &info) || printf("%tx\n", code - (char *)info.dli_fbase) < 0;
		}
	END
	gcc -o chosen chosen.c
	objcopy -R .note.gnu.build-id -R .gnu_debuglink $LIBRARIES/libc.so.6 libc.so
	for name in memcpy strlen strchr strcmp memset wcslen strcasecmp; do
		"$LOCATE" libc.so function $name | grep "^entry .* $(./chosen $name)$"
	done
	same "$(found entry libc.so function memcpy@GLIBC_2.2.5)" "$(./chosen memcpy GLIBC_2.2.5)"
	same "$(found entry libc.so import realpath@GLIBC_2.2.5)" "$(./chosen realpath GLIBC_2.2.5)"
	run -1 "$LOCATE" libc.so function gettimeofday
	[[ $output == refused:*vDSO* ]]
	run -1 "$LOCATE" "$AWKWARD" function opaque
	[[ $output == "refused: "*"is an indirect function"* ]]
}

@test "symbols come from a debug file of the same build, wherever it is kept" {
	local expected id

	expected=$(address_of "$SHAPES" leaf)
	id=$(readelf -n "$SHAPES" | sed -n 's/.*Build ID: //p')
	mkdir -p root/bin "root/usr/lib/debug/.build-id/${id:0:2}"
	objcopy --only-keep-debug "$SHAPES" shapes.debug
	objcopy --strip-all "$SHAPES" root/bin/shapes
	run -1 "$LOCATE" --root root /bin/shapes function leaf
	[[ $output == "stripped: "*"Install its debug symbols"* ]]
	cp "$NAMES" "root/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
	run -1 "$LOCATE" --root root /bin/shapes function main
	cp shapes.debug "root/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
	same "$(found entry --root root /bin/shapes function leaf)" "$expected"

	objcopy -R .note.gnu.build-id --add-gnu-debuglink=shapes.debug root/bin/shapes linked
	same "$(found entry linked function leaf)" "$expected"
	xz -k shapes.debug
	objcopy --add-section .gnu_debugdata=shapes.debug.xz root/bin/shapes embedded
	same "$(found entry embedded function leaf)" "$expected"
	echo >>shapes.debug
	run -1 "$LOCATE" linked function leaf
}

@test "a missing, misspelled or inlined function has its cause" {
	run -1 "$LOCATE" "$SHAPES" function nothing_like_it
	[[ $output == "missing: "* ]]
	run -1 "$LOCATE" "$SHAPES" function with_clod
	[[ $output == "misspelled: "*'Did you mean "with_cold"?' ]]
	run -1 "$LOCATE" "$NAMES" function Basket::label
	[[ $output == *'Did you mean "shop::Order::label"?' ]]
	run -1 "$LOCATE" "$NAMES" function 'price[float]'
	[[ $output == *'shop::Order::price[int]'* ]]
	run -1 "$LOCATE" "$SHAPES" function only_inlined
	[[ $output == "inlined: "*'inlined into "main"'* ]]
	[[ $("$LOCATE" "$SHAPES" inlined also_inlined) == *'inlined into "main"'* ]]
	[ "$("$LOCATE" "$SHAPES" inlined leaf)" = nowhere ]
}

@test "Thumb, Go and other machines are refused by name" {
	need clang arm-linux-gnueabihf-gcc ld.lld
	arm-linux-gnueabihf-gcc -mthumb -O2 -o thumb "$SOURCES/shapes.c"
	run -1 "$LOCATE" thumb function leaf
	[[ $output == 'refused: "leaf" in thumb is Thumb code'*-marm* ]]
	objcopy --redefine-sym leaf=main.serve --add-section .go.buildinfo="$SOURCES/shapes.c" "$SHAPES" go
	run -1 "$LOCATE" go function main.serve
	[[ $output == 'refused: "main.serve" in go is Go code'* ]]
	clang --target=powerpc64le-linux-gnu -fuse-ld=lld -nostdlib -shared -o other "$BATS_FILE_TMPDIR/other.c"
	run -1 "$LOCATE" other function twin
	[[ $output == refused:*"does not decode"* ]]
}

@test "an exception and a longjmp land at the last jump of the code that makes them" {
	local symbol strip=strip

	need musl-gcc aarch64-linux-gnu-gcc
	g++ -O2 -static -o static "$SOURCES/names.cpp"
	same "$(found exception static landings)" \
		"$(instructions static '^jmp +[*]%rcx' _Unwind_{RaiseException,Resume,Resume_or_Rethrow,ForcedUnwind})"
	gcc -O2 -static -o glibc "$SOURCES/shapes.c"
	same "$(found longjmp glibc landings)" "$(instructions glibc '^jmp +[*]' __longjmp __longjmp_cancel)"
	musl-gcc -O2 -static -o musl "$SOURCES/shapes.c"
	same "$(found longjmp musl landings)" "$(instructions musl '^jmp +[*]' _longjmp)"
	aarch64-linux-gnu-gcc -O2 -static -o arm64 "$SOURCES/shapes.c"
	same "$(found longjmp arm64 landings)" "$(OBJDUMP=aarch64-linux-gnu-objdump instructions arm64 ^br __longjmp)"
	for symbol in static glibc musl arm64; do
		[[ $symbol == arm64 ]] && strip=aarch64-linux-gnu-strip
		$strip -o stripped $symbol
		same "$("$LOCATE" stripped landings | sort)" "$("$LOCATE" $symbol landings | sort)"
	done
	[ "$(found exception $LIBRARIES/libgcc_s.so.1 landings | wc -l)" = 4 ]
	objcopy -R .note.gnu.build-id -R .gnu_debuglink $LIBRARIES/libc.so.6 libc.so
	[ "$(found longjmp libc.so landings | wc -l)" -ge 2 ]
	[ "$(found context libc.so landings | wc -l)" -ge 2 ]
	[ -z "$("$LOCATE" "$SHAPES" landings)" ]
}

@test "a damaged file neither crashes nor hangs the search" {
	python3 - "$LOCATE" "$SHAPES" "$NAMES" <<-'END'
		import os, random, subprocess, sys
		for seed in range(int(os.environ.get("WEFT_ROUNDS", 100))):
		    random.seed(seed)
		    image = bytearray(open(random.choice(sys.argv[2:]), "rb").read())
		    for _ in range(random.choice([5, 50, 500])):
		        at = random.choice([random.randrange(len(image)), random.randrange(24, 2000), -random.randrange(1, 2500)])
		        image[at] = random.choice([0, 0xff, random.randrange(256)])
		    open("damaged", "wb").write(image)
		    for what in ["all"], ["landings"], ["callers", "leaf", "price", "only_inlined"]:
		        status = subprocess.run([sys.argv[1], "damaged", *what], stdout=subprocess.DEVNULL).returncode
		        assert status in (0, 1), f"seed {seed}, {what}: status {status}"
	END
}
