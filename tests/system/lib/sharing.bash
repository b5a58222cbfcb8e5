# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of tests/system/programs/helpers/sharing.c share.

# locks_taken: for each lock that was asked for, what its process had last said of that address.
locks_taken()
{
	trace_text trace | awk '
		function field(name) { match($0, " " name " = [^ ,]*"); return substr($0, RSTART + length(name) + 4, RLENGTH - length(name) - 4) }
		/weft_process:start:/ { life[field("vpid")]++ }
		{ process = field("vpid") " " life[field("vpid")] }
		/:shared_lock:/ { place[process, field("lock")] = field("inode") == "0" ? "" : field("device") ":" field("inode") ":" field("offset") }
		/lock_req:/ { said = place[process, field($0 ~ / mutex = / ? "mutex" : "rwlock")]; print said == "" ? "private" : said }'
}

# Numbers the lines of its input in the order in which they first appear, but for "private".
numbered()
{
	awk '$0 != "private" && !($0 in numbers) { numbers[$0] = ++count } { print $0 in numbers ? numbers[$0] : $0 }'
}

# The trace has two locks as one just where the program, in "out", says that they are.
sharing_holds()
{
	[ -s out ]
	diff -u <(numbered <out) <(locks_taken | numbered)
}
