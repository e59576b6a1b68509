#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# mrwatch doctor --pid sees what that process sees, and --need counts each device.
# shellcheck disable=SC2016 # code for inner shells
. "$(dirname "$0")/../support/doctor.sh"
use_private_mounts "$@"

OWNER=()

# examine SETUP COMMAND...: the process runs SETUP as root in mounts of its own, and then COMMAND.
examine() {
	local pid
	coproc unshare --mount sh -ec "$1"'; exec "$@" sh -c "echo \$\$ && read -r _"' - "${@:2}"
	read -r pid <&"${COPROC[0]}"
	"${OWNER[@]}" mrwatch doctor --pid "$pid" --need 48M
}

as_owner() {
	OWNER=("${NOBODY[@]}")
	"$@"
}

PRIVATE_DEVICES='mount -t tmpfs tmpfs /dev'
check healthy says 'ok    view' 'All checks pass' -- examine : "${NOBODY[@]}"
check private_devices says 'FAIL  rdma' 'sees none in /dev/infiniband' 'PrivateDevices=no' \
	'cannot open /dev/mrwatch' 'status 1' -- examine "$PRIVATE_DEVICES" "${NOBODY[@]}"
check private_devices_without_root says 'note  view' 'sees none in /dev/infiniband' 'status 1' \
	-- as_owner examine "$PRIVATE_DEVICES" "${NOBODY[@]}"
check another_users_process says 'WARN  view' '!All checks pass' -- as_owner examine : env

NODES_OF_A_GROUP='cp -a /dev/infiniband /dev/shm/nodes; mount --bind /dev/shm/nodes /dev/infiniband
	chgrp 4242 /dev/infiniband/*; chmod 660 /dev/infiniband/*'
mount -t tmpfs tmpfs /dev/shm
check outside_the_group says 'rxe0: cannot open it (Permission denied)' 'keeps the groups' 'status 1' \
	-- examine "$NODES_OF_A_GROUP" "${NOBODY[@]}"
rm -r /dev/shm/nodes
check inside_the_group says 'All checks pass' \
	-- examine "$NODES_OF_A_GROUP" setpriv --reuid=65534 --regid=65534 --groups=7,4242

check its_variables says 'MRWATCH_MODE turns caching off' 'cannot open /dev/none' \
	-- examine : env MRWATCH_MODE=uncached MRWATCH_DEVICE=/dev/none
MRWATCH_MODE=uncached check not_the_callers says 'All checks pass' -- examine : env -u MRWATCH_MODE

LIMITED=(prlimit --memlock=$((64 << 20)) "${NOBODY[@]}")
ip link add second type dummy && rdma link add rxe1 type rxe netdev second && chmod 666 /dev/infiniband/*
check device_that_is_down_takes_nothing says 'requested 48 MiB'$'\n' 'status 0' \
	-- "${LIMITED[@]}" mrwatch doctor --need 48M
ip link set second up
check need_on_two_devices says 'FAIL  memlock' 'requested 48 MiB, which on 2 devices takes 96 MiB' \
	'status 1' -- "${LIMITED[@]}" mrwatch doctor --need 48M
check half_of_it_fits says 'on 2 devices takes 64 MiB' 'status 0' -- "${LIMITED[@]}" mrwatch doctor --need 32M
rm -r /dev/shm/nodes
check container_with_one_of_them says 'does not see /dev/infiniband/uverbs1' '!on 2 devices' 'status 0' \
	-- examine 'cp -a /dev/infiniband /dev/shm/nodes; rm /dev/shm/nodes/uverbs1
		mount --bind /dev/shm/nodes /dev/infiniband' "${LIMITED[@]}"
rdma link delete rxe1 && ip link delete second
finish
