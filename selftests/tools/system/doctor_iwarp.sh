#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# mrwatch doctor --verify on iWARP.
. "$MRW_TOP/selftests/support/siw.sh"

if [ -z "${MRW_KERNEL-}" ]; then
	. "$MRW_TOP/selftests/support/node.sh"
	build_siw "$work"
	"$TOP/run" vm --no-build --both-builds --timeout 300 -- "$(realpath "$0")" "$work"
	exit
fi
. "$(dirname "$0")/../../support/tap.sh"
. "$(dirname "$0")/../../support/doctor.sh"

rdma link delete rxe0
load_siw "$1"
# In one command the link would come up first, and give itself a link-local address.
ip link add iwarp type dummy && ip link set iwarp addrgenmode none && ip link set iwarp up
rdma link add siw0 type siw netdev iwarp && chmod 666 /dev/infiniband/*

check the_link_has_no_address ends 0 '' ip -oneline address show dev iwarp
check without_an_address says 'FAIL  verify' 'Cannot assign requested address' -- mrwatch doctor --verify
ip address add 198.51.100.1/24 dev iwarp
check verified says 'ok    verify       siw0' 'no stale key after 10 kinds of change, of which 8 made' \
	'a hit takes' 'status 0' -- "${NOBODY[@]}" mrwatch doctor --verify
ip address flush iwarp && ip address add 2001:db8::1/64 dev iwarp nodad
check over_ipv6 says 'ok    verify       siw0' -- mrwatch doctor --verify
rmmod mrwatch && insmod "$MRW_TEST_MODULE_DIR/mrwatch.ko" mute=1
check control_a_stale_key_shows says 'a STALE key after munmap' 'status 1' -- mrwatch doctor --verify
finish
