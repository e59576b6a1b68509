#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The guests' side of ./run demo cluster. It fails unless each step ends as it says.
. "$MRW_TOP/selftests/support/cluster.sh"

# step TITLE SHOWN_COMMAND COMMAND...
step() {
	printf '\n%s\n$ %s\n' "$1" "$2"
	measure "${@:3}"
}

show_transfers() {
	eval "$results"
	# shellcheck disable=SC2154 # from the results
	echo "$corrupt of $transfers transfers were corrupt"
	holds "$1" >/dev/null || holds "$1" || exit
}

echo "Two nodes under Slurm, joined by soft-RoCE. On node2, slurmd's unit allows 64 KiB of locked memory."
lower_the_limit node2 || exit
step 'Which node is it?' 'srun -N 2 mrwatch doctor --brief' "${SRUN[@]}" mrwatch doctor --brief
sort <<<"$printed"
grep -q '^node2: fail' <<<"$printed" && ! grep -q '^node1: fail' <<<"$printed" || exit
step 'And why?' 'srun -w node2 mrwatch doctor' "${SRUN[@]}" -N 1 -w node2 mrwatch doctor
grep -v '^srun: ' <<<"$printed" | grep -A 5 '^FAIL  origin'
printf '\n%s\n' 'Following that advice on node2.'
"$RSH" node2 "$(advice <<<"$printed")" && await_slurmd node2 || exit

select_job debian openmpi ucx
step 'An Open MPI job frees and reuses its buffers by raw system calls.' 'srun -N 2 ./app' \
	"${srun[@]}" "$program" p2p
show_transfers 'corrupt > 0'
on_both "echo optional $MRW_BUILD/lib/mrwatch/spank.so >/etc/slurm/plugstack.conf.d/mrwatch.conf"
step 'The same job, with the plug-in for Slurm.' 'srun -N 2 --mrwatch=on ./app' \
	"${srun[@]}" --mrwatch=on "$program" p2p
show_transfers 'transfers > 0 && corrupt == 0'
