#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# One user fuzzes both devices and runs into every cap, while another user's MPI job runs.
# shellcheck disable=SC2317 # check calls the functions
. "$(dirname "$0")/../support/tap.sh"

[ -n "${MRW_KERNEL-}" ] || skip_all "not in the guest of ./run vm"
[ -e "$0.ready" ] || skip_all "its programs are built only by ./run test"
# shellcheck source=selftests/adapters/mpi/transports.sh
. "$MRW_TOP/selftests/adapters/mpi/transports.sh"

TESTS=$MRW_BUILD/selftests
CAP=/sys/module/mrwatch/parameters/max_user_bytes
work=$(mktemp -d)
chmod 777 "$work"

# as_user UID COMMAND...
as_user() {
	setpriv --reuid="$1" --regid="$1" --clear-groups env HOME="$work" "${@:2}"
}

# job UID NAME: its output goes to the file NAME.
job() {
	as_user "$1" mpirun.openmpi --oversubscribe --bind-to none -n 2 --mca mpi_yield_when_idle 1 \
		--mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any \
		mrwatch run --report -- "$TESTS/adapters/mpi/reuse-openmpi" p2p >"$work/$2" 2>&1 </dev/null
}

# figure NAME KEY
figure() {
	sed -n "s/^$2=//p" "$work/$1"
}

is_right() {
	cat "$work/$1"
	[[ $(figure "$1" transfers) -gt 0 && $(figure "$1" corrupt) = 0 ]] && ! grep warning "$work/$1"
}

# Compaction may touch a buffer at any time, and cost each rank one more.
registers_as_usual() {
	tail -n 30 "$work/alone" "$work/$1"
	[ -n "$(figure "$1" steady_registrations)" ] &&
		(($(figure "$1" steady_registrations) <= $(figure alone steady_registrations) + 2))
}

# The fuzzers take turns with the hoarder, since they need some memory to get anywhere.
abuse() {
	local program
	for program in kmod/helpers/hoarder kmod/fuzz_mrwatch kdreg2/fuzz_kdreg2 kmod/helpers/hoarder; do
		as_user 60001 "$TESTS/$program" || return
	done
}

abuser_ended_well() {
	cat "$work/abuse"
	[ "$1" = 0 ]
}

[ -e /dev/kdreg2 ] || insmod "$MRW_MODULE_DIR/mrwatch_kdreg2.ko"
usual=$(<$CAP)
trap 'echo "$usual" >$CAP' EXIT
# The same for both users, and low so that the hoarder meets it many times.
echo 8M >$CAP

job 60002 alone
check the_job_is_right_alone is_right alone

abuse >"$work/abuse" 2>&1 &
abuser=$!
# The job runs again and again until the abuser has done all its parts, or until a run goes wrong.
runs=1
while job 60002 abused && { is_right abused && registers_as_usual abused; } >/dev/null &&
	kill -0 $abuser 2>/dev/null; do
	runs=$((runs + 1))
done
wait $abuser
check the_abuser_met_only_documented_refusals abuser_ended_well $?
check the_job_is_right_beside_it is_right abused
check and_registers_as_usual registers_as_usual abused
echo "# the job ran $runs times beside the abuser"

# The control: a job whose own user has no room left does not pass for an undisturbed one.
echo 1 >$CAP
job 60002 refused
check a_refused_job_would_show ends 1 '*max_user_bytes*' is_right refused
finish
