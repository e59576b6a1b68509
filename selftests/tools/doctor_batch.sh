#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Each batch system gets its own fix, from doctor and in the line of a failed job. The daemons here
# are processes with the right names; cluster_advice and doctor_grid_engine run real ones.
. "$(dirname "$0")/../support/doctor.sh"
use_private_mounts "$@"

LINEAGE=$(dirname "$0")/helpers/lineage
CGROUP=/sys/fs/cgroup/system.slice
UNIT=snap.slurm.slurmd.service
for folder in /etc/{security,pam.d,systemd} /var/spool /run; do
	mount -t tmpfs tmpfs "$folder"
done

below() {
	"$LINEAGE" "$@" -- mrwatch doctor
}

job_below() {
	"$LINEAGE" "$@" -- mrwatch run -- "$(dirname "$0")/../../examples/cache"
}

# start_daemon NAME KIB: as root, until stop_daemon. Sets "daemon".
start_daemon() {
	# shellcheck disable=SC2016 # for the inner shell
	coproc prlimit --memlock=$(($2 * 1024)) sh -c 'printf %s "$0" >/proc/$$/comm && echo $$ && read -r _' "$1"
	read -r daemon <&"${COPROC[0]}"
}

stop_daemon() {
	kill "$daemon" && wait
}

# Pastes doctor's commands, but for the one that needs systemd, and prints the daemon's limit.
follow_advice() {
	below "$@" | tee /dev/stderr | advice | grep -v ^systemctl | bash -e &&
		grep 'locked memory' "/proc/$daemon/limits" | tr -s ' '
}

check grid_engine says 'execd_params H_MEMORYLOCKED=infinity' '!ulimit -l' '!restart' \
	-- below sge_execd=64 sge_shepherd
check grid_engine_setting says 'comes from sge_shepherd' 'H_MEMORYLOCKED=infinity' \
	-- below sge_execd=unlimited sge_shepherd job=64
check grid_engine_line says "set 'execd_params H_MEMORYLOCKED=infinity'" -- job_below sge_execd=64 sge_shepherd

mkdir -p /run/pbs/lib/init.d && echo PBS_EXEC=/run/pbs >/run/pbs.conf
printf 'ulimit -l 64' >/run/pbs/lib/init.d/limits.pbs_mom
start_daemon pbs_mom 64
PBS_CONF_FILE=/run/pbs.conf check pbs says 'can kill running jobs, unless you drain the node first (pbsnodes -o' \
	'!systemctl' 'locked memory unlimited unlimited' -- follow_advice pbs_mom=64
stop_daemon
check pbs_keeps_it_in_its_file ends 0 $'ulimit -l 64\nulimit -l unlimited' cat /run/pbs/lib/init.d/limits.pbs_mom
check pbs_line says 'limits.pbs_mom; a restart can kill running jobs, so drain the node first' \
	-- job_below pbs_mom=64
mkdir /var/spool/torque
check torque says 'jobs of Torque' 'script that starts pbs_mom' '!limits.pbs_mom' -- below pbs_mom=64

# slurmstepd is neither below slurmd nor in its unit.
start_daemon slurmd 64
mkdir -p $CGROUP/$UNIT /etc/systemd/system/$UNIT.d /run/systemd/system/service.d
echo "$daemon" >$CGROUP/$UNIT/cgroup.procs
touch /etc/systemd/system/$UNIT.d/override.conf /run/systemd/system/service.d/zzz-site.conf
check slurm_line says "LimitMEMLOCK=infinity for $UNIT" "follow 'mrwatch doctor'" -- job_below slurmstepd=64
check slurm_in_another_unit says "/etc/systemd/system/$UNIT.d/" '!systemctl restart' \
	'only with UsePAM=1 in slurm.conf' '!does not reach' 'locked memory unlimited unlimited' \
	-- follow_advice slurmstepd=64
last=$(basename -a /{etc,run}/systemd/system/*.d/* | LC_ALL=C sort | tail -n 1)
check drop_in_is_read_last grep -x LimitMEMLOCK=infinity "/etc/systemd/system/$UNIT.d/$last"

# slurmd has no limit now, so PAM gave slurmstepd the one that it has.
echo '* - memlock 64' >/etc/security/limits.conf
check pam_that_is_not_set_up says 'though the batch daemon slurmd has unlimited' 'Try a new job' \
	-- below slurmstepd=64
echo 'session required pam_limits.so' | tee /etc/pam.d/{slurm,lsf} >/dev/null
check slurm_with_pam says 'With UsePAM=1' 'Change the value at /etc/security/limits.conf:1' '!prlimit' \
	-- below slurmstepd=64
stop_daemon
rmdir $CGROUP/$UNIT $CGROUP

check lsf_with_pam says 'With USE_PAM_CREDS=y' 'Change the value at /etc/security/limits.conf:1' \
	-- below sbatchd=unlimited res=64
check lsf_line says 'with USE_PAM_CREDS=y' 'limits.conf' -- job_below sbatchd=unlimited res=64
check lsf_with_both_low says 'limits.conf:1 gives the same limit' 'badmin hclose' "'sbatchd|res'" \
	-- below sbatchd=64 res
check htcondor says 'comes from condor_master' 'condor_off -peaceful' 'does not reach the jobs of HTCondor' \
	-- below condor_master=64 condor_startd condor_starter
check flux says 'comes from flux-broker-17' 'flux resource drain' -- below flux-broker-17=64 flux-imp flux-shell
check pals_has_no_claim_about_pam says 'comes from palsd' 'prlimit' '!reach' -- below palsd=64
check flux_inside_a_job says 'comes from slurmstepd' '!Flux' -- below slurmstepd=64 bash flux-broker-0 flux-shell
finish
