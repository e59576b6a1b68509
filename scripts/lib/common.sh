# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced by every ./run command: paths, messages, packages and the user-space build.

set -euo pipefail

TOP=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
BUILD=$TOP/build
CACHE=$(readlink -m "${MRW_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mrwatch}")
JOBS=${MRW_JOBS:-$(nproc)}
PATH=$PATH:/usr/sbin:/sbin

say() {
	echo "==> $*" >&2
}

die() {
	echo "run: $*" >&2
	exit 2
}

# Prints the comment at the head of the running script.
usage() {
	sed -n '3,/^[^#]/s/^# \?//p' "$0"
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	else
		command -v sudo >/dev/null || die "need root or sudo to run: $*"
		sudo "$@"
	fi
}

# locked NAME COMMAND...: one at a time, among all checkouts that share the cache.
locked() {
	local lock
	mkdir -p "$CACHE/locks"
	[ -e "$CACHE/locks/$1" ] || touch "$CACHE/locks/$1"
	exec {lock}<"$CACHE/locks/$1"
	flock "$lock"
	"${@:2}"
	exec {lock}>&-
}

# quietly COMMAND...: shows the end of the command's output, and only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || {
		tail -n 40 <<<"$output" >&2
		die "failed: $*"
	}
}

# apt_get ARGUMENT...: on the host, as root, without questions.
apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -y -o DPkg::Lock::Timeout=600 "$@"
}

# An unreachable third-party source must not stop us: what matters fails later.
update_package_lists() {
	[ -n "${lists_updated-}" ] || apt_get -qq update >&2 || true
	lists_updated=1
}

install_packages() {
	say "Installing $*"
	update_package_lists
	quietly apt_get install --no-install-recommends "$@"
}

# need_packages PACKAGE...: installs those that are missing.
need_packages() {
	local installed package missing=()
	[ $# -gt 0 ] || return 0
	command -v dpkg-query >/dev/null || die "./run needs Debian or Ubuntu; elsewhere, use make"
	installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
	for package; do
		[[ $installed$'\n' == *"installed $package"$'\n'* &&
			$installed$'\n' != *"-installed $package"$'\n'* ]] || missing+=("$package")
	done
	[ ${#missing[@]} = 0 ] || locked apt install_packages "${missing[@]}"
}

# need_listed_packages FOLDER...: what the *.packages files below these folders name.
need_listed_packages() {
	local packages
	mapfile -t packages < <(cd "$TOP" &&
		find "$@" -name '*.packages' -print0 2>/dev/null | xargs -0r sed 's/#.*//' | xargs -rn1)
	need_packages "${packages[@]}"
}

need_build_packages() {
	need_packages gcc libc6-dev make pkgconf liburcu-dev libibverbs-dev
	need_listed_packages adapters tools
}

# build [TARGET...]: user space, into build/.
# shellcheck disable=SC2120 # the targets are optional
build() {
	need_build_packages
	make -s -C "$TOP" -j"$JOBS" O="${BUILD#"$TOP"/}" "$@" >&2
}
