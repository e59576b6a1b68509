#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The guest offers what the other tests rely on. Without this, a broken guest could turn
# their checks into skips or, worse, into checks of nothing.
. "$(dirname "$0")/../support/tap.sh"

[ -n "${MRW_KERNEL-}" ] || skip_all "not in the guest of ./run vm"

as_nobody() {
	setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}

has_controllers() {
	local enabled
	enabled=" $(</sys/fs/cgroup/cgroup.subtree_control) "
	[[ $enabled == *" memory "* && $enabled == *" pids "* && $enabled == *" rdma "* ]]
}

reserves_huge_pages() {
	echo 2 >/proc/sys/vm/nr_hugepages
	local reserved
	reserved=$(</proc/sys/vm/nr_hugepages)
	echo 0 >/proc/sys/vm/nr_hugepages
	[ "$reserved" = 2 ]
}

# See machine_options in scripts/lib/guest.sh.
avoids_emulated_cmpxchg16b() {
	! grep -q 'QEMU TCG' /proc/cpuinfo || ! grep -qw cx16 /proc/cpuinfo
}

# See start_second_cpu in main. A new instance takes its options from the top one.
tracing_leaves_scheduler_alone() {
	local instance=/sys/kernel/tracing/instances/setup options
	mkdir "$instance"
	options=$(<"$instance/trace_options")
	rmdir "$instance"
	grep -qx norecord-cmd <<<"$options"
}

check soft_roce_has_its_address grep -q 'ffff:c000:0201$' /sys/class/infiniband/rxe0/ports/1/gids/1
check verbs_need_no_privilege as_nobody test -w /dev/infiniband/uverbs0
check kernel_avoids_emulated_cmpxchg16b avoids_emulated_cmpxchg16b
check tracing_leaves_scheduler_alone tracing_leaves_scheduler_alone
check swap grep -q ^/dev/ /proc/swaps
check two_cpus test "$(nproc)" = 2
check two_numa_nodes grep -qx 1 /sys/devices/system/node/node1/cpulist
check direct_io dd if=/dev/zero of="$MRW_SCRATCH/direct" bs=4k count=1 oflag=direct status=none
check cgroup_controllers has_controllers
if [ -d /sys/kernel/mm/transparent_hugepage ]; then
	check transparent_huge_pages grep -qF '[always]' /sys/kernel/mm/transparent_hugepage/enabled
else
	skip transparent_huge_pages "the kernel has none"
fi
check huge_pages reserves_huge_pages
check user_namespaces as_nobody unshare --user --map-root-user true
check modprobe modprobe loop
finish
