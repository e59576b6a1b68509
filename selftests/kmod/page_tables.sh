#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The module reads page tables itself only on a kernel that it knows, and doctor says which way it does.
. "$(dirname "$0")/../support/tap.sh"
. "$(dirname "$0")/../support/doctor.sh"

[ -n "${MRW_KERNEL-}" ] || skip_all "not in the guest of ./run vm"
DIRECT=/sys/module/mrwatch/parameters/direct_walk

set_direct() {
	echo "$1" >$DIRECT
}

case $MRW_KERNEL in
newest | ppc64el)
	check an_unknown_kernel_gets_gup test "$(<$DIRECT)" = N
	check and_cannot_be_switched ends 1 '*Invalid argument' set_direct Y
	;;
5.10 | 6.1 | 6.12 | debug | rt | arm64)
	check a_known_kernel_is_read_directly test "$(<$DIRECT)" = Y
	check doctor_says_direct says 'reads its page tables directly' -- mrwatch doctor
	;;
esac
usual=$(<$DIRECT)
set_direct N
check doctor_says_gup says "only through the kernel's own functions" '!directly' -- mrwatch doctor
set_direct "$usual"
finish
