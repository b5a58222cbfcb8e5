# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Watches and spoils what Weft does to its files. See programs/disk/disk.c.

load "$(dirname "${BASH_SOURCE[0]}")/flight"

# watched COMMAND...: the files in "disk" steer the command, which logs to "disk/log".
watched()
{
	mkdir -p disk
	touch disk/log
	chmod 666 disk/log
	WEFT_TEST_DISK=$PWD/disk LD_PRELOAD=$PROGRAMS/disk/disk.so "$@"
}

# is_synced FOLDER: each file and folder of the recording was synced after it last changed, and so
# was each folder above it. The judge follows renames in the log, and looks at what is on the disk.
is_synced()
{
	local folder above

	folder=$(readlink -f "$1")
	{
		find "$folder" -name '.?*' -prune -o -print
		for ((above = 0; above < 2; above++)); do
			folder=${folder%/*}
			echo "$folder"
		done
	} | awk '
		function parent(path) { sub("/[^/]*$", "", path); return path }
		NR == FNR {
			if ($1 == "fsync")
				synced[$5] = 1
			if ($1 == "pwrite")
				synced[$5] = 0
			if ($1 == "mkdirat")
				synced[parent($5)] = 0
			if ($1 != "renameat")
				next
			synced[parent($6)] = synced[$6] = 0
			split("", moved)
			for (path in synced)
				if (index(path "/", $5 "/") == 1)
					moved[$6 substr(path, length($5) + 1)] = synced[path]
			for (path in moved)
				synced[path] = moved[path]
			next
		}
		!synced[$0] { print $0 " is not synced"; bad = 1 }
		END { exit bad || FNR < 4 }' disk/log -
}
