#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Open MPI over a second driver: siw, which is iWARP.
. "$MRW_TOP/selftests/support/siw.sh"

if [ -z "${MRW_KERNEL-}" ]; then
	. "$MRW_TOP/selftests/support/node.sh"
	build_siw "$work"
	"$TOP/run" vm --no-build --timeout 600 -- "$(realpath "$0")" "$work"
	exit
fi
. "$(dirname "$0")/../mpi/any_mpi.sh"

load_siw "$1"
ip link add iwarp type dummy && ip address add 198.51.100.1/24 dev iwarp && ip link set iwarp up
rdma link add siw0 type siw netdev iwarp
export FI_VERBS_IFACE=iwarp FI_VERBS_DEVICE_NAME=siw0 FI_VERBS_INLINE_SIZE=0 FI_OFI_RXM_USE_SRX=0

echo 0 >$TRACING/instances/registrations/events/mrw/registration/enable
echo 'p:mrw/registration siw_reg_user_mr' >$TRACING/kprobe_events
echo 1 >$TRACING/instances/registrations/events/mrw/registration/enable

select_mpi debian openmpi libfabric
check_cured siw "$plain" p2p nonblocking collective
check it_was_siw holds 'kernel > 0 && packets == 0'
finish
