# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Booting one guest. A job is a folder that the guest shares: "command" goes in, and
# "stdout", "stderr" and "status" come out.

# Not "Call Trace": fault injection and a cgroup's OOM kill print one, and tests cause both.
KERNEL_TROUBLE='WARNING:|BUG:|kernel BUG|Oops|general protection fault|Kernel panic|UBSAN:'
KERNEL_TROUBLE+='|cut here|blocked for more than|detected (expedited )?stall|INFO: trying to'
KERNEL_TROUBLE+='|new suspected memory leak|guest check failed'

# choose_emulator ARCHITECTURE: sets "emulator", "emulator_package", "board" and "console".
# shellcheck disable=SC2034 # for scripts/vm
choose_emulator() {
	case $1 in
	arm64)
		emulator=qemu-system-aarch64 emulator_package=qemu-system-arm console=ttyAMA0
		board=(-machine "virt,gic-version=3" -cpu neoverse-n1)
		;;
	ppc64el)
		emulator=qemu-system-ppc64 emulator_package=qemu-system-ppc console=hvc0
		# Without the firmware, which takes long to boot, and the mitigations that TCG lacks.
		board=(-machine "pseries,x-vof=on,cap-cfpc=broken,cap-sbbc=broken,cap-ibs=broken"
			-machine cap-ccf-assist=off -cpu power9)
		;;
	*)
		emulator=qemu-system-x86_64 emulator_package=qemu-system-x86 console=ttyS0
		board=()
		;;
	esac
}

need_guest_packages() {
	need_packages "$emulator_package" busybox-static cpio kmod e2fsprogs iproute2 ibverbs-providers
}

# make_initramfs JOB KERNEL_DIR FILE_SYSTEM [ROOT]: JOB/initramfs/config must be there already.
make_initramfs() {
	local root=$1/initramfs count=100 module path
	install -D "${4-}/bin/busybox" "$root/bin/busybox"
	install "$GUEST"/{init,main} "$root"
	mkdir "$root/modules"
	# shellcheck disable=SC2046 # one word for each module
	modprobe -C /dev/null -d "$2" -S "$(cat "$2/release")" -qa --show-depends \
		$(guest_modules boot) "$3" >"$1/modules" || true
	while read -r path; do
		module=$((count++))-${path##*/}
		ln -s "$path" "$root/modules/$module"
	done < <(awk '$1 == "insmod" && !seen[$2]++ { print $2 }' "$1/modules")
	(cd "$root" && find . | cpio --quiet -oL -H newc -R 0:0) >"$1/initramfs.cpio"
}

make_disks() {
	truncate -s 1G "$1/scratch.img" "$1/swap.img"
	mkfs.ext4 -q -b 4096 -N 4096 -O ^has_journal -E lazy_itable_init=0 "$1/scratch.img"
}

# One guest at a time, among all checkouts that share the cache. The lock ends with the process.
wait_for_turn() {
	local lock
	[ -e "$CACHE/locks/guest" ] || touch "$CACHE/locks/guest"
	exec {lock}<"$CACHE/locks/guest"
	flock -n "$lock" || { say "Waiting for another guest to finish" && flock "$lock"; }
}

has_kvm() {
	[ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo
}

# machine_options MEGABYTES ICOUNT ONE_CPU FILE_SYSTEM: fills the arrays "machine" and "workarounds".
machine_options() {
	# The default board computes its interrupt routes in ACPI, for minutes under KASAN.
	machine=(-machine "q35,sata=off,smbus=off")
	# QEMU translates a program anew for each random address, and then walks all those
	# translations at each store to a page that held it: minutes to clear one huge page.
	workarounds=(norandmaps)
	# Emulated, string instructions move a byte at a time, and a fifth level slows every walk.
	local node cpu=max,la57=off,erms=off ram=memory-backend-ram
	# virtiofsd maps the guest's memory.
	[ "$4" != virtiofs ] || ram=memory-backend-memfd,share=on
	if [ ${#board[@]} != 0 ]; then
		machine=("${board[@]}" -accel "tcg,thread=multi")
		# No firmware has formatted POWER's NVRAM, and the kernel would warn of that.
		workarounds+=(initcall_blacklist=__machine_initcall_pseries_pseries_nvram_init_log_partitions)
	elif [ -n "$2" ]; then
		machine+=(-accel tcg -cpu "$cpu" -icount "shift=0,sleep=off" -smp 1 -m "$1"
			-object "$ram,id=ram,size=${1}M" -machine memory-backend=ram)
		workarounds=()
		return
	elif has_kvm; then
		machine+=(-accel kvm -cpu host)
		workarounds=()
	else
		machine+=(-accel "tcg,thread=multi" -cpu "$cpu")
		# QEMU 7.2 can leak an earlier result into the flags at a cmpxchg16b, which an interrupt
		# then turns into a double fault. Only the kernel can do without: MPI libraries use it
		# unasked. Counts keep it, so that the slab allocator costs what it does on a real CPU.
		local cx16=141
		workarounds+=("clearcpuid=$cx16")
		# It can also keep its translation of an instruction that the other CPU is patching, as
		# booting and loading modules do. So the guest starts its second CPU last.
		workarounds+=(maxcpus=1)
	fi
	if [ -n "$3" ]; then
		machine+=(-smp 1 -m "$1")
		return
	fi
	machine+=(-smp "2,sockets=2" -m $(($1 / 2 * 2)))
	for node in 0 1; do
		machine+=(-object "$ram,id=node$node,size=$(($1 / 2))M"
			-numa "node,cpus=$node,memdev=node$node")
	done
}

# kernel_command_line: quiet but for warnings, and without what only costs boot time.
kernel_command_line() {
	echo "console=$console" loglevel=5 panic=-1 oops=panic reboot=t printk.devkmsg=on \
		mitigations=off numa_balancing=disable tsc=reliable no_timer_check \
		cryptomgr.notests audit=0 i8042.nokbd i8042.noaux kasan_multi_shot "${workarounds[@]}"
}

# guest_verdict JOB QEMU_STATUS: the command's status, or 125 if the guest itself failed.
guest_verdict() {
	local problem
	if [ "$2" = 124 ] || [ "$2" = 137 ]; then
		problem="timed out"
	elif grep -qaE "$KERNEL_TROUBLE" "$1/console"; then
		problem="reported a kernel problem"
	elif [ ! -s "$1/status" ]; then
		problem="stopped before the command ended"
	else
		return "$(cat "$1/status")"
	fi
	{
		echo "run: the guest $problem. Its console:"
		tr -d '\r' <"$1/console" | awk -v trouble="$KERNEL_TROUBLE" '
			{ line[NR] = $0 }
			!first && $0 ~ trouble { first = NR }
			END {
				start = first ? first - 20 : NR - 100
				for (i = start < 1 ? 1 : start; i <= NR && i < start + 300; i++)
					print line[i]
			}'
	} >&2
	return 125
}
