#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Ubuntu 22.04's kernel has FOLL_NOFAULT without exclusive anonymous pages, which no kernel of
# Debian's has. Its stand-in is 6.1, with a module that is built to use only those features.
# shellcheck disable=SC2317 # check calls the functions
. "$(dirname "$0")/../../support/tap.sh"
# shellcheck source=../../../scripts/lib/common.sh
. "$MRW_TOP/scripts/lib/common.sh"
# shellcheck source=../../../scripts/lib/kernels.sh
. "$MRW_TOP/scripts/lib/kernels.sh"

MODULES=$BUILD/modules/6.1/like-5.15

builds() {
	need_kernel 6.1 && kbuild 6.1 "$MODULES" \
		features='FAST_ONLY FOLL_NOFAULT GET_DUMPABLE MEMALLOC_PIN NAMESPACE_TOKEN STREAM_OPEN' &&
		grep FOLL_NOFAULT "$MODULES/kmod/features.gen.h" &&
		! grep ANON_EXCLUSIVE "$MODULES/kmod/features.gen.h"
}

# shellcheck disable=SC2016 # for the guest's shell
passes_the_catalogue() {
	"$TOP/run" test --kernel 6.1 --build changes_catalogue &&
		"$TOP/run" vm --kernel 6.1 --no-build --no-module -- sh -c 'insmod "$1" && exec "$2"' - \
			"$MODULES/kmod/mrwatch.ko" "$BUILD/selftests/promise/changes_catalogue"
}

check builds builds
check passes_the_catalogue passes_the_catalogue
finish
