#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# MPI jobs across two nodes, by srun and by mpirun; the switch for Slurm; and doctor's advice.
# shellcheck disable=SC2016 # code for inner shells
[ -n "${MRW_KERNEL-}" ] || exec "$MRW_TOP/run" vm --cluster --no-build --timeout 2400 -- "$(realpath "$0")"
. "$(dirname "$0")/../../adapters/mpi/checks.sh"
. "$MRW_TOP/selftests/support/cluster.sh"

PLUG_IN=$MRW_BUILD/lib/mrwatch/spank.so
PRELOAD=$MRW_BUILD/lib/libmrwatch-preload.so.0
COHERENT='transfers > 0 && corrupt == 0 && packets > 100'

plug_in() {
	on_both "echo optional $* >/etc/slurm/plugstack.conf.d/mrwatch.conf"
}

# check_covered NAME HOOKS COMMAND...
check_covered() {
	measure env MRWATCH_REPORT=1 "${@:3}" "$program" p2p
	check "$1_is_coherent" holds "$COHERENT"
	check "$1_serves_both_nodes" said 2 "$WHO $adapter [0-9.]+: protected.*: watched=[1-9].* hooks=$2"
}

# sees EXPECTED COMMAND...: the preloads and the switches that the command's task has.
SHOW='echo $LD_PRELOAD ${MRWATCH_KEEP_HOOKS:+keep} ${MRWATCH_RUN_STRICT:+strict} ${MRWATCH_OFF:+off}'
sees() {
	ends 0 "$1" "${@:2}" sh -c "$SHOW"
}

plug_in "$PLUG_IN"
# Debian's MPICH is built for UCX alone.
for stack in debian_openmpi_{ucx,libfabric} debian_mpich_ucx conda_{mpich_libfabric,openmpi_ucx}; do
	# shellcheck disable=SC2086 # three words
	select_job ${stack//_/ }
	measure "${srun[@]}" "$program" p2p
	check "${stack}_corrupts_stock" holds 'corrupt > 0'
	check_covered "${stack}_srun" "$(hooks_of "$adapter")" "${srun[@]}" --mrwatch=on
	check_covered "${stack}_mpirun" "$(hooks_of "$adapter")" "${AS_NOBODY[@]}" mrwatch run -- "${mpirun[@]}"
done

select_job debian openmpi ucx
one=("${SRUN[@]}" -N 1)
check_covered mpirun_with_x added "${AS_NOBODY[@]}" mrwatch run -- "${mpirun[@]}" -x HOME
check off_unless_the_site_says_so sees '' "${one[@]}"
check a_wrong_choice_is_named ends 255 "*'of' is not on, off, strict or audit*" "${one[@]}" --mrwatch=of true
measure "${srun[@]}" --mrwatch=audit "$program" p2p
check audit_finds_the_stale_key ended 99 '[1-9][0-9]*' "$WHO audit: stale key"

plug_in "$PLUG_IN" default=on
check_covered default_on added "${srun[@]}"
check a_job_opts_out_by_the_option sees off "${one[@]}" --mrwatch=off
check or_by_the_variable sees off env MRWATCH_OFF=1 "${one[@]}"
check the_users_preload_stays sees "libm.so.6:$PRELOAD keep" env LD_PRELOAD=libm.so.6 "${one[@]}"
# batch OPTION STEP_OPTION
batch() {
	"${AS_NOBODY[@]}" sbatch --quiet --wait -w node1 -o /tmp/batch.out ${1:+"$1"} \
		--wrap "srun $2 sh -c '$SHOW'" && cat /tmp/batch.out
}
check a_step_inherits_from_sbatch ends 0 "$PRELOAD strict" batch --mrwatch=strict ''
check or_opts_out ends 0 off batch '' --mrwatch=off
check or_opts_in ends 0 "$PRELOAD" batch --mrwatch=off --mrwatch=on

"$RSH" node2 rmmod mrwatch
measure env MRWATCH_REPORT=1 "${srun[@]}" --mrwatch=on "$program"
check a_node_without_the_module_runs_as_stock said 1 '^mrwatch: node2:.* warning: no stack is protected'
check and_the_other_is_served said 1 '^mrwatch: node1:.* ucx [0-9.]+: protected'
measure "${AS_NOBODY[@]}" mrwatch run -- "${mpirun[@]}" "$program"
check likewise_under_mpirun said 1 '^mrwatch: node2:.* warning: no stack is protected'
measure "${srun[@]}" --kill-on-bad-exit --mrwatch=strict "$program"
check unless_it_is_strict ended '1[0-9][0-9]' 1 '^mrwatch: node2:.* stopping, as --strict asks'

on_both "install -D $PLUG_IN /run/broken/mrwatch/spank.so"
plug_in /run/broken/mrwatch/spank.so default=on
check a_missing_preload_stops_no_job ends 0 '*cannot preload*runs without it*ran' "${one[@]}" echo ran
check unless_that_is_strict ends 125 '*stops, as strict asks*' "${one[@]}" --mrwatch=strict true
plug_in "$PLUG_IN" defualt=on
check nor_does_a_misspelt_default ends 0 "*ignoring 'defualt=on'*ran" "${one[@]}" echo ran
plug_in /nonexistent/spank.so default=on
check nor_a_missing_plug_in ends 0 '*ran' "${one[@]}" echo ran
check no_node_is_drained ends 0 '' sinfo -h -R
"$RSH" node2 "insmod $MRW_MODULE_DIR/mrwatch.ko && chmod 666 /dev/mrwatch"

lower_the_limit node2
measure "${SRUN[@]}" mrwatch doctor --brief
check doctor_finds_the_one_node ended 1 1 '^node[12]: fail; limit 64 KiB'
measure "${one[@]}" -w node2 mrwatch doctor
check its_advice_can_be_followed "$RSH" node2 "set -e; $(advice <<<"$printed" | grep . || echo false)"
await_slurmd node2
measure "${SRUN[@]}" mrwatch doctor --brief
check and_cures_the_node said 2 '^node[12]: [a-z]+; limit unlimited'
finish
