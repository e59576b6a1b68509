# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For scripts that run on node1 of ./run vm --cluster. Jobs are those of an ordinary user.
# shellcheck source=selftests/adapters/mpi/launch.sh
. "$MRW_TOP/selftests/adapters/mpi/launch.sh"
# shellcheck source=selftests/support/doctor.sh
. "$MRW_TOP/selftests/support/doctor.sh"

RSH=$MRW_TOP/selftests/guest/rsh
LAUNCH_SECONDS=60
SRUN=("${AS_NOBODY[@]}" srun --chdir=/tmp -N 2)
cd /tmp || exit

on_both() {
	"$RSH" node2 "$1" &
	"$RSH" node1 "$1" && wait $!
}

# The environments from conda-forge may lie below a private home.
folder=$(readlink -e "$PROGRAMS/conda/openmpi" || readlink -e "$PROGRAMS/conda/mpich")
on_both "folder=$folder; while [ -n \"\$folder\" ]; do chmod o+x \$folder; folder=\${folder%/*}; done"

# select_job SOURCE MPI TRANSPORT: as select_mpi, but for a rank on each node. It sets "srun" and
# "mpirun", and "settings" to the variables that choose the transport under srun.
# shellcheck disable=SC2034 # for the caller
select_job() {
	local i
	select_mpi "$@"
	settings=(env MPIR_CVAR_CH4_NETMOD="${3/libfabric/ofi}")
	if [ "$2" = mpich ]; then
		srun=("${settings[@]}" "${SRUN[@]}" --mpi=pmi2)
		mpirun=("${settings[@]}" "${launcher[3]}" -launcher rsh -launcher-exec "$RSH"
			-hosts "node1,node2" -n 2)
		return
	fi
	for i in "${!launcher[@]}"; do
		[ "${launcher[i]}" != --mca ] || settings+=("OMPI_MCA_${launcher[i + 1]}=${launcher[i + 2]}")
	done
	srun=("${settings[@]}" "${SRUN[@]}")
	mpirun=("${launcher[@]}" --mca plm_rsh_agent "$RSH" --mca plm_ssh_agent "$RSH" -H "node1,node2")
}

# lower_the_limit NODE: as a site's own unit for slurmd may have it.
lower_the_limit() {
	"$RSH" "$1" "sed 's/^LimitMEMLOCK=.*/LimitMEMLOCK=64K/' /lib/systemd/system/slurmd.service \
		>/etc/systemd/system/slurmd.service && systemctl daemon-reload && systemctl restart slurmd" &&
		await_slurmd "$1"
}

await_slurmd() {
	until "$RSH" "$1" scontrol show slurmd &>/dev/null; do sleep 0.5; done
}
