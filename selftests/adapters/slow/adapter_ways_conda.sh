#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Linking, the plug-in and rescues, with Open MPI 5, MPICH 5 and libfabric 2.6.
. "$(dirname "$0")/../mpi/any_mpi.sh"

check_ways_in conda
for transport in ucx libfabric grdma; do
	check_rescues conda $transport
done
select_mpi conda mpich libfabric
check_stock mpich "$plain" p2p one_sided
check_protected mpich_plug_in env FI_PROVIDER_PATH="$PLUG_IN_FOLDER" "$plain" p2p one_sided
finish
