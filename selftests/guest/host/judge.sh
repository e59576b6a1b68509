#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# ./run test counts rightly, and lets no kind of failure through.
. "$(dirname "$0")/../../support/tap.sh"

TESTS=$(mktemp -d)
trap 'rm -rf "$TESTS"' EXIT
cat >"$TESTS/program.conf" <<EOF
skip 5.10,6.1 old.a too old
skip 6.1 old.variant.* too old
skip 6.1 wide.* too old
skip 6.1 - too old
skip rhel-9.6 vendor.a too odd
skip all unexplained
skips_of other
EOF
echo 'skip 6.1 shared.a too old' >"$TESTS/other.conf"

# site_kernel NAME DEFINITION...: its version.h has these.
site_kernel() {
	printf '#define %s\n' 'LINUX_VERSION_CODE 331264' "${@:2}" |
		install -D /dev/stdin "$CACHE/kernels/site-$1/build/include/generated/uapi/linux/version.h"
}

CACHE=$TESTS
site_kernel plain
site_kernel 9.2 'RHEL_MAJOR 9' 'RHEL_MINOR 2'
site_kernel 9.6 'RHEL_MAJOR 9' 'RHEL_MINOR 6'

# counts "PASSED FAILED SKIPPED" KERNEL SCRIPT: runs the script as a test program.
counts() {
	# shellcheck source=../../../scripts/lib/tap.sh
	. "$MRW_TOP/scripts/lib/tap.sh"
	printf '#!/bin/bash\n%s\n' "$3" >"$TESTS/program"
	chmod +x "$TESTS/program"
	judge "$2" 1 "${resembles-}" < <("$MRW_TOP/selftests/guest/run-programs" "$TESTS" "program:${limit:-60}" -- &&
		echo "@@ exit ${guest_status:-0}")
	[ "$passed $failed $skipped" = "$1" ]
}

# judges "PASSED FAILED SKIPPED" KERNEL RESULT: for a program whose one line is "ok 1 RESULT".
judges() {
	counts "$1" "$2" "echo 1..1; echo 'ok 1 $3'"
}

check pass counts "2 0 0" 6.1 'echo 1..2; echo ok 1 a; echo ok 2 - b'
check failure counts "1 1 0" 6.1 'echo 1..2; echo ok 1 a; echo not ok 2 b'
check expected_skip judges "0 0 1" 6.1 'old.a # SKIP too old'
check skip_of_a_variant judges "0 0 1" 6.1 'old.variant.a # SKIP too old'
check skip_that_another_program_declares judges "0 0 1" 6.1 'shared.a # SKIP too old'
check skip_on_another_kernel judges "0 1 0" 6.12 'old.a # SKIP too old'
check skip_of_another_case judges "0 1 0" 6.1 'old.ab # SKIP too old'
check skip_of_another_variant judges "0 1 0" 6.1 'old.variants.a # SKIP too old'
check skip_of_a_whole_fixture judges "0 1 0" 6.1 'wide.a # SKIP too old'
check skip_of_every_variant judges "0 1 0" 6.1 'wide.variant.a # SKIP too old'
check skip_for_another_reason judges "0 1 0" 6.1 'old.a # SKIP needs root'
check skip_for_a_longer_reason judges "0 1 0" 6.1 'old.a # SKIP too old, or not root'
check skip_that_gives_no_reason judges "0 1 0" 6.1 'old.a # SKIP'
check skip_declared_without_a_reason judges "0 1 0" 6.1 'unexplained # SKIP'
check declared_skip_that_runs judges "0 1 0" 6.1 old.a
check skip_on_its_rhel judges "0 0 1" site-9.6 'vendor.a # SKIP too odd'
check skip_on_another_rhel judges "0 1 0" site-9.2 'vendor.a # SKIP too odd'
check rhel_skip_on_another_site_kernel judges "0 1 0" site-plain 'vendor.a # SKIP too odd'
resembles=6.1 check site_kernel_inherits_a_skip judges "0 0 1" site-plain 'old.a # SKIP too old'
resembles=6.1 check site_kernel_needs_no_skip judges "1 0 0" site-plain old.a
check whole_program_skips counts "0 1 0" 6.12 'echo "1..0 # SKIP too old"; exit 4'
check whole_program_skips_as_declared counts "0 0 1" 6.1 'echo "1..0 # SKIP too old"; exit 4'
check whole_program_skips_for_another_reason counts "0 1 0" 6.1 'echo "1..0 # SKIP needs root"; exit 4'
check unexpected_pass counts "0 1 0" 6.1 'echo 1..1; echo "ok 1 a # XPASS"'
check stops_early counts "1 1 0" 6.1 'echo 1..2; echo ok 1 a'
check says_nothing counts "0 1 0" 6.1 true
check crashes_at_exit counts "1 1 0" 6.1 'echo 1..1; echo ok 1 a; kill -KILL $$'
limit=1 check hangs counts "0 1 0" 6.1 'exec sleep 60'
guest_status=125 check kernel_complains counts "1 1 0" 6.1 'echo 1..1; echo ok 1 a'
finish
