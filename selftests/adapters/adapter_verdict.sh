#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What a job is told: whether it was protected, its rescues, and its summary.
. "$(dirname "$0")/mpi/any_mpi.sh"

MRWATCH_STATE_DIR=$(mktemp -d)
export MRWATCH_STATE_DIR

check_rescues debian ucx
check_rescues debian libfabric
check rescues_are_a_metric grep -x 'mrwatch_rescues_total{stack="ucx"} 10' <(mrwatch stat --prometheus)

measure mrwatch run --strict --report -- "$MRW_BUILD/selftests/audit/homemade_cache" apples pears
check a_cache_that_we_cannot_reach_is_not_protected said 1 \
	"$WHO verbs: not protected .*only watched.*'mrwatch audit'.* lost_while_held=[1-9]"

measure mrwatch run --report -- "$PROGRAMS/verbs" open slice half_a_line
check a_report_starts_a_line said 1 "$WHO verbs: not protected"
check after_the_programs_last_words said 1 '^half a line$'

measure mrwatch run -- valgrind --tool=none "$PROGRAMS/verbs" open slice
check valgrind_has_no_complaint said 0 'unhandled ioctl'
measure env LD_PRELOAD="$MRW_BUILD/lib/libmrwatch-preload.so.0" valgrind --tool=none "$PROGRAMS/verbs" open slice
check which_it_would_have said '[1-9]' 'unhandled ioctl'

select_mpi debian openmpi ucx
launcher=(mpirun.openmpi --allow-run-as-root --oversubscribe -n 1 --mca pml ob1 --mca btl "self,tcp" --mca btl_tcp_if_include lo)
measure "${launcher[@]}" mrwatch run --strict -- "$PROGRAMS/spawn"
check an_unprotected_child_gets_a_line said 1 "MPI_Comm_spawn starts are not protected; .* around the launcher"
check which_is_true holds 'child_has_preload == 0'
measure mrwatch run --strict -- "${launcher[@]}" "$PROGRAMS/spawn"
check and_whose_advice_works holds 'child_has_preload == 1 && lines == 0'
finish
