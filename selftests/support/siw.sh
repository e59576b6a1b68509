# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# siw, the software driver for iWARP. Debian's kernels lack it, so it is built from their source.

# build_siw FOLDER: on the host, after node.sh.
build_siw() {
	local kernel
	kernel=$("$TOP/run" kernel 6.12)
	cp "${MRW_LINUX_SOURCE:-$CACHE/linux-source}"/{drivers/infiniband/sw/siw/*,lib/libcrc32c.c} "$1"
	echo 'obj-m += libcrc32c.o' >>"$1/Makefile"
	quietly make -j"$JOBS" -C "$kernel" M="$1" CONFIG_RDMA_SIW=m CONFIG_DEBUG_INFO_BTF_MODULES= modules
}

# load_siw FOLDER: in the guest.
load_siw() {
	insmod "$1/libcrc32c.ko" && insmod "$1/siw.ko"
}
