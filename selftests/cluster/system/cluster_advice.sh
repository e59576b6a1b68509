#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Under Slurm and systemd a job fails for its limit, and runs once doctor's fix has been pasted.
[ -n "${MRW_KERNEL-}" ] || exec "$MRW_TOP/run" vm --cluster --no-build --timeout 900 -- "$(realpath "$0")"
. "$(dirname "$0")/../../support/tap.sh"
. "$(dirname "$0")/../../support/doctor.sh"

UNIT=snap.slurm.slurmd.service
UNITS=/etc/systemd/system
JOB=("${NOBODY[@]}" srun --chdir=/tmp -N 1 -w node1)
cd /tmp || exit

program() {
	"${JOB[@]}" mrwatch run -- "$MRW_BUILD/examples/cache"
}

restart_slurmd() {
	systemctl daemon-reload && systemctl restart $UNIT
	until scontrol show slurmd &>/dev/null; do sleep 0.5; done
}

follow_advice() {
	"${JOB[@]}" mrwatch doctor | tee /dev/stderr | advice >fix
	[ -s fix ] && bash -e fix
}

# A site's own unit, under another name. Without KillMode=process, restarting it kills the jobs.
systemctl stop slurmd
grep -v ^KillMode /lib/systemd/system/slurmd.service >$UNITS/$UNIT
mkdir $UNITS/$UNIT.d
printf '[Service]\nLimitMEMLOCK=32K\n' >$UNITS/$UNIT.d/override.conf
printf '[Service]\nLimitMEMLOCK=64K\n' >$UNITS/$UNIT.d/zzz-site.conf
restart_slurmd
check job_fails_and_its_line_names_the_unit says 'limit of 64 KiB' "LimitMEMLOCK=infinity for $UNIT" \
	'!status 0' -- program

scontrol update PartitionName=all OverSubscribe=FORCE
"${NOBODY[@]}" sbatch --quiet -w node1 -o /dev/null --wrap 'exec sleep 1000'
until pgrep -f '^sleep 1000' >/dev/null; do sleep 0.5; done
check fix_can_be_pasted follow_advice
check job_then_runs says '2 hits, 2 misses' 'status 0' -- program
check running_job_was_left_alone pgrep -f '^sleep 1000'
restart_slurmd
check control_a_restart_kills_it ends 1 '' pgrep -f '^sleep 1000'
check fix_outlasts_the_restart says '2 hits, 2 misses' 'status 0' -- program

echo UsePAM=1 >>/etc/slurm/slurm.conf
printf '%s required pam_permit.so\n' auth account >/etc/pam.d/slurm
echo 'session required pam_limits.so' >>/etc/pam.d/slurm
echo '* - memlock 64' >/etc/security/limits.conf
restart_slurmd
check job_fails_under_pam says 'with UsePAM=1 in slurm.conf, pam_limits sets it' '!status 0' -- program
check doctor_names_the_line says "Change the value at /etc/security/limits.conf:1 to 'unlimited'" \
	'!LimitMEMLOCK' -- "${JOB[@]}" mrwatch doctor
sed -i 1s/64/unlimited/ /etc/security/limits.conf
check job_runs_without_a_restart says '2 hits, 2 misses' 'status 0' -- program

# examine SETTING: doctor on a service that has it.
examine() {
	printf '[Service]\nType=exec\nExecStart=sleep 1000\nLimitMEMLOCK=infinity\n%s\n' "$1" >"$UNITS/train.service"
	systemctl daemon-reload && systemctl restart train
	mrwatch doctor --pid "$(systemctl show -P MainPID train)"
}

check private_devices says 'FAIL  rdma' 'For train.service, set PrivateDevices=no' -- examine PrivateDevices=yes
check that_fix_works says 'ok    view' 'status 0' -- examine PrivateDevices=no
check closed_device_policy says 'FAIL  rdma' "'DeviceAllow=/dev/infiniband/uverbs0 rw'" -- examine DevicePolicy=closed
check that_fix_works_too says 'ok    rdma' -- examine $'DevicePolicy=closed\nDeviceAllow=/dev/infiniband/uverbs0 rw'
finish
