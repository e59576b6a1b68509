#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The io_uring example reads the right bytes through the cache, and wrong ones without it.
. "$(dirname "$0")/../support/tap.sh"
. "$(dirname "$0")/../support/doctor.sh"

EXAMPLE=$(realpath -e "$(dirname "$0")/../../examples/io_uring") || skip_all "the example is not built"
WORK=$(mktemp -d -p "${MRW_SCRATCH:-/tmp}")
trap 'rm -rf "$WORK"' EXIT
cd "$WORK" && chmod 755 . || exit
# The second takes three reads, and the third none.
head -c 5000 /dev/urandom >first
head -c 2500000 /dev/urandom >second
touch third
cat first second third first >expected

# copies [OPTION]: says where the output first differs from the files.
copies() {
	"$EXAMPLE" "$@" first second third first >copy && cmp copy expected
}

registrations() {
	MRWATCH_LOG=debug "$EXAMPLE" first second third first 2>&1 >/dev/null | grep -c ': register '
}

check right_with_the_cache copies
check wrong_without_it_from_the_second_file ends 1 'copy expected differ: * 50[0-9][0-9], *' copies --no-cache
check each_file_registers_once ends 0 4 registrations
MRWATCH_MODE=uncached check control_each_read_registers ends 0 9 registrations
check missing_file ends 1 '*fourth: No such file*' "$EXAMPLE" fourth
check limit_is_explained says 'locked-memory limit of 512 KiB' 'status 1' \
	-- prlimit --memlock=524288 "${NOBODY[@]}" "$EXAMPLE" first
finish
