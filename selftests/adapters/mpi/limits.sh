# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-only
# MPI jobs of an unprivileged user under limits. Each finishes, or is told why not.
# shellcheck source=selftests/adapters/mpi/checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/checks.sh"

LINEAGE=$MRW_BUILD/selftests/tools/helpers/lineage
AS_STOCK='stock_status == 0 && kernel <= stock_kernel'
FEW_LINES='lines >= 1 && lines <= 12'

shrink_ucx_queues
# Leaves spare buffers. Without them, an early message makes UCX register a second pool, by chance.
export UCX_RC_VERBS_RX_QUEUE_LEN=48

let_all_reach "$PROGRAMS/conda/openmpi"

# check_survives NAME LIMIT WORKLOAD STOCK: STOCK is what must hold of the control.
check_survives() {
	launch "$2" "$REFUSED" "$workloads" "$3"
	keep_as_stock
	launch "$2" "$NEVER" mrwatch run -- "$workloads" "$3"
	check "$1_finishes" holds "lines == 0 && ($4)"
}

# check_explained NAME LINE WORKLOAD COMMAND...: the command ends with a launcher, and the job fails.
check_explained() {
	measure_until "$REFUSED" "${@:4}" "$workloads" "$3"
	check "$1_fails_when_stock" failed 'lines == 0'
	measure_until "$WHO warning" "${@:4}" mrwatch run -- "$workloads" "$3"
	grep -m 1 '^mrwatch' <<<"$printed" | sed 's/^/# /'
	check "$1_fails_in_a_few_lines" failed "$FEW_LINES"
	check "$1_is_explained" grep -qE "$WHO warning: .*$2" <<<"$printed"
}

# check_limits SOURCE TRANSPORT
check_limits() {
	select_mpi "$1" openmpi "$2"
	if [ "$2" = ucx ]; then
		check_survives ucx_8m $((8 << 20)) many_12 'stock_status != 0'
	else
		# Its own buffers need more than 8 MiB.
		check_explained libfabric_8m 'memlock-hard.*8 MiB' many_12 \
			prlimit --memlock=$((8 << 20)) "${AS_NOBODY[@]}" "${launcher[@]}"
	fi
	check_survives "$2_soft_limit" 65536:unlimited many_12 'stock_status != 0'
	check_explained "$2_daemon" 'memlock-hard.* 64 KiB.*pbs_mom' many_12 \
		"$LINEAGE" pbs_mom=64 -- env HOME=/run/scratch "${launcher[@]}"
	check_explained "$2_hole" '\(hole\).* at offset 131072 ' hole \
		prlimit --memlock=unlimited "${AS_NOBODY[@]}" "${launcher[@]}"
	[ "$2" = libfabric ] || return 0
	check_explained libfabric_read_only '\(read-only\).* set FI_MR_CACHE_MAX_COUNT=0' read_only "${launcher[@]}"
	FI_MR_CACHE_MAX_COUNT=0 measure "${launcher[@]}" mrwatch run -- "$workloads" read_only
	check and_that_fix_works holds 'lines == 0'
}

# check_large_limits SOURCE TRANSPORT
check_large_limits() {
	select_mpi "$1" openmpi "$2"
	# Over libfabric the stock job hangs in silence.
	LAUNCH_SECONDS=60 RDMA_OBJECTS=100 check_survives "$2_cgroup" unlimited many_small \
		'stock_status != 0'

	if [ "$2" = ucx ]; then
		check_survives ucx_64m $((64 << 20)) many_96 'stock_status != 0'
		check_survives ucx_that_just_fits $((32 << 20)) near_limit "$AS_STOCK"
	else
		# Its own buffers take 100 MiB, and it evicts by itself when a registration fails.
		check_survives libfabric_164m $((164 << 20)) many_96 "$AS_STOCK"
	fi
}

# check_settings SOURCE TRANSPORT
check_settings() {
	local own=UCX_RCACHE_MAX_REGIONS=1000 off=(UCX_RCACHE_ENABLE=n UCX_IB_REG_METHODS=direct)
	[ "$2" = ucx ] || own=FI_MR_CACHE_MAX_COUNT=1000 off=(FI_MR_CACHE_MAX_COUNT=0)
	select_mpi "$1" openmpi "$2"

	launch unlimited "$NEVER" mrwatch run -- "$workloads" many_12 compute_briefly
	check "$2_has_no_limit_of_ours" holds 'many_12_mib >= 11 && lines == 0'
	check "$2_keeps_freed_memory_without_the_reaper" holds 'compute_briefly_kept == 1'

	MRWATCH_MAX_BYTES=4M launch unlimited "$NEVER" mrwatch run -- "$workloads" many_12
	check "$2_keeps_to_max_bytes" holds 'many_12_mib <= 4'
	MRWATCH_MAX_REGIONS=3 launch unlimited "$NEVER" mrwatch run -- "$workloads" many_12
	check "$2_keeps_to_max_regions" holds 'many_12_mib <= 3'
	MRWATCH_MAX_REGIONS=3 launch unlimited "$NEVER" env "$own" mrwatch run -- "$workloads" many_12
	check "$2_leaves_its_limit_to_the_user" holds 'many_12_mib >= 11'

	MRWATCH_REAPER=1 launch unlimited "$NEVER" mrwatch run -- "$workloads" compute
	echo "# $2 with the reaper: $results"
	check "$2_gives_freed_memory_back" holds 'compute_kept == 0'
	check "$2_bears_the_reaper" said 0 "$WHO warning: $2"

	launch unlimited "$NEVER" env "${off[@]}" mrwatch run -- "$workloads" reuse
	check "$2_names_the_variable_that_stops_it" said 1 "again and again.* ${off%=*} is '${off#*=}'"
}

# ranks_shown STATE: how many ranks "mrwatch stat" shows so, with their stack served and in use.
ranks_shown() {
	mrwatch stat | tee /dev/stderr | grep -cE " $1 .* $adapter +protected +[1-9]"
}

# check_stat SOURCE TRANSPORT
check_stat() {
	local log
	log=$(mktemp)
	select_mpi "$1" openmpi "$2"
	# This is on overlayfs, as in a container.
	MRWATCH_STATE_DIR=$(mktemp -d) && chmod 1777 "$MRWATCH_STATE_DIR" && export MRWATCH_STATE_DIR
	prlimit --memlock=unlimited "${AS_NOBODY[@]}" timeout $LAUNCH_SECONDS "${launcher[@]}" \
		mrwatch run -- "$workloads" reuse hang >"$log" 2>&1 </dev/null &
	until grep -q '^hang_ready' "$log" || ! kill -0 $!; do
		sleep 0.5
	done
	check "$2_is_shown_while_it_hangs" test "$(ranks_shown running 2>"$log")" = 2
	sed 's/^/# /' "$log"
	pkill -KILL -f "^$workloads"
	wait $!
	check "$2_is_shown_once_killed" test "$(ranks_shown killed 2>"$log")" = 2
}
