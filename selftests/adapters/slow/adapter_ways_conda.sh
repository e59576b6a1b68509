#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Linking and the plug-in, with Open MPI 5, MPICH 5 and libfabric 2.6.
. "$(dirname "$0")/../mpi/any_mpi.sh"

check_ways_in conda
select_mpi conda mpich libfabric
check_stock mpich "$program" p2p one_sided
check_protected mpich_plug_in env FI_PROVIDER_PATH="$PLUG_IN_FOLDER" "$program" p2p one_sided
check and_libc_is_intact holds 'patched == 0'
finish
