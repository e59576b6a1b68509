#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Fortran, OpenSHMEM, and a profiler on either side of the preload.
. "$(dirname "$0")/mpi/any_mpi.sh"

select_mpi debian openmpi ucx
check_cured fortran "$PROGRAMS/reuse-fortran"
launcher+=(--mca spml ucx --mca atomic ucx)
with_ranks 4
check_cured openshmem "$PROGRAMS/shmem"

select_mpi debian openmpi libfabric
profiler=$PROGRAMS/profiler.so
check_stock profiled env LD_PRELOAD="$profiler" "$plain" p2p nonblocking
check_protected profiler_first env LD_PRELOAD="$profiler" mrwatch run -- "$plain" p2p nonblocking
check it_sees_every_send holds 'profiled_sends == stock_profiled_sends && profiled_sends > 0'
check_protected profiler_last mrwatch run -- "${PRELOADING[@]}" "$profiler" "$plain" p2p nonblocking
check and_so_it_does_there holds 'profiled_sends == stock_profiled_sends'
finish
