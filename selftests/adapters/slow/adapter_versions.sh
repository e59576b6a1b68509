#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Each adapter on older and newer releases of its stack than Debian's.
. "$(dirname "$0")/../mpi/checks.sh"
. "$MRW_TOP/selftests/adapters/mpi/exports.sh"

while read -r release; do
	version=${release#*-} lib=$PROGRAMS/conda/$release/lib
	# The releases come without their dependencies, and borrow the newest one's.
	libraries=(env LD_LIBRARY_PATH="$lib:$PROGRAMS/conda/openmpi/lib")
	case $release in
	libfabric*)
		version=${version%.*}
		check_libfabric "$release" "${libraries[@]}" "$PROGRAMS/libfabric"
		measure env MRWATCH_REPORT=1 LD_PRELOAD="$MRW_BUILD/lib/libmrwatch-libfabric.so.0" \
			"${libraries[@]}" "$PROGRAMS/libfabric" open steady count
		# A purge from another thread can corrupt the cache of 2.6.
		threads=2
		[ "$version" != 2.6 ] || threads=1
		check "${release}_has_a_purger_only_if_safe" holds "count_threads == $threads"
		;;
	ucx-*)
		check_probe "$release" ucx "${libraries[@]}" "$PROGRAMS/ucx" init connect
		measure mrwatch run --report -- "${libraries[@]}" "$PROGRAMS/ucx" init connect \
			unwatchable unseen_calls
		check "${release}_is_coherent_under_dlsym" holds 'unseen_calls_stale == 0'
		check "${release}_leaves_unwatchable_memory_uncached" holds \
			"unwatchable_stale == 0 && unwatchable_registrations >= $REPEATS"
		check "${release}_is_covered" covers_ucx "$lib/../include" "$lib/libucp.so.0" "${libraries[@]}"
		;;
	openmpi-*)
		check_probe "$release" openmpi "${libraries[@]}" "$PROGRAMS/grdma" \
			"$lib/libopen-pal.so" create
		;;
	esac
	check "${release}_was_the_one_loaded" said 1 " $version: protected"
done <"$PROGRAMS/releases"
finish
