# SPDX-License-Identifier: MIT
# Debian's packages for any machine, fetched with no privilege and installed nowhere.

# work_begin FOLDER: makes $work, which holds apt's state and lasts until the script ends.
work_begin()
{
	work=$1
	rm -rf "$work"
	trap 'rm -rf "$work"' EXIT
	mkdir -p "$work/new"
	# The machine's hooks would act on its own package state.
	printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke{,-Success} >"$work/apt.conf"
}

# suite_use SUITE: takes packages from another suite of this machine's Debian mirror.
suite_use()
{
	local mirror name

	# shellcheck disable=SC2016 # apt fills it in.
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$')
	for name in $(printf '%s\n' "$1" "${1%-backports}" | uniq); do
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $name main"
	done >"$work/sources.list"
	cat >>"$work/apt.conf" <<-END
		Dir::Etc::SourceList "$work/sources.list";
		Dir::Etc::SourceParts "/dev/null";
		APT::Default-Release "$1";
	END
}

# apt_for ARCH PROGRAM ARGS...: apt with private state, which any user may update for any machine.
apt_for()
{
	local state=$work/apt/$1

	mkdir -p "$state/lists/partial" "$state/cache"
	"$2" -qq -c "$work/apt.conf" -oAPT::Architecture="$1" -oAPT::Architectures="$1" \
		-oDir::State::Lists="$state/lists" -oDir::State::status=/dev/null \
		-oDir::Cache="$state/cache" \
		-oAcquire::Languages=none -oAcquire::Retries=3 -oAPT::Sandbox::User="$(id -un)" \
		"${@:3}"
}

update()
{
	[[ ! -d $work/apt/$1 ]] || return 0
	# An unrelated source may be down. A missing Debian list shows when a package is looked up.
	apt_for "$1" apt-get update &>"$work/update.log" || true
}

# unpack ARCH PACKAGE...: into $work/root.
unpack()
{
	local deb

	update "$1"
	(cd "$work" && apt_for "$1" apt-get download "${@:2}" >&2)
	for deb in "$work"/*.deb; do
		dpkg -x "$deb" "$work/root"
		rm "$deb"
	done
}

# installed_with ARCH PACKAGE...: prints those and all that they depend on.
installed_with()
{
	update "$1"
	apt_for "$1" apt-get install --simulate --no-install-recommends "${@:2}" |
		awk '$1 == "Inst" { print $2 }'
}
