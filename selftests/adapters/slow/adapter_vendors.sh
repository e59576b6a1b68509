#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# MPIs that hide their stacks: MVAPICH has them built in, and Intel MPI has its own provider.
. "$(dirname "$0")/../mpi/any_mpi.sh"

PARTS=(p2p nonblocking collective origin)

for stack in mvapich_ucx mvapich_libfabric intel_libfabric; do
	select_mpi conda "${stack%_*}" "${stack#*_}"
	check_cured "$stack" "$program" "${PARTS[@]}"
	check "${stack}_hits" holds 'steady_registrations < steady_transfers / 4'
	check_cured "${stack}_threads" "$program" threads
	with_ranks 4
	check_cured "${stack}_4_ranks" "$program" nonblocking collective
done

select_mpi conda intel libfabric
MRWATCH_MODE=uncached measure "${launcher[@]}" mrwatch run -- "$program" p2p
check intel_can_run_uncached holds 'corrupt == 0 && kernel > transfers'

# mpi4py looks for MPI_Send_c() and its kin, which MPICH has and Open MPI lacks.
for mpi in openmpi mpich; do
	select_mpi conda $mpi ucx
	check_cured "mpi4py_on_$mpi" "$PROGRAMS/conda/mpi4py-$mpi/bin/python" "$MRW_TOP/selftests/adapters/mpi/reuse.py"
done
finish
