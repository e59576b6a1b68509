#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The libraries, the adapters and the command, built with a toolchain like RHEL 8's, and run on its
# glibc and libibverbs. Tests that are built as usual then run on those libraries of ours.
# shellcheck disable=SC2317 # check calls the functions
. "$(dirname "$0")/../../support/tap.sh"
. "$(dirname "$0")/../../support/doctor.sh"

OLD=$MRW_BUILD/rhel8
TESTS=(cache/cache_verbs diagnosis/cause_codes monitor/monitor_api promise/cases_stale)

on_old_glibc() {
	local libc=$1/x86_64-conda-linux-gnu/sysroot/lib64
	"$libc/ld-linux-x86-64.so.2" --library-path "$libc:$1/lib:$OLD/lib" "${@:2}"
}

in_the_guest() {
	local test
	export MRWATCH_ADAPTER_DIR=$OLD/lib
	export -f on_old_glibc
	check verify says 'no stale key after 10 kinds' 'status 0' \
		-- on_old_glibc "$1" "$OLD/bin/mrwatch" doctor --verify
	check preload says 'verbs: not protected (its registrations are only watched' 'status 0' -- on_old_glibc "$1" "$OLD/bin/mrwatch" run --report -- \
		env OLD="$OLD" bash -c 'on_old_glibc "$@"' - "$1" "$OLD/examples/cache"
	check audit says 'audit: stale key' -- on_old_glibc "$1" "$OLD/bin/mrwatch" audit -- \
		env OLD="$OLD" bash -c 'on_old_glibc "$@"' - "$1" "$OLD/demo/homemade_cache" apples pears
	export LD_LIBRARY_PATH=$OLD/lib:$1/lib
	for test in "${TESTS[@]}"; do
		check "${test#*/}.uses_them" says "$OLD/lib/libmrwatch.so" "$1/lib/libibverbs.so" \
			-- ldd "$MRW_BUILD/selftests/$test"
		check "${test#*/}" "$MRW_BUILD/selftests/$test"
	done
	finish
}

# The headers of the stacks, Slurm and libdw are the host's, without the rest of its /usr/include.
builds() {
	mkdir -p "$OLD/stacks/rdma"
	ln -sft "$OLD/stacks" /usr/include/{uc[mpst],slurm,elfutils,{dwarf,gelf,libelf}.h} &&
		ln -sft "$OLD/stacks/rdma" /usr/include/rdma/{f*.h,providers} &&
		make -s -j"$(nproc)" -C "$MRW_TOP" O="$OLD" CC="$1/bin/x86_64-conda-linux-gnu-gcc" \
			CPPFLAGS="-isystem $1/include -isystem $OLD/stacks" \
			LDFLAGS="-L$1/lib -Wl,-rpath-link,$1/lib" all demo
}

[ -z "${MRW_KERNEL-}" ] || in_the_guest "$1"
prefix=$("$MRW_TOP/run" conda rhel8)
check builds says 'status 0' '!Skipping' '!warning' -- builds "$prefix"
check builds_the_tests "$MRW_TOP/run" test --kernel 6.12 --build "${TESTS[@]}"
check passes "$MRW_TOP/run" vm --no-build -- "$(realpath "$0")" "$prefix"
finish
