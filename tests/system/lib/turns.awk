# SPDX-License-Identifier: MIT
#
# Reads events in order of time, each ending in "n = TURN }". An inversion is a turn that is strictly
# later than a turn that it caused. Times are compared as text, since awk would round them.

BEGIN {
	highest = highest_earlier = -1
}

{
	if (($1 "") != time)
		highest_earlier = highest
	time = $1 ""
	turn = $(NF - 1) + 0
	if (turn < highest_earlier)
		inversions++
	if (turn > highest)
		highest = turn
	if (!($6 in cpus))
		nr_cpus++
	cpus[$6]
}

END {
	printf "%d turns up to %d on %d CPUs, %d inversions\n", NR, highest, nr_cpus, inversions
}
