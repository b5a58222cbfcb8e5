# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Judges the traces of counted.c.

UNREAD=18446744073709551615

# values FOLDER FIELD: prints "thread what amount value" for each step.
values()
{
	local -

	set -o pipefail
	trace_text "$1" | sed -nE "s/.* counted:step: .*vtid = ([0-9]+).* $2 = ([0-9]+).*what = \"(.*)\", amount = ([0-9]+).*/\1 \3 \4 \2/p"
}

# rises FOLDER FIELD WHAT COUNT SLACK: in COUNT steps, it rose by the amount, and at most SLACK more.
rises()
{
	values "$1" "$2" | awk -v what="$3" -v count="$4" -v slack="$5" -v unread=$UNREAD '
		$2 == what {
			excess = $4 - last[$1] - $3
			least = found && least < excess ? least : excess
			most = found++ && most > excess ? most : excess
		}
		$4 "" == unread { bad = 1 }
		{ last[$1] = $4 }
		END {
			print found + 0, "steps of", what, "rose by", least, "to", most, "more than their amount"
			exit bad || found != count || least < 0 || most > slack
		}'
}

# aliases_agree FOLDER FIELD FIELD: and none is unread.
aliases_agree()
{
	trace_text "$1" | grep -v ' lttng_ust_statedump:' >aliased
	[ -s aliased ]
	[ "$(grep -Evc "$2 = ([0-9]{1,19}),.* $3 = \\1\\b" aliased)" -eq 0 ]
}

# nothing_leaked OUTPUT COUNTERS: of "counted churn". The main thread and the last one hold theirs.
nothing_leaked()
{
	cat "$1"
	awk -v each="$2" '
		{ held[$1] = $2; pages[$1] = $3 }
		END {
			exit held["few"] != 2 * each || held["many"] != 2 * each || held["child"] != each ||
				pages["many"] > pages["few"] + 16
		}' "$1"
}

# child_counts_its_own FOLDER: of "counted churn", whose parent touched 2,000 pages before the fork.
child_counts_its_own()
{
	values "$1" perf_thread_page_faults | awk '
		$2 == "child" { child = $4 } $2 == "parent" { parent = $4 }
		END { exit !child || child >= 1000 || parent < 2000 }'
	rises "$1" perf_thread_page_faults pages 2 50
}
