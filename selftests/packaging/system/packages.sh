#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Both kinds of package build, with the same split and the one version.
. "$(dirname "$0")/../../support/tap.sh"

version=$(<"$MRW_TOP/VERSION")
debs=$MRW_BUILD/packages/deb rpms=$MRW_BUILD/packages/rpm

# The maintainer's address is the builder's own, and no matter of the packaging.
lintian_is_clean() {
	lintian --fail-on error,warning --suppress-tags bogus-mail-host "$debs"/*.changes
}

# Leaves out documentation, and evens out the folders in which the distributions differ.
normalise() {
	grep -vE '/$|/usr/share/(doc|licenses|lintian)/|\.build-id' |
		sed -E 's|^\./|/|; s|^/lib/|/usr/lib/|; s|/lib/[^/]*-linux-gnu/|/lib/|; s|/lib64/|/lib/|; s|\.gz$||' | sort
}

# same_files DEB RPM
same_files() {
	local files
	files=$(dpkg-deb --fsys-tarfile "$debs/$1_${version}_"*.deb | tar -t | normalise)
	[ -n "$files" ] && diff - <(rpm -qp --qf '[%{FILEMODES:perms} %{FILENAMES}\n]' \
		"$rpms/$2-$version-"*.rpm | sed -n 's/^[^d][^ ]* //p' | normalise) <<<"$files"
}

# all_files deb|rpm
all_files() {
	local deb
	if [ "$1" = rpm ]; then
		rpm -qpl "$rpms"/*.{noarch,x86_64}.rpm
	else
		for deb in "$debs"/*.deb; do
			dpkg-deb --fsys-tarfile "$deb" | tar -t
		done
	fi
}

# has deb|rpm PATTERN...: each is the end of some file's path.
has() {
	local files pattern
	files=$(all_files "$1")
	for pattern in "${@:2}"; do
		grep "/$pattern$" <<<"$files" || { echo "missing: $pattern" && return 1; }
	done
}

# lacks deb|rpm PATTERN
lacks() {
	local files
	files=$(all_files "$1") && ! grep -E "$2" <<<"$files"
}

mapfile -t documents < <(git -C "$MRW_TOP" ls-files docs patches)

check deb_builds "$MRW_TOP/run" package deb
check lintian_is_clean lintian_is_clean
check rpm_builds "$MRW_TOP/run" package rpm
check module same_files mrwatch-dkms mrwatch-dkms
check library same_files libmrwatch0 libmrwatch
check verbs_library same_files libmrwatch-verbs0 libmrwatch-verbs
check development_files same_files libmrwatch-dev libmrwatch-devel
check tools same_files mrwatch-tools mrwatch-tools
check adapters same_files mrwatch-adapters mrwatch-adapters
for format in deb rpm; do
	check "${format}_has_the_ways_in" has $format mrwatch/libfabric/libmrwatch-fi.so pkgconfig/mrwatch-mpi.pc
	check "${format}_has_the_documents" has $format {README,CHANGELOG,SECURITY}.md "${documents[@]}"
	check "${format}_has_no_removed_library" lacks $format 'libmrwatch-(ucx|openmpi)'
done
finish
