# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The guest's kernels. Each is a folder in the cache that holds:
#   vmlinux   the kernel, uncompressed because that boots seconds faster
#   build     what modules are built against
#   release   its uname -r
#   lib/      its modules, those in selftests/guest/modules only
#   virtiofs  only if it has no 9p

. "$TOP/scripts/lib/debian.sh"
. "$TOP/scripts/lib/architectures.sh"
. "$TOP/scripts/lib/site.sh"

GUEST=$TOP/selftests/guest
# Gives the kselftest harness, checkpatch and the debug kernel.
LINUX_SOURCE=${MRW_LINUX_SOURCE:-$CACHE/linux-source}

kernel_names() {
	awk '!/^#/ { print $1 } END { print "debug" }' "$GUEST/kernels"
}

tested_kernels() {
	awk '!/^#/ && $5 != "build-only" { print $1 } END { print "debug" }' "$GUEST/kernels"
}

# kernel_field NAME COLUMN
kernel_field() {
	awk -v name="$1" -v column="$2" '$1 "" == name { print $column }' "$GUEST/kernels"
}

# kernel_architecture NAME: nothing for the host's.
kernel_architecture() {
	kernel_field "$1" 4
}

# kernel_tool NAME TOOL: the name of gcc or one of binutils, for this kernel's architecture.
kernel_tool() {
	local architecture
	architecture=$(kernel_architecture "$1")
	echo "${architecture:+${TRIPLET[$architecture]}-}$2"
}

check_kernel_name() {
	[ "$1" = debug ] || [ -n "$(kernel_field "$1" 1)" ] || is_site_kernel "$1" ||
		die "unknown kernel '$1'; there are: $(kernel_names | xargs), or IMAGE,BUILD_FOLDER"
}

# resolve_kernel VARIABLE: it holds what the user gave as a kernel, and then that kernel's name.
resolve_kernel() {
	if [[ ${!1} == *[/,]* ]]; then
		add_site_kernel "$1"
	fi
	check_kernel_name "${!1}"
}

# guest_modules boot|extra
guest_modules() {
	awk -v when="$1" '$1 == when { for (i = 2; i <= NF; i++) print $i }' "$GUEST/modules"
}

fetch_linux_source() {
	[ ! -e "$LINUX_SOURCE/.ready" ] || return 0
	need_packages xz-utils
	prepare_suite bookworm
	say "Fetching the Linux source"
	rm -rf "$LINUX_SOURCE"
	suite_download bookworm "$LINUX_SOURCE" linux-source-6.12
	dpkg-deb --fsys-tarfile "$LINUX_SOURCE"/*.deb |
		tar -xO --wildcards './usr/src/linux-source-*.tar.xz' | xz -dT0 |
		tar -x --strip-components=1 -C "$LINUX_SOURCE"
	rm "$LINUX_SOURCE"/*.deb
	touch "$LINUX_SOURCE/.ready"
}

need_linux_source() {
	[ -n "${MRW_LINUX_SOURCE-}" ] || locked linux-source fetch_linux_source
}

# kernel_packages SUITE[:ARCHITECTURE] PACKAGE: the kernel's own packages below it, and the tools
# that they need on the host.
kernel_packages() {
	local package
	for package in $(suite_depends "$1" "$2"); do
		case $package in
		linux-base) ;;
		linux-compiler-*) kernel_packages "$1" "$package" ;;
		linux-*)
			echo "$package"
			kernel_packages "$1" "$package"
			;;
		gcc-*) [[ $1 == *:* ]] && echo "$package-${TRIPLET[${1#*:}]}" || echo "$package" ;;
		lib*) echo "$package" ;;
		esac
	done
}

# extract_vmlinux BZIMAGE: by the payload's place in the x86 boot header.
extract_vmlinux() {
	local sectors offset length start decompress
	sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$1")
	read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$1")
	start=$(((sectors + 1) * 512 + offset))
	case $(od -An -tx1 -j $start -N2 "$1") in
	' fd 37') decompress=xz ;;
	' 28 b5') decompress=zstd ;;
	*) die "$1: unknown compression" ;;
	esac
	# The last four bytes are the unpacked size.
	dd if="$1" iflag=skip_bytes,count_bytes skip=$start count=$((length - 4)) bs=1M status=none |
		$decompress -d
}

# keep_modules FOLDER RELEASE [MODULE...]: copies the modules we use out of the unpacked package.
# Unpacked and without signatures and BTF, they load several times faster in emulation.
keep_modules() {
	local from=$1/root/lib/modules/$2 to=$1/lib/modules/$2 module path copy objcopy
	objcopy=$(kernel_tool "${1##*/}" objcopy)
	[ -e "$from/modules.dep.bin" ] || depmod -b "$1/root" "$2"
	mkdir -p "$to"
	cp "$from"/modules.{order,builtin*} "$to"
	for module in $(guest_modules boot) $(guest_modules extra) "${@:3}"; do
		modprobe -C /dev/null -d "$1/root" -S "$2" --show-depends "$module" 2>/dev/null || true
	done | awk '$1 == "insmod" { print $2 }' | sort -u | while read -r path; do
		copy=$to/${path#"$from"/}
		install -D -m 644 "$path" "$copy"
		case $copy in
		*.gz) gzip -d "$copy" ;;
		*.xz) xz -d "$copy" ;;
		*.zst) zstd -qd --rm "$copy" ;;
		esac
		"$objcopy" --remove-section=.BTF --remove-section=.BTF.base "${copy%.ko*}.ko"
	done
	rm -r "$from"
}

