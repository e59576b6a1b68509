#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# mrwatch stat on the files of figures: true ones, and ones that a hostile user made.
# shellcheck disable=SC2317 # check calls the functions
. "$(dirname "$0")/../../support/tap.sh"
. "$(dirname "$0")/../../support/doctor.sh"

PATH=$(dirname "$0")/../../../bin:$(dirname "$0")/../helpers:$PATH
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
export MRWATCH_STATE_DIR=$WORK/state
FILE=$MRWATCH_STATE_DIR/mrwatch-2-$EUID

afresh() {
	rm -rf "$MRWATCH_STATE_DIR" && mkdir "$MRWATCH_STATE_DIR"
}

# start ARGUMENT...: a writer that runs until stop. Sets PID.
start() {
	coproc figures "$@"
	read -r PID <&"${COPROC[0]}"
}

stop() {
	local input=${COPROC[1]}
	exec {input}>&-
	wait
}

# holds JQ_CONDITION [OPTION...]
holds() {
	timeout 20 mrwatch stat --json "${@:2}" >"$WORK/json" && head -c 3000 "$WORK/json" &&
		jq -en "input | def total(name): .totals[] | select(.stack == name);
			def ranks: [.processes[] | select(.job)]; $1" "$WORK/json"
}

# With single blanks between the columns.
squeezed() {
	mrwatch stat "$@" 2>&1 | tr -s ' '
}

# Valid UTF-8, without control characters or a change of direction.
prints_plain_text() {
	mrwatch stat "$@" >"$WORK/text" && iconv -f UTF-8 -t UTF-8 "$WORK/text" >/dev/null &&
		[ -s "$WORK/text" ] &&
		! LC_ALL=C grep -aP '[\x00-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80\xae' "$WORK/text"
}

series() {
	mrwatch stat --prometheus | grep -v '^#' | cut -d' ' -f1
}

# ignores REASON: and counts nothing from the file.
ignores() {
	says "$1" 'status 0' -- timeout 20 mrwatch stat &&
		holds '.ignored_files == 1 and .others == [] and total("ucx").registrations == 0'
}

afresh
check nothing_yet holds '.others == [] and .ignored_files == 0 and all(.totals[]; .registrations == 0)'
check no_tables_without_figures says '!STACK' '!TOTAL' -- mrwatch stat
SERIES=$(series)

start run 3
check running_rank holds "ranks[] | select(.pid == $PID) | .state == \"running\" and .job == \"0042\" and
	.rank == \"0\" and .uid == $EUID and .device == \"none\" and .contexts == 0 and .stacks == "'[
	{ stack: "verbs", version: null, hooks: "none", reason: null, registrations: 0,
	  protected: false, rescues: null, lost_while_held: 0,
	  why_unprotected: "its registrations are not watched; \u0027mrwatch doctor\u0027 checks the module",
	  failures: { "memlock-hard": 3, hole: 1 }, hits: null, invalidated: 0, watched: 0,
	  unwatched: 0, unseen: 0, pinned_bytes: 0, peak_pinned_bytes: 0 },
	{ stack: "ucx", version: "1.22.0", hooks: "replaced", reason: null, registrations: 17,
	  protected: true, why_unprotected: null, rescues: 2, lost_while_held: 1,
	  failures: {}, hits: 900, invalidated: 5, watched: 16, unwatched: 1, unseen: 0,
	  pinned_bytes: 3145728, peak_pinned_bytes: 7340032 },
	{ stack: "openmpi", version: "9.9", hooks: "stock", reason: "the release is \"unknown\"",
	  protected: false, why_unprotected: "the release is \"unknown\"", rescues: null, lost_while_held: 0,
	  registrations: 0, failures: {}, hits: null, invalidated: 0, watched: 0, unwatched: 0,
	  unseen: 0, pinned_bytes: 0, peak_pinned_bytes: 0 }]'
check every_rank_once holds '(ranks | map(.rank) | sort) == ["0", "1", "2"] and .others == []'
check running_rank_in_text says "$PID running 0042 0 ucx protected 17 0 900 5 2 3 MiB 7 MiB solver" \
	'verbs not protected 0 4 - 0 -' 'failures: 3 memlock-hard, 1 hole' 'openmpi 9.9: the release is "unknown"' \
	$'\nucx 3 51 0 2700 15 6 9 MiB' 'failures: 9 memlock-hard, 3 hole' '!libfabric' -- squeezed
check job_summary says $'3 ranks on '"$HOSTNAME"$', 3 running\n' $'ucx 1.22.0: protected in 3 ranks\n' \
	'51 registrations, 6 rescues, 3 lost their pages while held, 0 failures; a rank pinned at most 7 MiB' \
	'openmpi 9.9: not protected in 3 of 3 ranks: the release' '12 failures (9 memlock-hard) (3 hole)' \
	'!libfabric' 'status 0' -- mrwatch stat --job 0042
check job_in_json holds '(ranks | length) == 3' --job 0042
check another_job_in_json holds '.processes == [] and .others == []' --job 004
check another_job says "no process of job '004'" 'status 2' -- mrwatch stat --job 004
check one_process says "$PID running" '!0042 1 ' '!TOTAL' -- squeezed --pid "$PID"
check metrics_before says 'mrwatch_processes_without_hits{stack="libfabric"} 0' -- squeezed --prometheus
echo >&"${COPROC[1]}" && read -r <&"${COPROC[0]}"
check figures_are_live holds '.processes[0].stacks[1] | .hooks == "added" and .registrations == 1000' \
	--pid "$PID"
