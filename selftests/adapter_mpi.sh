#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Debian's MPI stacks corrupt data as they are, and do not under mrwatch run.
. "$(dirname "$0")/mpi/checks.sh"

check_mpi debian mpich ucx around p2p collective one_sided threads
check_mpi debian openmpi ucx inside p2p collective one_sided threads
# The one-sided component that runs over libfabric refuses MPI_THREAD_MULTIPLE.
check_mpi debian openmpi libfabric around p2p collective one_sided
check_mpi debian openmpi libfabric inside threads
finish
