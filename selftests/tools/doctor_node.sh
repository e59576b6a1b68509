#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# mrwatch doctor on the module, the RDMA devices, the capability and the cgroups.
# shellcheck disable=SC2317 # check calls the functions
. "$(dirname "$0")/../support/doctor.sh"
use_private_mounts "$@"

RELEASE=$(uname -r)
EFA=$(dirname "$0")/helpers/efa.so
LOW=(prlimit --memlock=65536)

# Of the changes that --verify makes, those that replace pages, and the last of them.
real=8 last='a hole punched by another process'
if "$(dirname "$0")/helpers/copies_held_pages"; then
	real=9 last+=', mprotect'
fi

doctor() {
	"${NOBODY[@]}" mrwatch doctor "$@"
}

# doctor_in_cgroup FILE VALUE [OPTION...]
doctor_in_cgroup() {
	local cgroup=/sys/fs/cgroup/doctor status
	mkdir $cgroup && echo "$2" >"$cgroup/$1"
	(echo $BASHPID >$cgroup/cgroup.procs && doctor "${@:3}")
	status=$?
	rmdir $cgroup
	return $status
}

# Root examines a limited process, and so must shed its own capability for the trial.
examine_limited_process() {
	local pid
	coproc "${LOW[@]}" "${NOBODY[@]}" sh -c 'echo $$ && read -r _'
	read -r pid <&"${COPROC[0]}"
	mrwatch doctor --pid "$pid" --brief
}

check healthy_node says 'ok    module' 'rxe0 port 1 is active' 'rxe0 registered 1 MiB' \
	'rxe0 made reliable queue pairs' 'All checks pass' '!fallback' 'status 0' -- doctor
check verify says "no stale key after 10 kinds of change, of which $real made" 'a hit takes' \
	'status 0' -- prlimit --memlock=1048576 "${NOBODY[@]}" mrwatch doctor --verify --need 1M
check verify_needs_a_cache says 'verify inconclusive' 'status 1' \
	-- env MRWATCH_MAX_BYTES=512 mrwatch doctor --verify --brief
check efa_by_injection says 'offers no remote write' 'datagram queue pairs' "of which $real made" \
	'!rdma-cm' 'All checks pass' -- env LD_PRELOAD="$EFA" mrwatch doctor --verify
check healthy_brief test "$(doctor --brief)" = 'guest: ok; limit unlimited'
check need_beyond_the_memory says 'FAIL  memory' 'rxe0 registered 8 MiB' 'status 1' \
	-- doctor_in_cgroup memory.max 128M --need '1 GB'
check rdma_cgroup says 'of the 0 objects allowed on rxe0' '/sys/fs/cgroup/doctor/rdma.max' \
	-- doctor_in_cgroup rdma.max 'rxe0 hca_object=0'
check rdma_cgroup_without_room_for_queues says 'rxe0 registered' 'FAIL  queues' 'status 1' \
	-- doctor_in_cgroup rdma.max 'rxe0 hca_object=2'
check rdma_cgroup_too_small_for_a_job says 'guest: warn' 'rdma-cgroup nearly-full' \
	-- doctor_in_cgroup rdma.max 'rxe0 hca_object=8' --brief
check default_limit_of_the_kernel says 'an MPI job may not start' '!All checks pass' \
	-- prlimit --memlock=8388608 "${NOBODY[@]}" mrwatch doctor
check another_process says 'fail; limit 64 KiB' 'trial memlock-hard' -- examine_limited_process

check capability_applies says 'CAP_IPC_LOCK lifts the limit' 'registered 1 MiB' 'status 0' \
	-- "${LOW[@]}" mrwatch doctor
check capability_in_the_bounding_set says 'the limit still applies' 'only in the bounding set' \
	'reaches only its root user' 'FAIL  trial' \
	-- "${LOW[@]}" "${NOBODY[@]}" --bounding-set=-all,+ipc_lock mrwatch doctor
check capability_in_a_user_namespace says 'the limit still applies' 'inside a user namespace' \
	'FAIL  trial' -- "${LOW[@]}" "${NOBODY[@]}" unshare --user --map-root-user mrwatch doctor

check wrong_abi says 'module wrong-abi' -- env MRWATCH_DEVICE=/dev/null mrwatch doctor --brief
check missing_node says 'the module is loaded, but /dev/none is missing' \
	-- env MRWATCH_DEVICE=/dev/none mrwatch doctor
chmod 600 /dev/mrwatch
check no_permission says 'mode 0600' 'chmod 666 /dev/mrwatch' 'can go stale' -- doctor
chmod 666 /dev/mrwatch

insmod "$MRW_MODULE_DIR/mrwatch_kdreg2.ko"
check kdreg2 says 'mrwatch_kdreg2 serves /dev/kdreg2' -- doctor
chmod 600 /dev/kdreg2
check kdreg2_without_permission says 'guest: warn' 'kdreg2 no-permission' 'status 0' -- doctor --brief
rmmod mrwatch_kdreg2 mrwatch

