#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# From the previous release's packages to today's under a running job, the reload, and the way back.

if [ -z "${MRW_KERNEL-}" ]; then
	. "$(dirname "$0")/../../support/node.sh"
	package_previous_release deb
	quietly "$TOP/run" package deb
	need_dkms_package
	"$TOP/run" vm --no-build --no-module --timeout 3000 -- "$(realpath "$0")" "$dkms_package" \
		"$previous_packages" "$BUILD/packages/deb" "$previous_version"
	exit
fi
. "$(dirname "$0")/../../adapters/mpi/checks.sh"
. "$MRW_TOP/selftests/support/doctor.sh"

PATH=/usr/sbin:/usr/bin
old=$2 new=$3 old_version=$4 version=$(<"$MRW_TOP/VERSION")
select_mpi debian openmpi ucx

install_from() {
	dpkg -i "$1"/{libmrwatch0,mrwatch-adapters,mrwatch-tools,mrwatch-dkms}_*.deb
}

# check_job NAME VERDICT: the previous release says "active" where this one says "protected".
check_job() {
	measure "${launcher[@]}" mrwatch run --report -- "$program" p2p
	check "$1_is_coherent" holds 'transfers > 0 && corrupt == 0'
	check "$1_is_served" said 2 "$WHO ucx [0-9.]+: $2.*: watched=[1-9]"
}

# Succeeds if both hold watches. It stops them before it looks, or they could end in between.
stop_ranks() {
	pkill -STOP -x reuse-openmpi &&
		[ "$(mrwatch stat | grep -cE '^ *[0-9]+ mrwatch +[1-9].* reuse-openmpi$')" = 2 ]
}

# job_ended_well STATUS
job_ended_well() {
	cat /run/job.out
	[ "$1" = 0 ]
}

reloads_as() {
	modprobe -r mrwatch && modprobe mrwatch && [ "$(</sys/module/mrwatch/version)" = "$1" ]
}

modules=$(readlink -f "/lib/modules/$(uname -r)")
rm "/lib/modules/$(uname -r)" /var/lib/man-db/auto-update
cp -a "$modules" /lib/modules
dpkg -i "$1" >/dev/null
check the_release_installs install_from "$old"
check and_loads reloads_as "$old_version"

# The job is stopped once its ranks hold watches, and then runs the program once more.
mapfile -t parts < <(yes p2p | head -n 40)
# shellcheck disable=SC2016 # for the inner shell
mrwatch run --report -- sh -c '"$@" && "$@"' - "${launcher[@]}" "$program" "${parts[@]}" &>/run/job.out &
until stop_ranks || ! kill -0 $!; do
	pkill -CONT -x reuse-openmpi
	sleep 0.2
done
check a_job_is_running stop_ranks
check in_its_first_run test "$(grep -c ^corrupt= /run/job.out)" = 0
check the_upgrade_installs install_from "$new"
check the_module_cannot_go_yet says 'in use' 'status 1' -- modprobe -r mrwatch
check doctor_says_to_reload says "the loaded module, $old_version, is not the installed one" "is $version" \
	-- mrwatch doctor
pkill -CONT -x reuse-openmpi
wait $!
check the_job_ends_well job_ended_well $?
check with_both_its_runs_coherent test "$(grep -cx corrupt=0 /run/job.out)" = 2
check_job a_new_job_on_the_old_module protected

check the_reload_succeeds reloads_as "$version"
check doctor_is_content says '!is not the installed one' "mrwatch $version reports" -- mrwatch doctor
check_job a_job_on_the_new_module protected

check the_way_back_installs install_from "$old"
check_job an_old_job_on_the_new_module active
check and_reloads reloads_as "$old_version"
check_job a_job_as_before active
finish
