#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# ./run test counts rightly, and lets no kind of failure through.
. "$(dirname "$0")/../../support/tap.sh"

TESTS=$(mktemp -d)
trap 'rm -rf "$TESTS"' EXIT
printf '%s\n' 'skip 5.10,6.1 old.* not in these kernels' 'skip all unexplained' >"$TESTS/program.conf"
echo 'skips_of other' >>"$TESTS/program.conf"
echo 'skip 6.1 shared.* not in this kernel' >"$TESTS/other.conf"

# counts "PASSED FAILED SKIPPED" KERNEL SCRIPT: runs the script as a test program.
counts() {
	# shellcheck source=../../../scripts/lib/tap.sh
	. "$MRW_TOP/scripts/lib/tap.sh"
	printf '#!/bin/bash\n%s\n' "$3" >"$TESTS/program"
	chmod +x "$TESTS/program"
	judge "$2" 1 < <("$MRW_TOP/selftests/guest/run-programs" "$TESTS" "program:${limit:-60}" -- &&
		echo "@@ exit ${guest_status:-0}")
	[ "$passed $failed $skipped" = "$1" ]
}

check pass counts "2 0 0" 6.1 'echo 1..2; echo ok 1 a; echo ok 2 - b'
check failure counts "1 1 0" 6.1 'echo 1..2; echo ok 1 a; echo not ok 2 b'
check expected_skip counts "0 0 1" 6.1 'echo 1..1; echo "ok 1 old.a # SKIP"'
check skip_that_another_program_declares counts "0 0 1" 6.1 'echo 1..1; echo "ok 1 shared.a # SKIP"'
check skip_on_another_kernel counts "0 1 0" 6.12 'echo 1..1; echo "ok 1 old.a # SKIP"'
check skip_of_another_case counts "0 1 0" 6.1 'echo 1..1; echo "ok 1 new.a # SKIP"'
check skip_without_a_reason counts "0 1 0" 6.1 'echo 1..1; echo "ok 1 unexplained # SKIP"'
check whole_program_skips counts "0 1 0" 6.1 'echo "1..0 # SKIP"; exit 4'
check unexpected_pass counts "0 1 0" 6.1 'echo 1..1; echo "ok 1 a # XPASS"'
check stops_early counts "1 1 0" 6.1 'echo 1..2; echo ok 1 a'
check says_nothing counts "0 1 0" 6.1 true
check crashes_at_exit counts "1 1 0" 6.1 'echo 1..1; echo ok 1 a; kill -KILL $$'
limit=1 check hangs counts "0 1 0" 6.1 'exec sleep 60'
guest_status=125 check kernel_complains counts "1 1 0" 6.1 'echo 1..1; echo ok 1 a'
finish
