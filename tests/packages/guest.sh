#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Runs in a Debian guest that has booted with the packages installed.
set -eux -o pipefail

as_user()
{
	setpriv --reuid=user --regid=user --groups=tracing env HOME=/home/user "$@"
}

cd /home/user
systemctl is-active weftd lttng-sessiond
systemd-analyze verify --man=no weftd.service 2>&1 | diff /dev/null -
udevadm test /sys/class/misc/weft 2>&1 | grep 'weft-dkms.rules.*MODE 0666'
[ "$(stat -c %a /dev/weft)" = 666 ]

# A user's first program waits only 100 ms for root's daemon, which is slower than that under emulation.
as_user ./shop
as_user weft --no-sessiond create booted -o booted
as_user weft enable-event -k --syscall execve
as_user weft enable-event -u 'shop:*'
as_user weft start
as_user ./shop

killed=$(systemctl show --value -p MainPID weftd)
kill -KILL "$killed"
until systemctl -q is-active weftd && [ "$(systemctl show --value -p MainPID weftd)" != "$killed" ]; do
	sleep 1
done
as_user ./shop

# An upgrade leaves the daemon running. Stopping it finishes the trace.
rm /usr/sbin/policy-rc.d
running=$(systemctl show --value -p MainPID weftd)
dpkg -i /debs/weft_*.deb
[ "$(systemctl show --value -p MainPID weftd)" = "$running" ]
systemctl stop weftd
weft view booted | grep shop | tee events
[ "$(grep -c 'shop:order' events)" = 2 ]
# Only the module gives a system call its strings.
[ "$(grep -c 'syscall_entry_execve.*"\./shop"' events)" = 2 ]
rmmod weft

# The black box is off until it is enabled. Stopping its daemon leaves a recording, as a reboot would.
systemd-analyze verify --man=no weft-boot.service 2>&1 | diff /dev/null -
[ "$(systemctl is-enabled weft-boot)" = disabled ]
echo 'options weft persistent=16M@0x28000000' >/etc/modprobe.d/weft.conf
systemctl enable --now weft-boot
as_user ./shop
systemctl stop weftd
rmmod weft
systemctl start weft-boot
weft view /var/lib/weft/last >events
[ "$(grep -c 'shop:order' events)" = 1 ]
grep -q 'sched_process_exec.*/usr/bin/weftd' events
systemctl stop weftd
rmmod weft
echo 'all is well'
