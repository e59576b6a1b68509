#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The preload, built under AddressSanitizer with UBSan and under ThreadSanitizer, in whole jobs.
. "$(dirname "$0")/../mpi/jobs.sh"

# The stacks are not instrumented, so ThreadSanitizer cannot see their locks.
export ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=ignore_noninstrumented_modules=1
declare -A RUNTIMES=([asan]=libasan.so.8:libubsan.so.1 [tsan]=libtsan.so.2)

is_clean() {
	holds "$1" && said 0 'Sanitizer|runtime error'
}

for kind in asan tsan; do
	preload=$PROGRAMS/$kind/lib/libmrwatch-preload.so.0
	OURS=(env LD_PRELOAD="${RUNTIMES[$kind]}:$preload")
	check "${kind}_is_built_in" grep -q "__${kind}_\(report_\)\?\(store\|write\)8" "$preload"

	measure "${OURS[@]}" "$PROGRAMS/libfabric" open changes steady bounded reopen threads recovery child close
	check "${kind}_libfabric" is_clean "changes_stale == 0 && threads_stale == 0 && $CACHED"
	measure "${OURS[@]}" "$PROGRAMS/ucx" init connect changes steady neighbours child cleanup
	check "${kind}_ucx" is_clean "changes_stale == 0 && $CACHED"
	measure "${OURS[@]}" MRWATCH_REPORT=1 "$PROGRAMS/verbs" open slice dlvsym hole unwritable again
	check "${kind}_verbs" is_clean 'lines >= 3'
	for transport in ucx libfabric; do
		select_mpi debian openmpi $transport
		parts=(p2p collective threads)
		if [ $kind = tsan ]; then
			measure "${launcher[@]}" env LD_PRELOAD="${RUNTIMES[tsan]}" "$plain" threads
			check "stock_${transport}_cannot_end_a_thread_under_tsan" ended 139 1 'signal 11'
			unset 'parts[2]'
			# UCX ends a thread of its own in MPI_Finalize.
			[ $transport != ucx ] || continue
		fi
		for reaper in 0 1; do
			measure "${launcher[@]}" "${OURS[@]}" MRWATCH_REAPER=$reaper "$plain" "${parts[@]}"
			check "${kind}_mpi_over_${transport}_reaper_$reaper" is_clean 'corrupt == 0'
		done
	done

	use_stacks debian
	for seed in {1..12}; do
		make_up_job "$seed"
		# A thread's stack goes through the hooks in libc after ThreadSanitizer has let go of it.
		[ $kind != tsan ] || mapfile -t steps < <(printf '%s\n' "${steps[@]#aside,}" | grep -vx join)
		# A sanitizer needs memory of its own, and cannot bear RTLD_DEEPBIND.
		MEMORY_MAX='' RDMA_OBJECTS='' both "${steps[@]/,deep,/,local,}"
		[[ $stock_results != stock_status=0\ * ]] || check "${kind}_seed_$seed" is_clean "!$protected || corrupt == 0"
	done
done
finish
