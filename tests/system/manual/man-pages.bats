#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The man pages say what --help and the header do.

load ../lib/common

export MANPATH=$WEFT_BUILD/share/man:$WEFT_BUILD/lib/weft/lttng/share/man

# shown PAGE: its text, in long lines. A warning from the formatter fails it.
shown()
{
	local file

	file=$(man --where "$1")
	groff -man -ww -Tascii -P-cbou -rLL=1000n "$file" 2>warnings
	[ ! -s warnings ] || { cat warnings >&2 && false; }
}

# page_has_help PAGE COMMAND...: each line of the help is in the page.
page_has_help()
{
	local page line

	shown "$1" >text
	page=$(tr -s ' \n' ' ' <text)
	"${@:2}" --help | tr -s ' ' | sed -E 's/^(Usage:)? //; /^Commands:$/d' >lines
	(($(wc -l <lines) > 2))
	while read -r line; do
		[[ ${page//(1)/} == *"$line"* ]] || { echo "$1 lacks: $line" && false; }
	done <lines
}

@test "each command has a page with all of its help" {
	local name

	need man
	# Not from --help, as the pages are.
	grep -rhA1 '^const struct command .* = {' "$TOP/tools" | sed -n 's/^\t\.name = "\(.*\)",$/\1/p' >names
	(($(wc -l <names) > 30))
	while read -r name; do
		page_has_help "weft-$name" weft "$name"
	done <names
	page_has_help weft weft
	page_has_help weftd weftd
	page_has_help lttng-gen-tp "$WEFT_BUILD/lib/weft/lttng/bin/lttng-gen-tp"
}

@test "libweft(3) is found by each name in the header, and has each kind and variable" {
	local name headers=$TOP/lib/include/weft

	need man
	shown libweft >text
	sed -En 's/^#define ([A-Za-z_]+)\(.*/\1/p' "$headers/weft.h" >names
	grep -qx weft_trace names
	while read -r name; do
		[ "$(man --where "$name")" = "$WEFT_BUILD/share/man/man3/libweft.3" ]
		sed -n '/^SYNOPSIS/,/^DESCRIPTION/p' text | grep -F "$name("
		sed -n '/^DESCRIPTION/,/^ENVIRONMENT/p' text | grep -F "$name()"
	done <names
	sed -En 's/^#define WEFT_KIND_([a-z0-9]+).*/\1/p' "$headers/expand.h" >words
	grep -hoP '(getenv|setting_is)\("\KWEFT_\w+' "$TOP"/lib/{,shared/}*.c >>words
	(($(wc -l <words) > 20))
	while read -r name; do
		grep -qw "$name" text || { echo "it lacks $name" && false; }
	done <words
}

@test "the example in libweft(3) records what it says" {
	need man
	shown libweft | sed '1,/^EXAMPLES/d; /^SEE ALSO/,$d' >example.c
	gcc -Wall -Werror -I "$TOP/lib/include" example.c "$WEFT_BUILD/lib/libweft.a"
	record -- ./a.out
	events_are <<-'END'
	shop:serve_begin: { table = 7 }
	shop:order: { item = "tea", cups = ( "pot" : container = 4 ) }
	shop:serve_end: { }
	END
}
