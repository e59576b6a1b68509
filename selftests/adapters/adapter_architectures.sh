#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The preload has thunks and relocations of its own for each architecture. On those whose guests
# have no MPI, jobs that call UCX and libfabric directly show that they work.
. "$(dirname "$0")/mpi/jobs.sh"

send_twice=("send,0,0" "send,0,0")

for stack in ucx libfabric; do
	for mode in local global lazy deep; do
		steps=("open,$mode,$PROGRAMS/job_$stack.so" "map,0,1,256" "${send_twice[@]}" "raw,0,1" "${send_twice[@]}")
		measure mrwatch run --report -- "$JOB" "${steps[@]}"
		check "a_${mode}_${stack}_is_right" holds 'corrupt == 0 && packets > 0'
		check "a_${mode}_${stack}_is_told" active 1 $stack "$(hooks_of $stack)"

		# There libfabric's own monitor is userfaultfd, which sees this change too.
		[ "$stack $MRW_KERNEL" != "libfabric ppc64el" ] || continue
		both "${steps[@]}"
		check "a_${mode}_${stack}_corrupts_stock" holds 'stock_corrupt == 2'
		check "a_${mode}_${stack}_replaces_one_key" holds 'kernel == stock_kernel + 1 && lines == 0'
	done
done
finish
