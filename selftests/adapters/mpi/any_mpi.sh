# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Checks that suit any MPI program which prints "corrupt" and "transfers", however it is protected.
# shellcheck source=selftests/adapters/mpi/checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/checks.sh"

PLUG_IN_FOLDER=$MRW_BUILD/lib/mrwatch/libfabric

# with_ranks COUNT: changes the launcher that select_mpi has chosen.
with_ranks() {
	local i
	for i in "${!launcher[@]}"; do
		[ "${launcher[i]}" != -n ] || launcher[i + 1]=$1
	done
}

# check_stock NAME COMMAND...: each part of it corrupts.
check_stock() {
	local corrupts
	measure "${launcher[@]}" "${@:2}"
	corrupts=$(grep -oE '\<corrupt\w*' <<<"$results" | grep -vx "corrupt_$immune" | sed 's/$/ > 0 \&\&/')
	check "$1_corrupts_stock" holds "$corrupts corrupt > 0"
	keep_as_stock
}

# check_protected NAME COMMAND...: after check_stock. Only stale keys are registered again.
check_protected() {
	MRWATCH_REPORT=1 measure "${launcher[@]}" "${@:2}"
	echo "# $results, with stock_kernel=${stock_results#*stock_kernel=}"
	check "$1_is_right" holds 'corrupt == 0 && transfers > 0 && transfers == stock_transfers'
	check "$1_registers_as_stock" holds "kernel <= stock_kernel + $(sum_of invalidated) &&
		$(sum_of invalidated) <= 2 * transfers"
	check "$1_says_protected" said '[1-9][0-9]*' "$WHO [a-z]+ ?[0-9.]*: protected.* invalidated=[1-9]"
	check "$1_says_no_more" said 0 'not protected|mrwatch.*warning'
}

# check_cured NAME COMMAND...
check_cured() {
	check_stock "$@"
	check_protected "$1" mrwatch run -- "${@:2}"
}

# sum_of WORD: over the lines of the last report.
sum_of() {
	grep -oE " $1=[0-9]+" <<<"$printed" | awk -F= '{ sum += $2 } END { print sum + 0 }'
}

# check_ways_in SOURCE: with no LD_PRELOAD.
check_ways_in() {
	local transport
	for transport in ucx libfabric; do
		select_mpi "$1" openmpi $transport
		check_stock "$transport" "$program" p2p one_sided
		check_protected "linked_over_$transport" "$program-linked" p2p one_sided
	done
	check_protected plug_in env FI_PROVIDER_PATH="$PLUG_IN_FOLDER" "$program" p2p one_sided
	check_protected plug_in_beside_the_preload \
		env FI_PROVIDER_PATH="$PLUG_IN_FOLDER" mrwatch run -- "$program" p2p one_sided
	check they_report_once said 2 "$WHO libfabric"

	measure "${launcher[@]}" "$workloads" churn freed
	keep_as_stock
	measure "${launcher[@]}" env FI_PROVIDER_PATH="$PLUG_IN_FOLDER" "$workloads" churn freed
	check plug_in_leaves_no_freed_buffer_pinned holds 'freed_mib <= stock_freed_mib && kernel <= stock_kernel'
}