fetch_kernel() {
	local dir=$CACHE/kernels/$1 suite source flavour architecture packages own tools deb release image
	suite=$(kernel_field "$1" 2)
	flavour=$(kernel_field "$1" 3)
	architecture=$(kernel_architecture "$1")
	source=$suite${architecture:+:$architecture}
	need_packages kmod "binutils${architecture:+-${TRIPLET[$architecture]}}" xz-utils zstd
	prepare_suite "$source"
	say "Fetching kernel $1 from Debian $suite"
	packages=$({
		kernel_packages "$source" "linux-image-$flavour"
		kernel_packages "$source" "linux-headers-$flavour"
	} | sort -u)
	[ -n "$packages" ] || die "Debian $suite has no linux-image-$flavour"
	# With a release in their names, these two are no metapackages.
	[[ $flavour != *.*.* ]] || packages+=$(printf '\n%s' linux-{image,headers}-"$flavour")
	mapfile -t own < <(grep '^linux-' <<<"$packages" | grep -v '^linux-kbuild-')
	mapfile -t tools < <(grep -v '^linux-' <<<"$packages")
	suite_install "$suite" "${tools[@]}"

	# Unpacked and never installed, which would change how the host boots.
	rm -rf "$dir"
	suite_download "$source" "$dir/debs" "${own[@]}"
	# Its programs run on the host.
	suite_download "$suite" "$dir/debs" "$(grep '^linux-kbuild-' <<<"$packages")"
	mkdir -p "$dir/root/usr/lib"
	ln -s usr/lib "$dir/root/lib"
	for deb in "$dir"/debs/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$dir/root"
	done
	rm -r "$dir/debs"

	release=$(basename "$dir"/root/lib/modules/*)
	image=$(find "$dir/root" -type f \( -name 'vmlinuz*' -o -name "vmlinux-$release" \) -print -quit)
	if [ -n "$architecture" ]; then
		mv "$image" "$dir/vmlinux"
	else
		extract_vmlinux "$image" >"$dir/vmlinux"
	fi
	ln -s "root/usr/src/linux-headers-$release" "$dir/build"
	sed -i "s|\([ =]\)/usr/src/|\1$dir/root/usr/src/|g" "$dir/build/Makefile"
	keep_modules "$dir" "$release"
	finish_kernel "$dir" "$release"
}

build_debug_kernel() {
	local dir=$CACHE/kernels/debug lost
	local make=(make -s -C "$LINUX_SOURCE" O="$dir/build")
	need_packages gcc libc6-dev make flex bison bc libelf-dev kmod
	need_linux_source
	say "Building the debug kernel; this takes a while, once"
	mkdir -p "$dir/build"
	"${make[@]}" KCONFIG_ALLCONFIG="$GUEST/debug.config" allnoconfig >&2
	if lost=$(grep ^CONFIG "$GUEST/debug.config" | grep -vxFf "$dir/build/.config"); then
		die "the debug kernel did not take: $lost"
	fi
	"${make[@]}" -j"$JOBS" vmlinux modules >&2
	ln -sf build/vmlinux "$dir/vmlinux"
	local release
	release=$(cat "$dir/build/include/config/kernel.release")
	install -D -m 644 -t "$dir/lib/modules/$release" "$dir"/build/modules.{order,builtin*}
	finish_kernel "$dir" "$release"
}

finish_kernel() {
	ln -sfn "$1/build" "$1/lib/modules/$2/build"
	depmod -b "$1" "$2"
	echo "$2" >"$1/release"
}

# The stamp sums up what the kernel was made from, so a change there makes it again.
update_kernel() {
	local stamp=$CACHE/kernels/$1/stamp sum
	if [ "$1" = debug ]; then
		sum=$(grep ^CONFIG "$GUEST/debug.config" | cksum)
	else
		sum=$({ kernel_field "$1" 0 && grep -v '^#' "$GUEST/modules"; } | cksum)
	fi
	[ "$(cat "$stamp" 2>/dev/null)" != "$sum" ] || return 0
	if [ "$1" = debug ]; then
		build_debug_kernel
	else
		fetch_kernel "$1"
	fi
	echo "$sum" >"$stamp"
}

need_kernel() {
	check_kernel_name "$1"
	is_site_kernel "$1" || locked "kernel-$1" update_kernel "$1"
}

# kbuild KERNEL FOLDER [MAKE_ARGUMENT...]: builds a copy of the modules' source in FOLDER,
# since kbuild before 6.13 writes beside the source.
kbuild() {
	local suite compiler=() strict=-Werror
	need_packages rsync
	suite=$(kernel_field "$1" 2)
	[ -z "$suite" ] || compiler=(in_suite "$suite")
	# A site's headers may draw warnings from a compiler that is newer than they are.
	! is_site_kernel "$1" || strict=
	mkdir -p "$2"
	rsync -a --delete --exclude-from="$TOP/.gitignore" "$TOP"/{Kbuild,VERSION,kmod,include} "$2"
	"${compiler[@]}" make -s -j"$JOBS" -C "$CACHE/kernels/$1/build" M="$2" KCFLAGS=$strict \
		CONFIG_DEBUG_INFO_BTF_MODULES= CONFIG_PAHOLE_VERSION=0 \
		CROSS_COMPILE="$(kernel_tool "$1" '')" "${@:3}" modules >&2
}

# build_modules KERNEL plain|test: into build/modules/KERNEL/VARIANT.
build_modules() {
	local dir=$BUILD/modules/$1/$2 module copy options=()
	[ "$2" = plain ] || options=(MRWATCH_TEST=y)
	[ -d "$dir" ] || say "Building the modules for $1 ($2)"
	kbuild "$1" "$dir/source" "${options[@]}"
	while read -r module; do
		copy=$dir/${module##*/}
		[ "$copy" -nt "$module" ] || "$(kernel_tool "$1" objcopy)" --strip-debug "$module" "$copy"
	done < <(find "$dir/source" -name '*.ko')
}
