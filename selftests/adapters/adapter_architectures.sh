#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The preload has thunks and relocations of its own for each architecture. On those whose guests
# have no MPI, jobs that call UCX and libfabric directly show that they work.
. "$(dirname "$0")/mpi/jobs.sh"

for stack in ucx libfabric; do
	for mode in local global lazy deep; do
		both "open,$mode,$PROGRAMS/job_$stack.so" map,0,1,256 send,0,0 send,0,0 raw,0,1 send,0,0 send,0,0
		check "a_${mode}_${stack}_is_protected" holds 'stock_corrupt == 2 && corrupt == 0'
		check "a_${mode}_${stack}_replaces_one_key" holds 'kernel == stock_kernel + 1 && lines == 0'
	done
done
finish
