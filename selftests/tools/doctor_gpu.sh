#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What doctor and a failed registration say of GPU memory. The files are mocks of those that the
# drivers make: NVIDIA's nv-procfs.c and nvidia-peermem.c, and the kernel's pci-sysfs.c and iommu.c.
. "$(dirname "$0")/../support/doctor.sh"
use_private_mounts "$@"

REGISTER=$(dirname "$0")/helpers/register
# An EFA device looks at a dma-buf's descriptor, which soft-RoCE does not.
TAKES_DMABUF=(env LD_PRELOAD="$(dirname "$0")/helpers/efa.so")
PCI=/sys/bus/pci/devices
ROOT_PORT=/run/pci0000:10/0000:10:01.0
SWITCH_PORT=$ROOT_PORT/0000:11:00.0/0000:12:00.0
mount -t tmpfs tmpfs $PCI
mount -t tmpfs tmpfs /proc/driver
mount -t tmpfs tmpfs /run
echo '0000000000000000 T ib_register_device [ib_core]' >/run/kallsyms
mount --bind /run/kallsyms /proc/kallsyms

# plug ADDRESS VENDOR CLASS DRIVER BAR_NUMBER BAR_MIB
plug() {
	local device=$SWITCH_PORT/$1 bar size
	mkdir -p "$device/iommu_group" && ln -s "$device" $PCI
	echo "$2" >"$device/vendor"
	echo "$3" >"$device/class"
	echo identity >"$device/iommu_group/type"
	ln -s "../../bus/pci/drivers/$4" "$device/driver"
	for bar in 0 1 2; do
		size=$((bar == $5 ? $6 << 20 : 16 << 20))
		printf '0x%016x 0x%016x 0x%016x\n' $((bar + 1 << 40)) $(((bar + 1 << 40) + size - 1)) 0x14220c
	done >"$device/resource"
}

unplug_all() {
	rm -rf ${PCI:?}/* $ROOT_PORT
}

nvidia_module() {
	mkdir -p /proc/driver/nvidia
	echo "NVRM version: NVIDIA UNIX $1  580.65.06  Release Build" >/proc/driver/nvidia/version
}

# acs BRIDGE CONTROL: error reporting at 0x100 leads to Access Control Services at 0x108.
acs() {
	{ head -c 256 /dev/zero && printf '\x01\0\x81\x10\0\0\0\0\x0d\0\x01\0\x5f\0%b\0' "$2"; } >"$1/config"
}

plug 0000:00:02.0 0x8086 0x030000 i915 2 256
plug 0000:03:00.0 0x1a03 0x030000 ast 0 16
plug 0000:04:00.1 0x10de 0x040300 snd_hda_intel 0 1
check silent_without_a_gpu says '!gpu' '!GPU' 'All checks pass' -- mrwatch doctor
check cause_without_a_gpu says 'prot-none:' '!GPU' -- "$REGISTER" 2048

plug 0000:13:00.0 0x10de 0x030200 nvidia 1 65536
plug 0000:14:00.0 0x10de 0x030200 nvidia 1 65536
nvidia_module 'x86_64 Kernel Module'
check nothing_is_there says 'WARN  gpu          NVIDIA GPU memory cannot be registered' \
	'no peer-memory interface' 'closed kernel module exports no dma-buf and no RDMA device takes one' \
	'DOCA-OFED' "install NVIDIA's open kernel module" '!modprobe nvidia_peermem' '!BAR' -- mrwatch doctor
check cause_names_the_core says 'gpu-memory:' 'no peer-memory interface' 'open kernel module' \
	'!mprotect' -- "$REGISTER" 2048
check guard_page_is_still_one says 'prot-none:' '!GPU' -- "$REGISTER" 4
check closed_module says 'gpu unregistrable' -- "${TAKES_DMABUF[@]}" mrwatch doctor --brief

nvidia_module 'Open Kernel Module for x86_64'
echo '0000000000000000 T ib_register_peer_memory_client [ib_uverbs]' >>/run/kallsyms
check peer_module_is_not_loaded says 'modprobe nvidia_peermem' 'because no RDMA device takes one' \
	'!closed' '!DOCA' -- mrwatch doctor
check cause_names_the_module says 'gpu-memory:' 'modprobe nvidia_peermem' -- "$REGISTER" 2048
check dma_buf says 'ok    gpu' 'as a dma-buf, on 1 of 1 RDMA devices' 'All checks pass' \
	-- "${TAKES_DMABUF[@]}" mrwatch doctor
touch /dev/nvidia-uvm
check managed_memory says 'gpu-memory:' 'CUDA managed memory' -- "$REGISTER" 2048 /dev/nvidia-uvm
rm /dev/nvidia-uvm

mount -t tmpfs tmpfs /sys/kernel/mm
mkdir -p /sys/kernel/mm/memory_peers/nv_mem
acs $ROOT_PORT '\x1d' && acs $SWITCH_PORT '\x01'
check peer_memory says 'can be registered by peer memory' '!ACS' '!IOMMU' 'All checks pass' -- mrwatch doctor
plug 0000:15:00.0 0x10de 0x030000 nvidia 1 256
echo DMA-FQ >$PCI/0000:14:00.0/iommu_group/type
acs $SWITCH_PORT '\x1d'
check what_hinders_transfers says 'BAR1 of GPU 0000:15:00.0 is only 256 MiB' 'iommu=pt' \
	'ACS is on at 0000:12:00.0' -- mrwatch doctor
check cause_with_the_module says 'the peer-memory client refuses it' '!modprobe' -- "$REGISTER" 2048

unplug_all
plug 0000:13:00.0 0x1002 0x120000 amdgpu 0 262144
plug 0000:14:00.0 0x10de 0x030200 vfio-pci 1 256
plug 0000:15:00.0 0x8086 0x038000 xe 2 16384
check other_makes says 'amdkfd is not loaded' "Intel's driver is no peer-memory client" \
	"0000:14:00.0 is not run by NVIDIA's driver" '!BAR' -- mrwatch doctor
mkdir /sys/kernel/mm/memory_peers/amdkfd
check amd_peer_memory says 'AMD GPU memory can be registered by peer memory' -- mrwatch doctor
finish
