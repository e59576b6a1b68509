#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Checks the models exhaustively with spin. For each safeguard, spin must also find the
# counter-example when it is removed.
#
# MRW_MODEL_CHANGES sets the number of mapping changes (default 2).
. "$(dirname "$0")/../support/tap.sh"

WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
cd "$WORK" || exit
CHANGES=${MRW_MODEL_CHANGES:-2}

# search OPTIMISATION MODEL [MACRO...]: leaves the verifier's report in "report".
search() {
	local macros=("CHANGES=$CHANGES" "${@:3}")
	rm -f report
	spin "${macros[@]/#/-D}" -a "$MRW_TOP/selftests/model/$2.pml" &&
		cc "$1" -w -DSAFETY -DNOFAIR -o pan pan.c &&
		./pan -m100000 -n -w22 -c"${stop_after:-1}" | awk '!seen[$0]++' | tee report
}

# holds MODEL [MACRO...]
holds() {
	search -O1 "$@" && grep -q 'errors: 0$' report &&
		! grep -qE 'Search not completed|depth too small' report
}

# breaks ASSERTION MODEL MACRO...
breaks() {
	search -O0 "${@:2}" && grep -q "assertion violated.*$1" report
}

prove() {
	check "$1" holds "${@:2}"
	awk '/states, stored/ { print "#", $1, "states" }' report
}

prove words protocol
check words.a_hit_is_reached breaks ' 0 ' protocol REACH_HIT
check words.a_revalidated_hit_is_reached breaks ' 0 ' protocol REACH_REVALIDATED_HIT
for safeguard in REVOKE_AT_START INFLIGHT_WAIT SEQUENCE_CHECK CHECK_AFTER_REGISTERING \
	BAN_ON_REVALIDATING_ACROSS_WINDOW FAULT_BEFORE_MATCH; do
	check "words.stale_without_${safeguard,,}" breaks forbidden protocol "NO_$safeguard"
done

prove events protocol EVENTS
check events.a_hit_is_reached breaks ' 0 ' protocol EVENTS REACH_HIT
for safeguard in CHECK_AFTER_REGISTERING OVERFLOW_RESCAN; do
	check "events.stale_without_${safeguard,,}" breaks forbidden protocol EVENTS "NO_$safeguard"
done

prove holds holds
check holds.a_release_at_put_is_reached breaks 'state!=' holds REACH_RELEASE_AT_PUT
# That leaks entries too, so search on past the first error.
stop_after=0 check holds.released_early_without_membarrier breaks registered holds NO_MEMBARRIER
check holds.released_early_without_recheck breaks registered holds NO_RECHECK_AFTER_HOLD
check holds.leaked_if_put_checks_first breaks 'state!=' holds NO_CHECK_AFTER_LETTING_GO
check holds.used_after_destroy_without_leaving_mark breaks destroyed holds NO_LEAVING_MARK
finish