check metrics says $'mrwatch_processes{stack="ucx"} 3\n' $'mrwatch_pinned_bytes{stack="ucx"} 9437184\n' \
	$'mrwatch_registrations_total{stack="ucx"} 51\n' $'mrwatch_hits_total{stack="ucx"} 2700\n' \
	$'mrwatch_invalidations_total{stack="ucx"} 15\n' $'mrwatch_unwatched_total{stack="ucx"} 3\n' \
	$'mrwatch_registration_failures_total{stack="verbs",cause="memlock-hard"} 9\n' \
	'mrwatch_processes_without_hits{stack="libfabric"} 1' 'mrwatch_processes_without_hits{stack="ucx"} 0' \
	$'mrwatch_rescues_total{stack="ucx"} 6\n' $'mrwatch_lost_while_held_total{stack="ucx"} 3\n' \
	'mrwatch_processes_unprotected{stack="verbs"} 3' 'mrwatch_processes_unprotected{stack="ucx"} 0' \
	'mrwatch_processes_with_stock_hooks{stack="openmpi"} 3' -- squeezed --prometheus
check metrics_stand_alone says 'takes no other option' 'status 2' -- mrwatch stat --prometheus --json
stop
check exited_is_left_out holds "ranks == [] and all(.others[]; .pid != $PID)"
check exited_on_request holds '.others | length == 1 and .[0].state == "exited"' --all --pid "$PID"
check ended_pid_needs_all says 'does not exist' 'status 2' -- mrwatch stat --pid "$PID"

afresh
figures kill 40
check killed holds '.others | length == 40 and
	all(.state == "killed" and .name == "solver" and .stacks[1].pinned_bytes == 3145728)'
check killed_pin_nothing holds 'total("ucx") | .processes == 0 and .pinned_bytes == 0 and .hits == 36000'
check killed_in_text says 'killed 0042' 'and 8 more that were killed' -- squeezed
check killed_in_the_summary says '40 ranks on' ', 40 killed' -- mrwatch stat --job 0042
check all_the_killed test "$(squeezed --all | grep -c ' killed .* ucx ')" = 40

# Ranks that exit while stat reads must not pass for killed.
none_is_killed() {
	local writer
	figures exit 1100 &
	writer=$!
	while kill -0 "$writer" 2>/dev/null; do
		mrwatch stat --json | jq -e 'all(.others[]; .state != "killed")' >/dev/null || return
	done
	wait "$writer"
}
afresh
check exits_during_a_sample none_is_killed
check totals_outlive_the_slots holds '(.others | length) == 1024 and
	total("ucx").registrations == 1100 * 17 and total("verbs").failures.hole == 1100' --all

afresh
start hostile $$
check hostile_slot holds '.others[0] | .started == 0 and (.stacks | length == 4 and
	all(.hooks == "unknown" and .registrations == 9007199254740991 and
	    (.reason | length <= 231) and (.failures | has("none") | not)))'
check false_pid_is_not_believed holds "ranks == [] and .others[0].pid == $$ and .others[0].state == \"running\""
check hostile_text prints_plain_text
check hostile_summary prints_plain_text --job "$(jq -r '.others[0].job' "$WORK/json")"
check hostile_json prints_plain_text --json
check hostile_slot_adds_no_series test "$(series)" = "$SERIES"
check series_are_distinct test -z "$(series | sort | uniq -d)"
stop

for seed in 1 2; do
	figures noise $seed >"$FILE"
	check noise_$seed holds '.ignored_files == 0 and (.others | length > 400)' --all
	check noise_as_text_$seed prints_plain_text --all
done

# GOOD is a true file, so that only the fault under test can keep it from being counted.
afresh
figures kill 1
GOOD=$WORK/good
mv "$FILE" "$GOOD"
cp -p "$GOOD" "$FILE"
check control_is_counted holds '.ignored_files == 0 and total("ucx").registrations == 17'
truncate -s -1 "$FILE"
check too_short ignores 'wrong size'
truncate -s 1T "$FILE"
check too_long ignores 'wrong size'
: >"$FILE"
check just_made holds '.ignored_files == 0'
cp "$GOOD" "$FILE" && chmod 666 "$FILE"
check open_to_all ignores 'others may write'
afresh && mkfifo "$FILE"
check fifo ignores 'not a regular file'
afresh && mkdir "$FILE"
check folder ignores 'not a regular file'
afresh && ln -s "$GOOD" "$FILE"
check symbolic_link ignores 'not a regular file'
afresh && ln "$GOOD" "$FILE"
check hard_link ignores 'another name'
afresh && cp -p "$GOOD" "$MRWATCH_STATE_DIR/mrwatch-2-$((EUID + 1))"
check name_of_another_user ignores 'not named after its owner'
afresh && cp -p "$GOOD" "$MRWATCH_STATE_DIR/mrwatch-2-0$EUID"
check second_spelling_of_the_uid ignores 'not named after its owner'
afresh && touch "$MRWATCH_STATE_DIR/mrwatch-2-"$'\033[2J'{1..50}
check flood_of_hostile_names test "$(mrwatch stat 2>&1 | grep -c 'mrwatch-2-?\[2J')" = 10

survives_truncation() {
	local status
	while [ ! -e "$WORK/enough" ]; do cat "$GOOD" >"$FILE"; done &
	mrwatch stat --json --watch=0.001 | head -n 60 | jq -es 'length == 60 and
		all(.totals[2].registrations | . == 0 or . == 17)'
	status=$?
	touch "$WORK/enough" && wait
	return "$status"
}
afresh && cp -p "$GOOD" "$FILE"
check truncated_while_read survives_truncation

rm -r "$MRWATCH_STATE_DIR"
check missing_folder says "ignoring $MRWATCH_STATE_DIR: No such file" 'status 0' -- mrwatch stat
finish
