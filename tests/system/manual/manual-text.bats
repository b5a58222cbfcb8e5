#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What the manual names is there: pages, headings, files, targets, commands and flags.

load ../lib/instance
load ../lib/markdown

# none_are_printed COMMAND...
none_are_printed()
{
	"$@" | diff -u /dev/null -
}

@test "each link leads to a file, and to a heading in it" {
	none_are_printed broken_links "${PAGES[@]}"
	printf '%s\n' '# A (b), c' '' '[1](#a-b-c) [2](#d) [3](page.md#a-b-c) [4](none.md)' >page.md
	[ "$(broken_links "$PWD/page.md" | xargs)" = "page.md: #d page.md: none.md" ]
}

@test "the README leads to the index, which lists each page" {
	local page

	grep -qF '](Documentation/index.md)' "$TOP/README.md"
	for page in "${PAGES[@]:1}"; do
		page=${page#"$TOP"/Documentation/}
		echo "$page"
		[ "$page" = index.md ] || grep -q "^| \[.*\]($page) |" "$TOP/Documentation/index.md"
	done
}

@test "each file and make target that is named exists" {
	local page name

	for page in "${PAGES[@]}"; do
		code_spans "$page"
	done | cat - <(shell_lines) >named
	grep -oP '^(daemon|module|tools|tests|\.ci|lib(?!/lib))/[\w./-]*(?= |$)' named | sort -u >files
	grep -P '^make (?!-C)' named | tr ' ' '\n' | grep -xE '[a-z][a-z0-9-]*' | grep -vx make | sort -u >goals
	[ "$(wc -l <files)" -gt 20 ]
	[ "$(wc -l <goals)" -gt 20 ]
	while read -r name; do
		ls -d "$TOP/$name"
	done <files
	make -C "$TOP" -npr help | sed -nE 's/^([a-z0-9-]+):.*/\1/p' >targets
	diff -u /dev/null <(grep -vxFf targets goals)
}

@test "the parser takes each command of the examples" {
	local line

	shell_lines | sed -nE 's/ -- .*| >[a-z].*//; s/[$]([(]pidof [^)]*[)]|!)/1/; s/^(weft|lttng) //p' >commands
	[ "$(wc -l <commands)" -gt 50 ]
	while read -r line; do
		echo "$line"
		# Flags are checked in turn, and this one ends the command before it has done anything.
		xargs weft <<<"$line --help" | grep -q '^Usage: '
	done <commands
}

@test "each flag in the text is its command's, or else some command's" {
	local page span command flag help

	weft --help | sed -nE 's/^  ([a-z][a-z-]+) .*/\1/p' >commands
	while read -r command; do
		weft help "$command" >"$command.help"
	done <commands
	{ cat ./*.help && weft --help && weftd --help; } >any
	for page in "${PAGES[@]}"; do
		# These are about the flags of others.
		[[ $page == */@(moving-from-lttng|lttng-instrumentation|developing|installing).md ]] ||
			code_spans "$page"
	done | sort -u >spans
	while read -r span; do
		command=${span#weft } command=${command%% *}
		if [ -e "$command.help" ]; then
			help=$(<"$command.help")
		elif [[ $span == --* ]]; then
			help=$(<any)
		else
			continue
		fi
		for flag in ${span//[][=,*]/ }; do
			[[ $flag == -?(-)[a-z]* && $flag != --help ]] || continue
			[[ $help == *" $flag"[\ ,=]* ]] || echo "$flag, in $span"
			echo "$flag" >>checked
		done
	done < <(grep -e - spans) >unknown
	diff -u /dev/null unknown
	[ "$(wc -l <checked)" -gt 150 ]
}

@test "each command and flag of LTTng's that Weft lacks is on the page about moving" {
	local command flag help

	need /usr/bin/lttng
	code_spans "$TOP/Documentation/lttng/moving-from-lttng.md" | tr ' =' '\n' >named
	for command in "" $(/usr/bin/lttng --list-commands); do
		[[ $command != @(help|version) ]] || continue
		help=$(weft help ${command:+"$command"} 2>&1) || { echo "$command" && continue; }
		for flag in $(/usr/bin/lttng --no-sessiond ${command:+"$command"} --list-options | grep -e ^--); do
			# The start of a flag stands for all of it.
			[[ $flag == --help || $help == *" $flag"* ]] || echo "$flag"
		done
	done | sort -u >lacking
	grep -qxe --jul lacking
	diff -u /dev/null <(grep -vxFf named lacking)
}

# Prints the first line of each example that no test names.
examples_left_out()
{
	local block page text

	sed -nE "s/.*\b(example|follow|fragment|elsewhere) ([A-Za-z-]+) '([^']*)'.*/\2\t\3/p" \
		"$BATS_TEST_DIRNAME"/manual*.bats >claims
	while IFS= read -rd '' block; do
		while IFS=$'\t' read -r page text; do
			[[ $block != "$page"$'\t'*"$text"* ]] || continue 2
		done <claims
		echo "${block%%$'\n'*}"
	done < <(blocks "${PAGES[@]}")
}

# elsewhere PAGE TEXT FILE: that example needs a build, a board or a trace of its own, and FILE does the same.
elsewhere()
{
	example "$1" "$2" >/dev/null
	[ -e "$TOP/$3" ]
}

@test "each example is run by a test" {
	elsewhere README 'make deps' .ci/run
	elsewhere installing 'make deps deb' tests/packages/packages.bats
	elsewhere installing 'make install' tests/packages/packages.bats
	elsewhere installing 'find_package' tests/system/packaging/installing.bats
	elsewhere boards 'make board' tests/vm/board.bats
	elsewhere boards 'insmod' tests/vm/board.sh
	elsewhere boards 'make BOARD=1' tests/vm/cross
	elsewhere black-box 'weft create box' tests/vm/persistent.bats
	elsewhere black-box 'weft recover -o crash' tests/vm/persistent.bats
	elsewhere always-on 'systemctl enable' tests/vm/long/systemd.bats
	elsewhere always-on '::wait:' tests/vm/early.bats
	elsewhere always-on 'weft save mine' tests/vm/early.bats
	elsewhere black-box 'weft,persistent' tests/vm/run
	elsewhere sdt 'weft why' tests/system/observe/postgres.bats
	elsewhere realtime 'weft-bench' tests/vm/board.sh
	elsewhere kernel-module 'make module' tests/vm/run
	elsewhere signing 'openssl req' tests/vm/lockdown.bats
	elsewhere signing 'sign-file' tests/vm/lockdown.bats
	elsewhere developing 'tests/vm/run' tests/vm/device.bats
	elsewhere fault-testing 'fuzz-programs' tests/fuzz/sanitized.bats
	elsewhere locating 'check-exits' tests/system/observe/locate.bats
	elsewhere several-boards '--packets' tests/vm/two-boards.sh
	elsewhere several-boards '--span' tests/system/reading/clocks.bats
	elsewhere deadlines './looper' tests/vm/deadlines.bats
	elsewhere deadlines '--span' tests/system/reading/report-deadlines.bats
	elsewhere reading '--folded' tests/system/observe/code.bats
	none_are_printed examples_left_out
}