insmod "$MRW_TEST_MODULE_DIR/mrwatch.ko" mute=1
check module_that_misses_changes says 'the module missed a change' 'status 1' '!cost' \
	'a STALE key after munmap, raw munmap of one page, mmap over it, mremap onto it, MADV_DONTNEED,' \
	"MADV_REMOVE, ftruncate, $last"$'\n' -- doctor --verify
rmmod mrwatch

mount -t tmpfs tmpfs /lib/modules
check not_built says "not built for this kernel, $RELEASE" "-k $RELEASE" 'registered 1 MiB' \
	'the library stay correct but cache nothing' 'keep their own hooks' 'status 1' -- doctor
install -D "$MRW_MODULE_DIR/mrwatch.ko" /lib/modules/1.0/updates/dkms/mrwatch.ko
check built_for_another_kernel says 'there is only /lib/modules/1.0/updates/dkms/mrwatch.ko' -- doctor
MODULE=/lib/modules/$RELEASE/extra/mrwatch.ko
install -D "$MRW_MODULE_DIR/mrwatch.ko" "$MODULE"
check not_loaded says "$MODULE is installed but not loaded" 'depmod && modprobe mrwatch' -- doctor
echo 'extra/mrwatch.ko:' >"/lib/modules/$RELEASE/modules.dep"
check not_loaded_but_indexed says ' modprobe mrwatch' '!depmod' -- doctor
mount -t tmpfs tmpfs /run && mkdir /run/modprobe.d
echo 'allow_unsupported_modules 0' >/run/modprobe.d/10-unsupported-modules.conf
check refused_by_suse says '/run/modprobe.d/10-unsupported-modules.conf makes modprobe refuse' \
	'in /etc/modprobe.d/10-unsupported-modules.conf' -- doctor
printf '# site\n  allow_unsupported_modules\t1\n' >/run/modprobe.d/20-site.conf
check allowed_by_a_later_file says 'module not-loaded' -- doctor --brief
sed -i 's/vermagic=./vermagic=1/' "$MODULE"
check copied_from_another_kernel says 'not built for this kernel' "is for 1${RELEASE:1}" -- doctor
insmod "$MRW_MODULE_DIR/mrwatch.ko"

ip link add unplugged type dummy && rdma link add rxe1 type rxe netdev unplugged
check spare_port_is_no_fault says 'note  rdma         rxe1 port 1 is down' 'status 0' -- doctor
ip link set unplugged up
check spare_port_needs_no_address says 'rxe1 port 1 is active' 'All checks pass' -- doctor
# Programs see only the devices whose nodes exist.
mv /dev/infiniband/uverbs0 /dev/uverbs0
check no_address says 'rdma no-address' -- doctor --brief
mv /dev/uverbs0 /dev/infiniband/uverbs0
rdma link delete rxe1 && ip link delete unplugged

mount -t tmpfs -o size=1M tmpfs /dev/shm
check small_shared_memory says 'WARN  shm' 'has 1 MiB free' -- doctor
mount -o remount,ro /dev/shm
check read_only_shared_memory says 'shm unwritable' -- doctor --brief
umount /dev/shm

read -r major minor < <(stat -c '%t %T' /dev/infiniband/uverbs0)
mount -t tmpfs tmpfs /dev/infiniband
check rdma_node_missing says 'rdma no-node' -- doctor --brief
mknod -m 600 /dev/infiniband/uverbs0 c "0x$major" "0x$minor"
check rdma_without_permission says 'rdma no-permission' -- doctor --brief
chmod 666 /dev/infiniband/uverbs0
check no_connection_manager says 'WARN  rdma-cm      /dev/infiniband/rdma_cm' '!All checks pass' \
	-- doctor
rm /dev/infiniband/uverbs0
mount -t tmpfs tmpfs /sys/class/infiniband
check no_rdma_device says 'rdma no-device' 'verify not-run' -- doctor --brief --verify

# A mock of the files that Slingshot's driver makes.
mount -t tmpfs tmpfs /sys/class && mount -t tmpfs tmpfs /dev && mknod -m 666 /dev/null c 1 3
mkdir -p /sys/class/cxi/cxi0
check slingshot_without_its_user_module says 'modprobe cxi-user' '!soft-RoCE' -- doctor
mkdir -p /sys/class/cxi_user/cxi{0,1}/device/properties && install -m 666 /dev/null /dev/cxi0
echo 1 >/sys/class/cxi_user/cxi0/device/properties/link
echo 0 >/sys/class/cxi_user/cxi1/device/properties/link
check slingshot_node_missing says '/dev/cxi1 cannot be opened' -- doctor
install -m 666 /dev/null /dev/cxi1
check slingshot says 'ok    rdma         cxi0 is active' 'cxi1 is down' '!FAIL  rdma' '!rdma-cm' -- doctor
finish
