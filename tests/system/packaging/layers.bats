#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# "make lint-layers" finds each kind of fault that is planted in a copy of the tree.

load ../lib/common

setup()
{
	need python3
	unset MAKEFLAGS MAKELEVEL B
	cd "$BATS_TEST_TMPDIR" || return
	cp -a "$TOP"/{.ci,Documentation,Makefile,daemon,debian,lib,module,tests,tools} .
	mkdir build
	cp -a "$WEFT_BUILD"/{obj,*.h} build
}

# The objects that were copied count as new, so that only the planted files are compiled.
lint_fails()
{
	find build -type f -exec touch -d 'now + 1 minute' {} +
	run -2 make -s -o build/settings lint-layers
}

# found TEXT
found()
{
	grep -F -- "$1" <<<"$output"
}

# plant_call FILE FUNCTION CALLEE: the file defines a function that calls another, with no include.
plant_call()
{
	echo "extern void $3(void); void $2(void); void $2(void) { $3(); }" >"$1"
}

@test "an include of a folder that is above, beside or private is a finding" {
	echo '#include "daemon/session/session.h"' >daemon/ctf/planted.h
	echo '#include <daemon/ctf/stream.h>' >daemon/arena/planted.h
	echo '#include "lib/ring.h"' >daemon/base/planted.h
	printf '#include "daemon/drain/%s.h"\n' salvage buffer >tools/commands/planted.h
	echo '#include "daemon/base/util.h"' >daemon/session/planted.h
	lint_fails
	found 'daemon/ctf/planted.h:1: includes daemon/session/session.h, but daemon/ctf may not use daemon/session'
	found 'daemon/arena/planted.h:1: includes daemon/ctf/stream.h, but daemon/arena may not use daemon/ctf'
	found 'daemon/base/planted.h:1: includes lib/ring.h, but daemon/base may not use lib'
	found 'tools/commands/planted.h:2: includes daemon/drain/buffer.h, but tools/commands may not use daemon/drain'
	[ "$(grep -c planted <<<"$output")" -eq 4 ]
}

@test "a call to a folder above is a finding, though nothing is included" {
	plant_call daemon/base/planted.c planted_low planted_high
	plant_call daemon/session/planted.c planted_high abort
	lint_fails
	found 'daemon/base/planted.c: uses planted_high of daemon/session/planted.c, but daemon/base may not use daemon/session'
	[ "$(grep -c planted <<<"$output")" -eq 1 ]
}

@test "a cycle within one folder is printed with its symbols" {
	local folder

	for folder in daemon/base tools/cli; do
		plant_call $folder/planted-a.c planted_a planted_b
		plant_call $folder/planted-b.c planted_b planted_c
		plant_call $folder/planted-c.c planted_c planted_a
	done
	lint_fails
	for folder in daemon/base tools/cli; do
		found "$folder/planted-a.c: is in a cycle:"
		found "$folder/planted-a.c uses planted_b of $folder/planted-b.c"
		found "$folder/planted-b.c uses planted_c of $folder/planted-c.c"
		found "$folder/planted-c.c uses planted_a of $folder/planted-a.c"
	done
}

@test "an include that is not written from the top is a finding" {
	printf '#include "%s"\n' util.h ../base/util.h base/util.h >daemon/base/planted.h
	lint_fails
	found 'planted.h:1: includes util.h; write it from the top, as "daemon/base/util.h"'
	found 'planted.h:2: includes ../base/util.h; write it from the top'
	found 'planted.h:3: includes base/util.h, which is not a path from the top'
}

@test "a crowded folder, a folder that the table lacks and a stale picture are findings" {
	mkdir tests/full tests/crowded tools/planted
	touch tests/full/{1..30}.c tests/crowded/{1..31}.c tools/planted/planted.h
	sed -i 's|^daemon/kernel:.*|& daemon/user|' .ci/layers
	lint_fails
	found 'tests/crowded: 31 C files are more than 30'
	[[ $output != *tests/full* ]]
	found 'tools/planted: this folder has no line in .ci/layers'
	found 'developing.md: lacks the picture'
}
