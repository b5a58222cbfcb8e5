#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The units that "make install" leaves, with this machine's systemd as a guest's first process.

load ../guest

overlay_make()
{
	local units=$1/etc/systemd/system target

	make -s -C "$TOP" install-units DESTDIR="$PWD/$1" PREFIX= UNITDIR=/etc/systemd/system
	cp /lib/systemd/system/modprobe@.service "$units"
	for target in sysinit basic multi-user; do
		echo '[Unit]' >"$units/$target.target"
	done
	printf '%s\n' '[Service]' 'ExecStart=/bin/sh /rest' 'StandardOutput=tty' >"$units/test.service"
	mkdir "$1/sbin"
	ln -s /bin/busybox "$1/sbin/modprobe"
	cp -L /etc/os-release "$1/etc"
	{
		sed '/^insmod=0/,$d' "$VM/init"
		cat <<-'END'
			mv /weft.ko /lib/modules/*/
			depmod
			echo "options weft persistent=$WEFT_REGION" >/etc/modprobe.conf
			exec /bin/systemd --unit=test.service
		END
	} >"$1/init"
	{ echo 'export PATH=/bin' && sed -n '/^insmod=0/,$p' "$VM/init"; } >"$1/rest"
	chmod +x "$1/init"
}

@test "the unit loads the module, starts the recorder, and recovers what the last one left" {
	[ "$(uname -m)" = x86_64 ] || skip "this machine is no x86-64"
	overlay_make overlay
	cat >script <<-END
		systemctl enable --now weft-boot
		puppet emit 3
		systemctl stop weftd
		rmmod weft
		systemctl start weft-boot
		systemctl is-active weftd weft-boot
		cp -RL /var/lib/weft/last trace
		systemctl stop weftd
	END
	"$VM/run" --no-insmod --region region --overlay overlay --add /lib/systemd/systemd --add /bin/systemctl \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$PROGRAMS/puppet" x86-6.1 script guest
	trace_text guest/trace >text
	[ "$(grep -c ' sal_puppet:step: ' text)" -eq 3 ]
	grep -q ' sched_process_exec: .*"/bin/weftd"' text
}
