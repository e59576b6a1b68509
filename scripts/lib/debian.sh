# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Debian's packages and compilers, of any suite, on any Debian or Ubuntu host.
# A suite other than the host's own lives in a chroot in the cache. SUITE:ARCHITECTURE, where
# a function takes that, means another architecture's packages, which are only ever downloaded.

is_host_suite() {
	grep -qx "VERSION_CODENAME=$1" /etc/os-release
}

# debian_mirror LABEL: the host's own mirror for Debian or Debian-Security, if it has one.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p
}

# bootstrap SUITE FOLDER [MMDEBSTRAP_OPTION...]
bootstrap() {
	local suite=$1 mirror security sources=()
	need_packages mmdebstrap debian-archive-keyring
	update_package_lists
	mirror=${MRW_MIRROR:-$(debian_mirror Debian)}
	security=$(debian_mirror Debian-Security)
	# With no sources at all, mmdebstrap picks Debian's own.
	if [ -n "$mirror" ]; then
		sources=("deb $mirror $suite main")
		[ -z "$security" ] || sources+=("deb $security $suite-security main")
	fi
	as_root rm -rf --one-file-system "$2"
	mkdir -p "$(dirname "$2")"
	quietly as_root mmdebstrap --variant=apt "${@:3}" "$suite" "$2" "${sources[@]}"
}

make_chroot() {
	local root=$CACHE/chroots/$1
	[ ! -e "$root.ready" ] || return 0
	say "Making a Debian $1 chroot"
	bootstrap "${1%-backports}" "$root" --include=make,binutils
	if [[ $1 == *-backports ]]; then
		sed -n "1s/ ${1%-backports} / $1 /p" "$root/etc/apt/sources.list" |
			as_root tee "$root/etc/apt/sources.list.d/backports.list" >/dev/null
		printf 'Package: *\nPin: release n=%s\nPin-Priority: 500\n' "$1" |
			as_root tee "$root/etc/apt/preferences.d/backports" >/dev/null
	fi
	touch "$root.ready"
}

# enter_root FOLDER USER COMMAND...: with the checkout and the cache at their usual paths.
# The mounts are private, and end with the command. The root is one, since rpm 4.20 needs that.
enter_root() {
	# shellcheck disable=SC2016 # the inner shell expands them
	as_root unshare --mount sh -ec '
		root=$1 user=$2
		mount --bind "$root" "$root"
		for dir in /proc /dev "$3" "$4"; do
			mkdir -p "$root$dir"
			mount --rbind "$dir" "$root$dir"
		done
		shift 4
		exec chroot --userspec="$user" "$root" env LC_ALL=C "$@"' \
		sh "$1" "$2" "$TOP" "$CACHE" "${@:3}"
}

# in_suite SUITE COMMAND...
in_suite() {
	if is_host_suite "$1"; then
		"${@:2}"
	else
		enter_root "$CACHE/chroots/$1" "$(id -u):$(id -g)" "${@:2}"
	fi
}

# suite_install SUITE PACKAGE...
suite_install() {
	if is_host_suite "$1"; then
		need_packages "${@:2}"
	else
		quietly enter_root "$CACHE/chroots/$1" 0:0 env DEBIAN_FRONTEND=noninteractive \
			apt-get install -y --no-install-recommends "${@:2}"
	fi
}

# suite_apt SUITE[:ARCHITECTURE] APT_PROGRAM ARGUMENT...
suite_apt() {
	local options=() state=$CACHE/apt/${1/:/-}
	if [[ $1 == *:* ]]; then
		mkdir -p "$state/lists/partial"
		options=(-o APT::Architecture="${1#*:}" -o APT::Architectures="${1#*:}"
			-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state"
			-o Debug::NoLocking=true)
	fi
	in_suite "${1%:*}" env -C "${apt_folder:-/}" "$2" "${options[@]}" "${@:3}"
}

update_foreign_lists() {
	suite_apt "$1" apt-get -qq update >&2 || true
}

# prepare_suite SUITE[-backports][:ARCHITECTURE]: afterwards, apt knows its current packages.
prepare_suite() {
	if [[ $1 == *:* ]]; then
		prepare_suite "${1%:*}"
		locked apt update_foreign_lists "$1"
		return
	elif is_host_suite "$1"; then
		locked apt update_package_lists
		return
	fi
	locked "chroot-$1" make_chroot "$1"
	quietly enter_root "$CACHE/chroots/$1" 0:0 apt-get update
}

# suite_download SUITE[:ARCHITECTURE] FOLDER PACKAGE...
suite_download() {
	mkdir -p "$2"
	apt_folder=$2 quietly suite_apt "$1" apt-get download "${@:3}"
}

# suite_depends SUITE[:ARCHITECTURE] PACKAGE: the first choice of each dependency.
suite_depends() {
	suite_apt "$1" apt-cache show --no-all-versions "$2" | sed -n 's/^Depends: //p' |
		tr , '\n' | awk '{ print $1 }'
}

# suite_source SUITE PACKAGE FOLDER: unpacks a source package there, with Debian's patches applied.
# apt keeps a state of its own for this, so the host needs no sources of that suite.
suite_source() {
	local state=$CACHE/apt/$1-source mirror options download
	need_packages dpkg-dev debian-archive-keyring
	locked apt update_package_lists
	mirror=${MRW_MIRROR:-$(debian_mirror Debian)}
	[ -n "$mirror" ] || die "this host uses no Debian mirror; name one in MRW_MIRROR"
	mkdir -p "$state/lists/partial"
	echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" \
		>"$state/sources.list"
	options=(-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state"
		-o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o Debug::NoLocking=true)
	locked apt quietly apt-get "${options[@]}" update
	download=$(mktemp -d)
	quietly env -C "$download" apt-get "${options[@]}" source --download-only "$2"
	quietly dpkg-source --no-copy -x "$download"/*.dsc "$3"
	rm -r "$download"
}
