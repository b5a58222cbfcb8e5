#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Installs what "make deb" has built beside LTTng's packages, and a clone of the last commit, each in
# a fresh Debian root. The tests build on each other. Only a guest loads the module.

load ../system/lib/common

DEBS=$WEFT_BUILD/deb
PACKAGED=$BATS_FILE_TMPDIR/packaged
CLONED=$BATS_FILE_TMPDIR/cloned
ARCH=$(dpkg --print-architecture)

# within ROOT [USER] <SCRIPT: its processes and mounts end with it. It has no /sys, and cannot write /proc.
within()
{
	cat >"$1/tmp/script"
	chmod 644 "$1/tmp/script"
	# shellcheck disable=SC2016 # for the inner shell
	unshare --mount --pid --fork sh -ec '
		mount -t proc -o ro proc "$1/proc"
		mount -t tmpfs tmpfs "$1/dev/shm"
		chroot --userspec="$2:$2" "$1" env -i -C "/home/user" PATH=/usr/local/bin:/usr/sbin:/usr/bin \
			HOME=/home/user DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 ${http_proxy:+"http_proxy=$http_proxy"} \
			bash -eux -o pipefail /tmp/script' sh "$1" "${2:-root}" </dev/null
}

setup_file()
{
	local codename mirror

	((EUID == 0)) || { skip_file "it takes root" && return; }
	# shellcheck disable=SC1091 # the machine's
	codename=$(. /etc/os-release && echo "$VERSION_CODENAME")
	# shellcheck disable=SC2016 # apt's own syntax
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $codename" | sed -n 1p)
	[ -n "$mirror" ] || { echo "apt knows no mirror of Debian $codename. Run \"apt-get update\"." && false; }
	unshare --mount --pid --fork debootstrap --variant=minbase "$codename" "$PACKAGED" "$mirror"

	apt-config dump | grep -E '^Acquire::(Check-|https?::Proxy)' >"$PACKAGED/etc/apt/apt.conf.d/machine" || true
	echo 'APT::Install-Recommends "false";' >"$PACKAGED/etc/apt/apt.conf.d/lean"
	echo force-unsafe-io >"$PACKAGED/etc/dpkg/dpkg.cfg.d/fast"
	# No package may start a service on the host.
	install /dev/stdin "$PACKAGED/usr/sbin/policy-rc.d" <<<$'#!/bin/sh\nexit 101'
	chroot "$PACKAGED" useradd --create-home --user-group user
	cat >"$PACKAGED/home/user/shop.c" <<-END
		#include <weft/weft.h>
		WEFT_EVENT(shop, order, (string, item));
		int main(void) { weft_trace(shop, order, "tea"); }
	END
	within "$PACKAGED" <<<'apt-get update'
	cp -a "$PACKAGED" "$CLONED"
}

# works_in ROOT PREFIX: as a user, with no variable set.
works_in()
{
	within "$1" user <<-END
		cc -o shop shop.c \$(pkg-config --cflags --libs weft)
		ldd shop | grep -F libweft.so.1
		weft record -o trace --locks --malloc -- ./shop
		weft view trace | grep 'shop:order.*tea'
		weft report trace | grep shop:order
		weft record -o python --python -- python3 -c 'len("")'
		weft view python | grep python:function_entry

		echo 'project(shop C)
			find_package(Weft REQUIRED)
			add_executable(shop shop.c)
			target_link_libraries(shop Weft::weft_static)' >CMakeLists.txt
		cmake -Wno-dev -B made && cmake --build made
		weft record -o static -- made/shop
		weft view static | grep 'shop:order.*tea'

		man weft-record | grep -e --kernel
		man weft_trace | grep WEFT_EVENT
		PATH=$2/lib/weft/lttng/bin:\$PATH man lttng-gen-tp | grep Weft
		bash -c '. /usr/share/bash-completion/bash_completion; _completion_loader weft; complete -p weft' | grep _weft
	END
}

