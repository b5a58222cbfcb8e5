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
