#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Under mrwatch run, no job that is made up from a seed does worse than stock.
# Usage: adapter_seeds.sh [debian|conda FIRST LAST]
. "$(dirname "$0")/../mpi/jobs.sh"

# A job takes about two seconds. Some never end, even stock, and would take most of the run's time:
# a second copy of conda's UCX, opened after a global one, allocates until it is killed.
LAUNCH_SECONDS=20

check_seeds() {
	use_stacks "$1"
	for ((seed = $2; seed <= $3; seed++)); do
		check_seed $seed
	done
}

if [ $# = 3 ]; then
	check_seeds "$@"
else
	check_seeds debian 101 200
	check_seeds conda 201 300
fi
finish
