#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# rpm installs, upgrades and removes the RPMs, with their dependencies, scriptlets and DKMS.
# It does so in Debian roots that are dressed up as RHEL, and thrown away. The two suites have
# different releases of rpm and DKMS.
# shellcheck disable=SC2317 # check calls the functions
. "$(dirname "$0")/../../support/tap.sh"
. "$(dirname "$0")/../../support/doctor.sh"
. "$(dirname "$0")/../../support/node.sh"

root=$CACHE/chroots/rpm.$$
trap 'as_root rm -rf --one-file-system "$root" "$work"' EXIT

# inside SCRIPT
inside() {
	enter_root "$root" 0:0 env -i HOME=/root PATH=/usr/sbin:/usr/bin \
		PKG_CONFIG_PATH=/usr/lib64/pkgconfig bash -ec "$1"
}

# The root has two kernels, and uname says that one of them is running.
make_root() {
	bootstrap "$1" "$root" --include=rpm,dkms,gcc,gcc-12,libc6-dev,libibverbs-dev,openssl,pahole,pkgconf
	as_root mkdir -p "$root"/{new,old,built,usr/lib/modules}
	as_root cp "$BUILD"/packages/rpm/*.{noarch,x86_64}.rpm "$root/new"
	as_root cp "$previous_packages"/*.{noarch,x86_64}.rpm "$root/old"
	as_root mv "$root"/new/mrwatch-modules-* "$root/built"
	as_root cp -a "$CACHE"/kernels/{6.1,6.12}/lib/modules/* "$root/usr/lib/modules"
	inside 'printf "%s\n" ID=rhel ID_LIKE=fedora >/etc/os-release
		echo /usr/lib64 >/etc/ld.so.conf.d/lib64.conf
		mv /usr/bin/uname /usr/bin/uname.real'
	as_root install /dev/stdin "$root/usr/bin/uname" <<-EOF
		#!/bin/sh
		[ "\$*" = -r ] && echo $running || exec uname.real "\$@"
	EOF
}

# rpm knows nothing of what dpkg installed, so an empty package provides that.
describe_root() {
	as_root tee "$root/root.spec" <<-'EOF'
		Name: root
		Version: 1
		Release: 1
		Summary: What the root has
		License: MIT
		Provides: dkms kmod /bin/sh /sbin/ldconfig /usr/bin/pkg-config pkgconfig(libibverbs) rtld(GNU_HASH)
		Provides: %(ls /usr/lib/*/lib{c,dl,ibverbs,pthread}.so.? | /usr/lib/rpm/elfdeps --provides | xargs)
		%description
		%files
	EOF
	inside 'ln -sf bash /bin/sh; rpmbuild -bb /root.spec; rpm -i /root/rpmbuild/RPMS/*/root-*.rpm'
}

# transact ARGUMENTS: rpm succeeds even if a scriptlet does not, so its words are judged too.
transact() {
	says 'status 0' '!scriptlet failed' '!Error!' '!is not built' -- inside "rpm $1"
}

# has_modules VERSION RELEASE...: modprobe would find that version of both, for each kernel.
has_modules() {
	local release module
	for release in "${@:2}"; do
		for module in mrwatch mrwatch_kdreg2; do
			ends 0 "$1" inside "modinfo -k $release -F version $module" &&
				ends 0 "$release *" inside "modinfo -k $release -F vermagic $module" || return
		done
	done
}

# dkms_has VERSION RELEASE...: and no other version.
dkms_has() {
	diff <(inside 'dkms status' | sort) \
		<(printf "mrwatch/$1, %s, x86_64: installed\n" "${@:2}" | sort) && has_modules "$@"
}

# Each of our files is as its package has it, and none is left from another version.
files_are_right() {
	inside 'rpm -Va' && diff <(inside 'rpm -qal' | grep -E '^/usr/(lib64|src)/[^/]*mrwatch[^/]*$' | sort) \
		<(inside 'ls -d /usr/{lib64,src}/*mrwatch*' | sort)
}

links_a_program() {
	# shellcheck disable=SC2016 # for the inner shell
	says "libmrwatch-verbs.so.0 => /usr/lib64/" "libmrwatch-preload.so.0 => /usr/lib64/" '!not found' 'status 0' \
		-- inside 'cc -o /tmp/cache /usr/share/doc/libmrwatch-devel*/cache.c \
			$(pkg-config --cflags --libs mrwatch-verbs mrwatch-mpi); ldd /tmp/cache'
}

leaves_nothing() {
	ends 0 '' inside "find /usr /etc /var/lib -xdev -name '*mrwatch*'
		! grep -ls mrwatch /etc/ld.so.cache /lib/modules/*/modules.dep"
}

check_suite() {
	# shellcheck disable=SC2016 # for the inner shell
	local erase='-e $(rpm -qa "*mrwatch*")'
	make_root "$1"
	check "$1.needs_its_dependencies" says 'dkms is needed' 'libibverbs.so.1()(64bit) is needed' '!status 0' \
		-- inside 'rpm -U /new/*'
	quietly describe_root

	check "$1.installs" transact '-U /new/*'
	check "$1.builds_for_each_kernel" dkms_has "$version" "$running" "$other"
	check "$1.files_are_right" files_are_right
	check "$1.the_command_finds_the_preload" says /usr/lib64/libmrwatch-preload.so.0 'status 0' \
		-- inside 'mrwatch run --print-env'
	check "$1.links_a_program" links_a_program
	check "$1.refuses_a_second_module" says conflicts '!status 0' -- inside 'rpm -U /built/*'

	check "$1.reinstalls" transact '--reinstall /new/mrwatch-dkms-*'
	check "$1.reinstalling_keeps_the_modules" dkms_has "$version" "$running" "$other"

	# The previous release builds only for the running kernel.
	check "$1.downgrades" transact '-U --oldpackage /old/*'
	check "$1.downgrading_brings_the_old_modules" dkms_has "$previous_version" "$running"

	check "$1.upgrades" transact '-U /new/*'
	check "$1.upgrading_brings_the_new_modules" dkms_has "$version" "$running" "$other"
	check "$1.upgrading_leaves_no_old_file" files_are_right

	check "$1.removes" transact "$erase"
	check "$1.removing_leaves_nothing" leaves_nothing

	check "$1.built_modules_install" transact '-U /built/*'
	check "$1.built_modules_are_found" has_modules "$version" "$running"
	check "$1.built_modules_are_removed" transact "$erase"
	check "$1.built_modules_leave_nothing" leaves_nothing

	inside 'rm /lib/modules/*/build'
	check "$1.says_that_headers_are_missing" says "is not built for $running" '!scriptlet failed' 'status 0' \
		-- inside 'rpm -U /new/mrwatch-dkms-*'
	check "$1.waits_for_headers" ends 0 "mrwatch/$version: added" inside 'dkms status'
	check "$1.unbuilt_source_is_removed" transact "$erase"
	check "$1.unbuilt_source_leaves_nothing" leaves_nothing
}

quietly "$TOP/run" kernel 6.1 6.12
version=$(<"$TOP/VERSION")
running=$(<"$CACHE/kernels/6.1/release") other=$(<"$CACHE/kernels/6.12/release")
package_previous_release rpm
quietly "$TOP/run" package rpm "$CACHE/kernels/6.1/build"
check_suite bookworm
check_suite trixie
finish
