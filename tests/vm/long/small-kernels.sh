# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest, and makes the recordings that small-kernels.bats judges.

tries module doctor user-doctor list list-calls backend kernel direct other all syscall probe \
	function uprobe thread-usage thread-counter cpu-counter
daemon_end
rmmod weft
tries bare doctor list user kernel direct probe cpu-counter
daemon_end
