#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Under Debian's Grid Engine a job fails for its limit, and runs once doctor's fix has been pasted.

# Installing the packages would start their daemons, so the host only downloads them.
if [ -z "${MRW_KERNEL-}" ]; then
	. "$MRW_TOP/selftests/support/node.sh"
	prepare_suite bookworm
	suite_download bookworm "$work" gridengine-{common,client,master,exec}
	"$TOP/run" vm --no-build --timeout 280 -- "$(realpath "$0")" "$work"
	exit
fi
. "$(dirname "$0")/../../support/tap.sh"
. "$(dirname "$0")/../../support/doctor.sh"

export SGE_ROOT=/var/lib/gridengine SGE_CELL=default SGE_SINGLE_LINE=1
SPOOL=/var/spool/gridengine
PATH=/usr/lib/gridengine:$PATH
mkdir -m 1777 /run/jobs && cd /run/jobs || exit

# set_params HOST VALUE
set_params() {
	local others
	others=$(qconf -sconf "$1" | grep -v ^execd_params)
	printf '%s\nexecd_params %s\n' "$others" "$2" >"$1" && qconf -Mconf "$1"
}

start_grid_engine() {
	local package
	for package in "$1"/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -xC / --keep-directory-symlink --exclude={doc,man}
	done
	mkdir -p $SGE_ROOT/default/common $SPOOL/{qmaster/job_scripts,spooldb,execd}
	sed s/sgeadmin/none/ /usr/share/gridengine/default-bootstrap >$SGE_ROOT/default/common/bootstrap
	echo guest >$SGE_ROOT/default/common/act_qmaster
	# sge_execd asks for changes of configuration with each report of its load.
	sed -i 's/^load_report_time .*/load_report_time 00:00:02/' /usr/share/gridengine/default-configuration
	/usr/share/gridengine/scripts/init_cluster $SGE_ROOT default $SPOOL/spooldb root
	sge_qmaster
	until qconf -as guest; do sleep 1; done
	qconf -ssconf | sed -E 's/^(schedule_interval) .*/\1 0:0:1/' >scheduler && qconf -Msconf scheduler
	qconf -sq | sed -E 's/^(qname) .*/\1 all.q/; s/^(hostlist) .*/\1 guest/; s/^(slots) .*/\1 4/
		s/^(load_thresholds|pe_list) .*/\1 NONE/' >queue && qconf -Aq queue
	set_params global 'KEEP_ACTIVE=false,NOTIFY_KILL=none'
	echo 'mailer /bin/true' >guest && qconf -Aconf guest
	prlimit --memlock=65536 sge_execd
}

submit() {
	"${NOBODY[@]}" env HOME=/run/jobs qsub -cwd -V -j y -b y -shell n "$@"
}

# job COMMAND...: prints its output, and returns its status.
job() {
	local status=0
	rm -f output
	submit -sync y -o output "$@" >/dev/null || status=$?
	cat output
	return "$status"
}

program() {
	job "$MRW_BUILD/bin/mrwatch" run -- "$MRW_BUILD/examples/cache"
}

follow_advice() {
	job "$MRW_BUILD/bin/mrwatch" doctor | tee /dev/stderr | advice >fix
	[ -s fix ] && bash -e fix
}

# await_limit KIB: until sge_execd has read a change.
await_limit() {
	for _ in {1..10}; do
		[ "$(job /bin/sh -c 'ulimit -l')" != "$1" ] || return 0
	done
	return 1
}

(set -e && start_grid_engine "$1") &>setup.log
check grid_engine_runs_a_job ends 0 64 job /bin/sh -c 'ulimit -l'
[ $tap_status = 0 ] || { sed 's/^/# /' setup.log && finish; }
submit -o /dev/null /bin/sleep 1000 >/dev/null

check job_fails_and_its_line_has_the_fix says 'comes from sge_execd' \
	'execd_params H_MEMORYLOCKED=infinity' '!status 0' -- program
check fix_can_be_pasted follow_advice
check it_reaches_the_node await_limit unlimited
check job_then_runs says '2 hits, 2 misses' 'status 0' -- program
check other_parameters_stay says 'KEEP_ACTIVE=false,NOTIFY_KILL=none' -- qconf -sconf

set_params guest S_MEMORYLOCKED=32K,H_MEMORYLOCKED=128K,KEEP_ACTIVE=false 2>&1 | sed 's/^/# /'
check a_host_has_a_low_setting_of_its_own await_limit 32
check job_fails_again says 'comes from sge_shepherd' 'H_MEMORYLOCKED=infinity' '!status 0' -- program
check same_fix_can_be_pasted follow_advice
check it_replaces_the_setting await_limit unlimited
check job_runs_again says '2 hits, 2 misses' 'status 0' -- program
check running_job_was_left_alone pgrep -f '^/bin/sleep 1000'
finish
