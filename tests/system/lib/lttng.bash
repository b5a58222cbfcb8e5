# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Builds programs against the prefix that stands in for LTTng's.

LTTNG_PREFIX=$WEFT_BUILD/lib/weft/lttng
export SOURCES=$TOP/tests/system/programs/lttng
export PKG_CONFIG_PATH=$LTTNG_PREFIX/lib/pkgconfig PATH=$LTTNG_PREFIX/bin:$PATH
unset CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH

# compile COMPILER ARGUMENT...: with the headers, and no library. A warning fails it.
compile()
{
	"$@" -Wall -Wextra -Werror -I. -I"$TOP" -I"$LTTNG_PREFIX/include"
}

# build COMPILER ARGUMENT...: with the library too.
build()
{
	# shellcheck disable=SC2046 # a list of words
	compile "$@" $(pkg-config --libs lttng-ust)
}

# provider NAME <BODY: writes NAME.h, and NAME.c with its probes and sites.
provider()
{
	cat >"$1.h" <<-EOF
		#undef TRACEPOINT_PROVIDER
		#define TRACEPOINT_PROVIDER $1
		#undef TRACEPOINT_INCLUDE
		#define TRACEPOINT_INCLUDE "./$1.h"
		#if !defined(GUARD_$1) || defined(TRACEPOINT_HEADER_MULTI_READ)
		#define GUARD_$1
		#include <lttng/tracepoint.h>
		$(cat)
		#endif
		#include <lttng/tracepoint-event.h>
	EOF
	printf '#define TRACEPOINT_%s\n' CREATE_PROBES DEFINE >"$1.c"
	echo "#include \"$1.h\"" >>"$1.c"
}

# program HEADER STATEMENTS: writes main.c.
program()
{
	printf '#include "%s"\nint main(void)\n{\n%s\nreturn 0;\n}\n' "$1" "$2" >main.c
}

# traces PROGRAM... <EXPECTED: it records exactly these events, apart from the state dump.
traces()
{
	record "$@" </dev/null
	own_events | diff -u /dev/fd/4 -
} 4<&0

own_events()
{
	events 2>&1 | sed -E '/^lttng_ust_(statedump|lib):/d'
}

# plugins FOLDER: for each of the providers red and blue, NAME-provider.so, NAME-caller.so with
# dynamic linkage, and NAME-both.so with static linkage; and the host that loads them.
plugins()
{
	local name flags

	for name in red blue; do
		flags=(-O2 -shared -fPIC "-DCOLOUR=$name")
		build cc "${flags[@]}" -o "$1/$name-provider.so" -DTRACEPOINT_CREATE_PROBES \
			-xc "$SOURCES/colour.h"
		compile cc "${flags[@]}" -o "$1/$name-caller.so" -DTRACEPOINT_PROBE_DYNAMIC_LINKAGE \
			"$SOURCES/colour.c" -ldl
		build cc "${flags[@]}" -o "$1/$name-both.so" -DTRACEPOINT_CREATE_PROBES "$SOURCES/colour.c"
	done
	compile cc -O2 -D_GNU_SOURCE -o "$1/host" "$SOURCES/host.c" -pthread -ldl
}

# steps NAME:NUMBER...: prints the events of colour.h.
steps()
{
	local step

	for step; do
		echo "${step%:*}:step: { n = ${step#*:} }"
	done
}

# orders ITEM...: prints each permutation, as one word.
orders()
{
	local i

	(($#)) || echo
	for ((i = 1; i <= $#; i++)); do
		orders "${@:1:i-1}" "${@:i+1}" | sed "s/^/${!i}/"
	done
}
