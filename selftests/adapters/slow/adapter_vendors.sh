#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# MPIs that bring their own stacks, or have them built in; and mpi4py.
. "$(dirname "$0")/../mpi/any_mpi.sh"

PARTS=(p2p nonblocking collective origin)

for stack in mvapich_ucx mvapich_libfabric builtin_libfabric intel_libfabric; do
	select_mpi conda "${stack%_*}" "${stack#*_}"
	check_cured "$stack" "$plain" "${PARTS[@]}"
	check_cured "${stack}_threads" "$plain" threads
	with_ranks "$([ $stack = intel_libfabric ] && echo 8 || echo 4)"
	check_cured "${stack}_more_ranks" "$plain" nonblocking collective
done

select_mpi conda intel libfabric
MRWATCH_MODE=uncached measure "${launcher[@]}" mrwatch run -- "$plain" p2p
check intel_can_run_uncached holds 'corrupt == 0 && kernel > transfers'

# mpi4py looks for MPI_Send_c() and its kin, which MPICH has and Open MPI lacks.
for mpi in openmpi mpich; do
	select_mpi conda $mpi ucx
	check_cured "mpi4py_on_$mpi" "$PROGRAMS/conda/mpi4py-$mpi/bin/python" "$MRW_TOP/selftests/adapters/mpi/reuse.py"
done
finish
