#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# mrwatch doctor finds where a low limit came from, and gives the fix for that place.
# shellcheck disable=SC2317 # check calls the functions
. "$(dirname "$0")/../support/doctor.sh"
use_private_mounts "$@"

LINEAGE=$(dirname "$0")/helpers/lineage
CGROUP=/sys/fs/cgroup
mount -t tmpfs tmpfs /etc/security
mount -t tmpfs tmpfs /etc/pam.d
echo '* - memlock unlimited' >/etc/security/limits.conf
touch -d 2001-01-01 /etc/security/limits.conf

below() {
	"$LINEAGE" "$@" -- mrwatch doctor --need 1M
}

# in_cgroup PATH COMMAND...
in_cgroup() {
	mkdir -p "$CGROUP/$1"
	(echo $BASHPID >"$CGROUP/$1/cgroup.procs" && "${@:2}") | cat
	(cd $CGROUP && rmdir -p "$1" 2>/dev/null) || true
}

check batch_daemon_that_init_started says \
	'FAIL  memlock      soft 64 KiB, hard 64 KiB, pinned 0 bytes, requested 1 MiB' \
	'the hard limit of 64 KiB comes from pbs_mom (pid' 'a batch daemon' \
	'ulimit -l unlimited' '!ulimit -S' \
	'memlock unlimited (/etc/security/limits.conf:1), but soft 64 KiB and hard 64 KiB are in force' \
	'FAIL  trial        rxe0: registering 1 MiB' 'pbs_mom  <- origin' 'exit 1' \
	-- below --orphan pbs_mom=64 bash mpirun
check same_daemon_with_the_fix says 'All checks pass' '!origin' 'exit 0' \
	-- below --orphan pbs_mom=unlimited bash mpirun
check brief_line says 'guest: fail; limit 64 KiB from sge_execd; memlock hard-limit; origin' \
	'; trial memlock-hard'$'\nexit 1' \
	-- "$LINEAGE" --orphan sge_execd=64 sge_shepherd bash -- mrwatch doctor --brief
check soft_limit_alone says 'the soft limit is too low' 'ulimit -S -l hard' \
	'the soft limit of 64 KiB comes from pbs_mom' -- below --orphan pbs_mom=64/unlimited bash
check limit_of_zero says 'hard 0 bytes' 'the locked-memory limit is 0' -- below --orphan mockd=0
check unknown_daemon says 'comes from mockd (pid' 'script that starts mockd' \
	-- below --orphan mockd=64 worker
init_limits=$(prlimit --pid 1 --memlock --raw --noheadings --output HARD)
check limit_that_init_has_too says 'comes from mockd (pid' \
	-- "$LINEAGE" --orphan "mockd=$((init_limits / 1024))" worker -- mrwatch doctor --need 1G

check systemd_unit says 'comes from trainer (pid' 'LimitMEMLOCK=infinity' \
	'kills everything that the service runs' "systemctl restart 'train@2.service'" \
	-- in_cgroup system.slice/train@2.service below --orphan trainer=64 worker
check batch_daemon_in_a_unit says 'the batch daemon slurmd' "/etc/systemd/system/slurmd.service.d" \
	-- in_cgroup system.slice/slurmd.service below --orphan slurmstepd=64 bash
check users_manager says 'user@.service' '!systemctl restart' \
	-- in_cgroup user.slice/user@7.service/app.slice/x.service below systemd=128 terminal=64
check slurm_propagation says 'comes from slurmstepd' 'PropagateResourceLimitsExcept=MEMLOCK' \
	-- below --orphan slurmstepd=unlimited slurm_script=64
check wrapper_script says 'comes from job.sh (pid' 'whose parent pbs_mom' 'has unlimited' \
	'a restart of job.sh, which may kill what it runs' \
	-- below --orphan pbs_mom=unlimited job.sh=64 mpirun
check prlimit_on_the_command_line says 'was set when bash (pid' 'bash itself has unlimited' \
	'bash  <- origin' '!restart' '!from mrwatch' \
	-- "$LINEAGE" bash=unlimited -- prlimit --memlock=8388608 mrwatch doctor
check prlimit_in_brief says 'limit 8 MiB from bash;' \
	-- "$LINEAGE" bash=unlimited -- prlimit --memlock=8388608 mrwatch doctor --brief
check adopted_by_init says 'started this command' '!restart mrwatch' '!restart of mrwatch' -- below --orphan =64

check container_of_its_own says 'whatever started this command' '!from mrwatch' '--ulimit' \
	-- unshare --pid --fork --mount-proc "$LINEAGE" =64 -- mrwatch doctor
check container_from_inside says 'the first process of a container' '--ulimit memlock=-1:-1' \
	-- unshare --pid --fork --mount-proc "$LINEAGE" tini=64 sshd bash -- mrwatch doctor
check container_from_outside says 'comes from python (pid' '--ulimit memlock=-1:-1' \
	-- below --orphan containerd-shim=unlimited python=64

printf '%s\n' '# session required pam_limits.so' '@include common' >/etc/pam.d/sshd
echo 'session required pam_unix.so' >/etc/pam.d/common
check login_without_pam_limits says 'comes from sshd' '/etc/pam.d/sshd does not load pam_limits' \
	-- below --orphan sshd=64 sshd bash
printf 'session\t[success=ok default=bad]\tpam_limits.so\n' >>/etc/pam.d/common
check login_that_skips_pam says 'UsePAM yes' '!does not load' -- below --orphan sshd=64 sshd bash
touch -d tomorrow /etc/security/limits.conf
check login_older_than_the_file says 'changed after this session began' \
	-- below --orphan sshd=64 sshd bash
echo '* - memlock 512' >/etc/security/limits.conf
check login_limited_by_the_file says "Change the value at /etc/security/limits.conf:1" \
	'512, which is in KiB and means 512 KiB' -- below --orphan sshd=unlimited sshd=512 bash
rm /etc/security/limits.conf
check login_without_a_line says '* - memlock unlimited' -- below --orphan login=64 bash
mkdir /etc/security/limits.d
echo '* - memlock 32' | tee /etc/security/limits.d/{rdma,10-old.conf,10-old.conf.bak} >/dev/null
echo '* - memlock 64' >/etc/security/limits.d/20-new.conf
check folder_of_limits says 'means 64 KiB (/etc/security/limits.d/20-new.conf:1)' '!.bak' \
	"limits.d/rdma:1: the line is ignored: the file's name" -- below login=64

# On RHEL 8 the option belongs to the PID namespace, and only a remount sets it.
check hidden_ancestors says 'that /proc hides' \
	-- unshare --mount-proc --pid --fork sh -c 'mount -o remount,hidepid=2 /proc && "$@"' - \
	"$LINEAGE" mockd=64 -- mrwatch doctor
finish
