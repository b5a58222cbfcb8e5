# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Reads the manual. A PAGE is README, or the name of a page in Documentation/, without its folder and its ".md".

PAGES=("$TOP/README.md" "$TOP"/Documentation/{,*/}*.md)

# blocks FILE...: prints each fenced block that names its language as "PAGE<tab>TEXT<nul>".
blocks()
{
	awk '
		/^```/ && open { if (tagged) printf "%s\t%s%c", page, text, 0; open = 0; next }
		/^```/ { open = 1; tagged = /^```./; text = ""; page = FILENAME; gsub(/.*\/|\.md$/, "", page); next }
		{ text = text $0 "\n" }' "$@"
}

# example PAGE TEXT: prints the one block of the page that holds the text.
example()
{
	local file found=() block

	file=$(printf '%s\n' "${PAGES[@]}" | grep "/$1\.md$") || { echo "there is no page $1" >&2 && return 1; }
	while IFS= read -rd '' block; do
		[[ ${block#*$'\t'} != *"$2"* ]] || found+=("${block#*$'\t'}")
	done < <(blocks "$file")
	((${#found[@]} == 1)) || { echo "$1 has ${#found[@]} examples with \"$2\"" >&2 && return 1; }
	# It gets the build for an install, and the test's own instance. What needs root is run as root.
	sed "s|/usr/local|$WEFT_BUILD|; s|/dev/shm/box|$WEFT_RUNDIR/box|; s/^sudo //" <<<"${found[0]%$'\n'}"
}

# follow PAGE TEXT: runs that example, to its first failure, and leaves what it printed in "out".
follow()
{
	local status=0

	example "$@" >example.sh
	timeout -k 5 300 bash -eo pipefail example.sh >out 3>&- || status=$?
	head -n 60 out
	return $status
}

# prose FILE: all but its fenced blocks, with each paragraph on one line.
prose()
{
	awk '/^```/ { open = !open; next } !open { printf "%s%s", $0, (/^$|^[#|]/ ? "\n" : " ") }' "$1"
}

# code_spans FILE: what it has between backquotes, one to a line.
code_spans()
{
	# shellcheck disable=SC2016 # the backquotes are Markdown's
	prose "$1" | grep -o '`[^`]*`' | tr -d '`'
}

# shell_lines: the commands of all blocks, one to a line, with no comment and no "sudo".
shell_lines()
{
	blocks "${PAGES[@]}" | cut -zf 2- | tr -d '\0' | sed -e ':a; /\\$/ { N; s/\\\n//; ba }' |
		sed -E 's/ +# .*//; s/ (&&|\|) /\n/g' | sed -E 's/^ *(sudo )?//'
}

# anchors FILE: those that its headings make.
anchors()
{
	prose "$1" | sed -nE 's/^#+ //p' | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

# broken_links FILE...: prints each link to a file or a heading that is not there.
broken_links()
{
	local file link target

	for file; do
		for link in $(prose "$file" | grep -oP '\]\(\K(?!https?:)[^)]+'); do
			target=${link%%#*}
			target=${file%/*}/${target:-${file##*/}}
			[ -e "$target" ] && { [[ $link != *#* ]] || anchors "$target" | grep -qxF "${link#*#}"; } ||
				echo "${file##*/}: $link"
		done
	done
}
