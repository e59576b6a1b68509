#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Under mrwatch run, no job on Debian's stacks does worse than stock: some chosen, and some made up.
. "$(dirname "$0")/mpi/jobs.sh"

check_rows debian
for seed in {1..12}; do
	check_seed "$seed"
done
finish