@test "lintian finds no fault" {
	lintian --allow-root --display-info --fail-on error,warning,info "$DEBS"/*.changes
}

@test "the packages install beside LTTng's, and DKMS builds the module against Debian's headers" {
	mkdir "$PACKAGED/debs"
	cp "$DEBS"/*.deb "$PACKAGED/debs"
	within "$PACKAGED" <<-END
		apt-get -qy install lttng-tools liblttng-ust-dev liblttng-ctl-dev babeltrace2 gcc make pkg-config \
			cmake python3 man-db bash-completion systemd-sysv udev linux-{image,headers}-cloud-$ARCH
		dpkg --get-selections >/tmp/before
		apt-get -qy --no-remove install /debs/*.deb
		dpkg --verify lttng-tools liblttng-ust-dev liblttng-ctl-dev | diff /dev/null -
		dkms status | grep '^weft/.*cloud.*: installed'
		modinfo /lib/modules/*/updates/dkms/weft.ko | grep '^vermagic:.*cloud'
	END
}

@test "a user records a program with them" {
	works_in "$PACKAGED" /usr
}

@test "one source and one script work with LTTng, or with the prefix, by two variables" {
	within "$PACKAGED" user <<-'END'
		printf '#include <lttng/tracef.h>\nint main(void) { tracef("hello"); }' >hello.c
		session()
		{
			cc -o hello hello.c $(pkg-config --cflags --libs lttng-ust lttng-ctl)
			lttng create -o "$1" && lttng enable-event -u -a && lttng start
			./hello
			lttng destroy
			babeltrace2 "$1" | grep 'msg = "hello"'
		}
		session real
		[ "$(grep -rl weft_version real)" = "" ]
		export PATH=/usr/lib/weft/lttng/bin:$PATH PKG_CONFIG_PATH=/usr/lib/weft/lttng/lib/pkgconfig
		session ours
		grep -rl weft_version ours
	END
}

@test "booted in a guest, the unit loads the module and serves the group, also after a kill" {
	[ "$ARCH" = amd64 ] || skip "this machine is no x86-64"
	cp -al "$PACKAGED" root
	install "$BATS_TEST_DIRNAME/guest.sh" root/guest.sh
	cat >root/etc/systemd/system/test.service <<-END
		[Unit]
		After=multi-user.target
		SuccessAction=poweroff
		FailureAction=poweroff
		[Service]
		ExecStart=/guest.sh
		StandardOutput=file:/dev/ttyS1
	END
	mkfs.ext4 -q -d root disk 4G
	# shellcheck disable=SC2016 # the kernel's own syntax
	timeout 1200 qemu-system-x86_64 -accel tcg,thread=single -cpu max -m 1024 -nodefaults -display none \
		-no-reboot -nic none -serial file:console -serial file:said \
		-drive file=disk,format=raw,if=virtio,cache=unsafe -kernel root/boot/vmlinuz-* -initrd root/boot/initrd.img-* \
		-append 'root=/dev/vda rw console=ttyS0 panic=-1 systemd.wants=test.service memmap=16M$0x28000000' </dev/null || tail -40 console
	cat said
	grep -q '^all is well' said
}

@test "purging them leaves nothing, and LTTng as it was" {
	within "$PACKAGED" <<-'END'
		weft record -o /tmp/as-root --python -- python3 -c pass
		apt-get -qy purge '?name(weft)'
		find /etc /usr /var/lib/dkms -iname '*weft*' | diff /dev/null -
		dpkg --get-selections | diff /tmp/before - >/tmp/changes || true
		[ "$(grep '^<' /tmp/changes)" = "" ]
		lttng --version
	END
}

@test "in a clone, a user builds the packages with what \"make deps\" installs, and leaves it clean" {
	git clone --quiet --no-local --depth 1 "$TOP" "$CLONED/home/user/weft"
	within "$CLONED" <<-'END'
		chown -R user: weft
		apt-get -qy install git
		weft/.ci/deps deb
	END
	within "$CLONED" user <<-'END'
		make -C weft deb
		ls weft/build/deb/weft-dkms_*_all.deb
		git -C weft status --porcelain --ignored | diff - <(echo '!! build/')
	END
}

@test "\"make install\" from that clone works once the clone is deleted" {
	within "$CLONED" user <<<"make -C weft -s -j$(nproc)"
	within "$CLONED" <<-'END'
		make -C weft -s install
		find weft -user root | diff /dev/null -
		rm -r weft
		ldconfig
		apt-get -qy install cmake man-db bash-completion
	END
	works_in "$CLONED" /usr/local
}
