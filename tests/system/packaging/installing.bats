#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What "make install" leaves, and what the libraries export. "make check-packages" goes further.

load ../lib/common
load ../lib/markdown

TOUR=$TOP/tests/system/programs/tour.c

# install_and_move [SETTING]...: installs into "moved", from a copy of the tree that is then deleted.
install_and_move()
{
	mkdir -p checkout/build
	cp -a "$TOP"/{.ci,Documentation,Makefile,daemon,debian,lib,module,tests,tools} checkout
	cp -a "$WEFT_BUILD"/{bin,lib,share} checkout/build
	(umask 077 && make -s -C checkout -o all install DESTDIR="$PWD/staged" PREFIX=/opt/weft "$@")
	mv staged/opt/weft moved
	[ -z "$(find staged ! -type d)" ]
	rm -r checkout staged
	PATH=$PWD/moved/bin:${PATH//"$WEFT_BUILD/bin:"/}
}

# exported LIBRARY: its symbols, as NAME@@VERSION.
exported()
{
	nm --dynamic --defined-only "$WEFT_BUILD/lib/$1" | awk '$2 != "A" { print $3 }' | sort
}

# mapped MAP: the same, of a version script.
mapped()
{
	awk '/ \{$/ { version = $1 } /^\t[a-z_0-9]+;$/ { print substr($1, 1, length($1) - 1) "@@" version }' "$1" | sort
}

@test "an install needs nothing of the checkout, and anyone can read it" {
	local libdir=lib/some-triplet file

	install_and_move LIBDIR=/opt/weft/$libdir
	[ -z "$(find moved ! -type l ! -perm -o=r -o -type d ! -perm -o=x)" ]
	find moved -type l -exec realpath -e {} + >targets
	run -1 grep -v "^$PWD/moved/" targets
	for file in moved/bin/* moved/"$libdir"/*.so.1 moved/lib/weft/lttng/lib/*.so; do
		readelf --dynamic "$file"
	done >dynamic
	run -1 grep -E 'R(UN)?PATH.*(\[|:)/' dynamic

	# shellcheck disable=SC2046 # a list of words
	gcc -o tour "$TOUR" $(PKG_CONFIG_PATH=moved/$libdir/pkgconfig pkg-config --cflags --libs weft)
	LD_LIBRARY_PATH=$PWD/moved/$libdir record -- ./tour
	events_are <"$TOP/tests/system/programs/tour.txt"
	record --malloc -- sort /dev/null
	events | grep -q '^lttng_ust_libc:malloc'
	if [ -d moved/lib/weft/python ]; then
		record --python -- python3 -c 'len("")'
		events | grep -q '^python:function_entry'
	fi
	ls moved/share/{man/man1/weft-record.1,man/man3/weft_trace.3,man/man8/weftd.8,doc/weft/guide/recording.md} \
		moved/share/bash-completion/completions/weft{,d}

	need systemd-analyze
	grep -qx 'ExecStart=/opt/weft/bin/weft boot' moved/lib/systemd/system/weft-boot.service
	sed -i "s|/opt/weft|$PWD/moved|" moved/lib/systemd/system/*
	systemd-analyze verify --man=no moved/lib/systemd/system/* 2>&1 | diff /dev/null -
}

@test "CMake finds an install that was moved, and links either library" {
	need cmake
	install_and_move
	cat >CMakeLists.txt <<-END
		cmake_minimum_required(VERSION 3.10)
		project(tour C)
		add_executable(shop "$TOUR")
		$(example installing find_package)
		find_package(Weft \${Weft_VERSION} EXACT REQUIRED)
		add_executable(static "$TOUR")
		target_link_libraries(static Weft::weft_static)
	END
	cmake -B made -DCMAKE_PREFIX_PATH="$PWD/moved"
	cmake --build made
	[[ $(ldd made/shop) == *"$PWD/moved/lib/libweft.so.1"* && $(ldd made/static) != *libweft* ]]
	for program in made/shop made/static; do
		record -- "$program"
		events_are <"$TOP/tests/system/programs/tour.txt"
	done
}

@test "CMake takes this release for any earlier one, and comes through a link such as /lib" {
	local version

	need cmake
	install_and_move
	mkdir root
	ln -s ../moved/lib root/lib
	version=$(weft --version | cut -d ' ' -f 2)
	cat >CMakeLists.txt <<-END
		cmake_minimum_required(VERSION 3.19)
		project(versions NONE)
		foreach(wanted 0.0.1 999 0.0.1...$version 0.0.1...<$version 0.0.1...0.0.2)
			find_package(Weft \${wanted} QUIET PATHS "$PWD/root" NO_DEFAULT_PATH)
			string(APPEND found \${Weft_FOUND})
		endforeach()
		get_target_property(headers Weft::weft INTERFACE_INCLUDE_DIRECTORIES)
		message("\${found} \${headers}")
	END
	cmake -B made 2>said
	diff - said <<<"10100 $PWD/moved/include"
}

@test "each library has a versioned soname, and exports what its map lists and nothing else" {
	local name

	for name in libweft{,-lttng,-ctl}.so.1; do
		readelf --dynamic "$WEFT_BUILD/lib/$name" | grep -F "soname: [$name]"
	done
	mapped "$TOP/lib/libweft.map" >listed
	exported libweft.so.1 | diff listed -
	mapped "$TOP/lib/lttng/libweft-lttng.map" | diff - <(exported libweft-lttng.so.1)
	exported libweft-ctl.so.1 >control
	grep -q lttng_create_session control
	run -1 grep -v '^lttng_' control

	# What the headers declare, but the map lacked, would link only statically.
	sed -En 's/^WEFT_API .*\b(weft_[a-z_]+)[();].*/\1/p' "$TOP"/lib/include/weft/*.h | sort >declared
	cut -d @ -f 1 listed | sort | diff declared -
}

@test "the static library takes no name that is not Weft's" {
	nm --extern-only --defined-only --format=just-symbols "$WEFT_BUILD/lib/libweft.a" >names
	grep -qx weft_register names
	run -1 grep -v '^weft_' names
}

@test "the group that the packages add does not stop the daemon of a user namespace that lacks it" {
	need_user_namespaces
	mkdir run
	# shellcheck disable=SC2016 # for the inner shell
	WEFT_RUNDIR=run run -0 unshare --map-root-user --pid --fork \
		sh -c 'weftd --daemonize --group="$1" && stat -c %a run/*.socket' sh "$(getent group 65534 | cut -d : -f 1)"
	[ "$output" = 600 ]
}
