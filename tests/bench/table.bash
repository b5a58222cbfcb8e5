# SPDX-License-Identifier: MIT
# The tables that the benchmarks print. Documentation/reference/performance.md has their method.

# shellcheck disable=SC2034 # for the scripts that source this
rounds=${BENCH_ROUNDS:-5}

# Usage: median FILE [COLUMN]
median() {
	awk -v column="${2:-1}" '{ print $column }' "$1" | sort -g |
		awk '{ value[NR] = $1 } END { print value[int((NR + 1) / 2)] }'
}

# Usage: print_head TITLE FIRST SECOND
print_head() {
	printf '\n%-46s %9s %9s %7s  %s\n' "$1" "$2" "$3" ratio target
}

# Usage: print_row TITLE FIRST SECOND [TARGET]
# TARGET bounds the ratio as it is printed, as in "<= 1/4" and ">= 3", or else FIRST: "<= 5 ns".
print_row() {
	awk -v title="$1" -v first="$2" -v second="$3" -v target="${4:-}" 'BEGIN {
		ratio = sprintf("%.3f", first / second)
		value = split(target, words) == 3 ? first : ratio
		bound = split(words[2], parts, "/") == 2 ? parts[1] / parts[2] : parts[1]
		met = words[1] == "<=" ? value + 0 <= bound : value + 0 >= bound
		printf "%-46s %9.2f %9.2f %7s  %s\n", title, first, second, ratio,
			target ? target (met ? ": met" : ": MISSED") : ""
	}'
}

# Usage: count_check WHAT FOUND EXPECTED
count_check() {
	[ "$2" = "$3" ] && return
	echo "bench: $1 recorded $2 of the $3 events that were timed" >&2
	return 1
}
