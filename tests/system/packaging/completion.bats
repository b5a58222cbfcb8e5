#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Completion in bash.

load ../lib/instance

# offered LINE...: for each, prints on one line what a tab at its end offers.
offered()
{
	local framework=/usr/share/bash-completion/bash_completion

	# shellcheck disable=SC2016 # for the inner shell
	bash -c '. "$1" && . "$2" && shift 2 && for COMP_LINE; do
		read -ra COMP_WORDS <<<"$(sed "s/[=:]/ & /g" <<<"$COMP_LINE")"
		[[ $COMP_LINE != *" " ]] || COMP_WORDS+=("")
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_POINT=${#COMP_LINE} COMPREPLY=()
		_weft 2>/dev/null
		printf "%s\n" "${COMPREPLY[@]}" | sort -u | paste -sd " "
	done' bash "$framework" "$TOP/tools/completion.bash" "$@"
}

# offers <TABLE: each row is a line, a bar, and what is offered.
offers()
{
	local lines

	cat >table
	mapfile -t lines < <(cut -d '|' -f 1 table)
	offered "${lines[@]}" | paste -d '|' <(printf '%s\n' "${lines[@]}") - | diff table -
}

setup_file()
{
	need /usr/share/bash-completion/bash_completion
}

@test "each command is offered, and each flag of each" {
	local name commands

	read -ra commands < <(offered 'weft ')
	[ "${#commands[@]}" -eq "$(grep -c '^	&.*_command,$' "$TOP/tools/main.c")" ]
	for name in "${commands[@]/#/weft }" weft weftd; do
		printf '%s --|' "$name"
		{ $name --help | cut -c 7- | grep -oE '^--[a-z0-9-]+' || true; echo --help; } | sort -u | paste -sd ' '
	done >expected
	grep -q '^weft record --|.* --kernel ' expected
	offers <expected
}

@test "values and operands are offered by their kind" {
	mkdir -p here/folder
	touch here/file
	offers <<-'END'
		weft enable-e|enable-event
		weft -q --group root rep|report
		weft help rec|record recover
		weft record -o here/|here/folder
		weft record --output=here/|here/folder
		weft report --html here/|here/file here/folder
		weft view --event shop:* here/|here/folder
		weft list here/|here/file here/folder
		weft enable-event -uc |
		weft regenerate |metadata statedump
		weft snapshot |add-output del-output list-output record
		weft snapshot record here/|here/folder
		weft nothing --|
		weftd --pidfile here/fi|here/file
	END
	offers <<<"weft --group=roo|$(compgen -g roo | sort -u | xargs)"
}

@test "what follows the flags of record is another command's line" {
	mkdir here bin
	touch here/file
	# No command of the machine's starts like this one.
	install /dev/null bin/planted-by-this-test
	PATH=$PWD/bin:$PATH
	offers <<-'END'
		weft record -e shop:* -- planted-by|planted-by-this-test
		weft record --output=x weft enable-e|enable-event
		weft record -e shop:* -- weft report --ht|--html
		weft record -- cat here/|here/file
		weft why -- cat here/|here/file
	END
}

@test "sessions are offered as text, and asking starts no daemon" {
	offers <<<'weft start |'
	[ -z "$(ls "$WEFT_RUNDIR")" ]
	weft create night --no-output
	# shellcheck disable=SC2016 # it must come through as it is
	weft create 'n$(touch ran)' --no-output
	offers <<-'END'
		weft start n|n$(touch ran) night
		weft enable-event -us ni|night
		weft enable-event --session=ni|night
	END
	[ ! -e ran ]
}
