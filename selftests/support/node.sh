# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For host tests that install mrwatch in a guest.
# shellcheck source=../../scripts/lib/common.sh
. "$MRW_TOP/scripts/lib/common.sh"
# shellcheck source=../../scripts/lib/debian.sh
. "$MRW_TOP/scripts/lib/debian.sh"

work=$(mktemp -d)
chmod 755 "$work"
trap 'rm -rf "$work"' EXIT

# Sets "dkms_package". DKMS hooks into kernel upgrades, so the host only downloads it.
need_dkms_package() {
	need_packages dpkg-dev lsb-release patch pahole openssl
	prepare_suite bookworm
	suite_download bookworm "$CACHE/dkms" dkms
	local debs=("$CACHE"/dkms/*.deb)
	dkms_package=${debs[-1]}
}

# install_in_guest KERNEL WAY FOLDER
install_in_guest() {
	need_dkms_package
	"$TOP/run" vm --kernel "$1" --no-build --no-module --timeout 2400 -- \
		"$BUILD/selftests/packaging/helpers/install_node.sh" "$dkms_package" "$2" "$3"
}

# package_previous_release deb|rpm: sets "previous_packages", a folder, and "previous_version".
# shellcheck disable=SC2034 # for the caller
package_previous_release() {
	git clone -q "$TOP" "$work/previous"
	git -C "$work/previous" checkout -q a6838df
	quietly "$work/previous/run" package "$1"
	previous_packages=$work/previous/build/packages/$1
	previous_version=$(<"$work/previous/VERSION")
}
