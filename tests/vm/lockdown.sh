# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016
#
# Runs in a guest, and makes the recordings that lockdown.bats judges.

# securityfs is left unmounted, as it is on a small system.
lock_down()
{
	mount -t securityfs securityfs /sys/kernel/security
	echo "$1" >/sys/kernel/security/lockdown
	umount /sys/kernel/security
}

# Raises the level to confidentiality under a session that is recording.
session_spans_lockdown()
{
	recording session 'weft create running -o trace
		weft enable-event -k sched_switch,kmem_mm_page_alloc
		weft enable-event -k --syscall getppid
		weft start
		order getppid 100'
	lock_down confidentiality
	recording session-rule 'weft enable-event -k kmem_kfree'
	recording session-change 'weft enable-event -u -a; sleep 0.1; order getppid 100; weft stop'
	recording session-restart 'weft start'
}

case $BOOT in
loaded)
	echo 1 >/sys/module/module/parameters/sig_enforce
	mv /dev/weft /dev/hidden
	tries enforced doctor
	mv /dev/hidden /dev/weft

	lock_down integrity
	tries integrity doctor kernel other probe function uprobe cpu-counter
	recording killed 'weft create killed -o trace
		weft enable-event -k signal_generate
		weft enable-event -k --syscall getppid
		weft start'
	session_spans_lockdown
	recording session-cured 'weft disable-event -k kmem_mm_page_alloc; weft start; weft destroy'
	daemon_end -KILL
	recording resumed 'weft stop killed; weft status --json killed >status.json; weft destroy killed'
	tries secret doctor list list-calls user kernel direct other by-system glob all syscall probe \
		function uprobe thread-counter cpu-counter
	;;
integrity)
	recording insmod 'insmod /weft.ko'
	recording insmod-signed 'insmod /signed.ko'
	tries integrity doctor user-doctor backend kernel other probe function uprobe thread-counter \
		cpu-counter
	session_spans_lockdown
	weft destroy
	tries secret doctor kernel probe
	;;
confidentiality)
	recording insmod 'insmod /weft.ko'
	tries secret doctor user-doctor list list-calls user kernel direct other all syscall probe \
		function uprobe thread-counter cpu-counter
	;;
esac
daemon_end
