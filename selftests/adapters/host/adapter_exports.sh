#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The preload stands before every call of UCP and MPI that takes a buffer, and exports none of them.
. "$(dirname "$0")/../../support/tap.sh"
. "$MRW_TOP/selftests/adapters/mpi/exports.sh"

include=$(pkg-config --variable=includedir ucx)
libucp=$(pkg-config --variable=libdir ucx)/libucp.so

MPI_LIB=$(pkg-config --variable=libdir ompi-c)

# exports_only LIBRARY PATTERN
exports_only() {
	local names
	names=$(exported_by "$MRW_BUILD/lib/libmrwatch-$1.so.0" | sed 's/@.*//')
	[ -n "$names" ] && ! grep -vxE "(FABRIC|MRWATCH)_[A-Z0-9._]+|$2" <<<"$names"
}

# needs_only_libc LIBRARY: and no version of its symbols, which an older one would lack.
needs_only_libc() {
	! readelf -d "$MRW_BUILD/lib/$1.so.0" | grep -E 'NEEDED|VERNEED' |
		grep -vE '\[lib(c|dl|pthread)\.so'
}

library_needs_more() {
	! needs_only_libc libmrwatch
}

# newer_than_rhel_8 LIBRARY: prints the functions that it calls, and that glibc 2.28 lacks.
newer_than_rhel_8() {
	comm -23 <(nm -Du "$MRW_BUILD/lib/$1.so.0" | sed -nE 's/^ *U ([^@]*).*/\1/p' | sort -u) \
		<(nm -D --defined-only "$(cc -print-file-name=libc.so.6)" |
			sed -nE 's/.* ([^@]+)@+GLIBC_2\.(1?[0-9]|2[0-8])(\..*)?$/\1/p' | sort -u)
}

# loads_anywhere LIBRARY: packages bind every symbol at the start, also in a program without RDMA.
loads_anywhere() {
	ends 0 '' env LD_BIND_NOW=1 LD_PRELOAD="$MRW_BUILD/lib/libmrwatch-$1.so.0" true
}

check every_call_of_ucp_is_covered covers_ucx "$include" "$libucp"
check every_call_of_open_mpi_is_covered covers_mpi "$MPI_LIB/../include/mpi.h" "$MPI_LIB/libmpi.so"
check every_call_of_mpich_is_covered covers_mpi "$(pkg-config --variable=includedir mpich)/mpi_proto.h" \
	"$(pkg-config --variable=libdir mpich)/libmpich.so"
check another_call_is_not test "$(passing_by "$libucp" <<<$'ucp_put_nbi\nucp_worker_arm')" = ucp_worker_arm
check preload_exports_nothing_else exports_only preload \
	'__gmon_start__|__asan_default_options|mrw_(bind_object|log_target|preload_libfabric)'
check libfabric_exports_nothing_else exports_only libfabric \
	'fi_fabric|mrw_(libfabric_attach|log_target)'
for library in preload audit libfabric; do
	check "${library}_needs_only_libc" needs_only_libc "libmrwatch-$library"
	check "${library}_needs_nothing_new_of_it" ends 0 '' newer_than_rhel_8 "libmrwatch-$library"
	check "${library}_loads_without_a_stack" loads_anywhere "$library"
done
check another_need_is_noticed library_needs_more
check so_is_a_newer_function ends 0 '*fstatat*' newer_than_rhel_8 libmrwatch
finish
