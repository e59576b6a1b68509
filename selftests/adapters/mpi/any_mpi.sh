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

# check_stock NAME COMMAND...: each part of it corrupts. The control for registrations is then
# the same job with changes that the stack's own hooks see.
check_stock() {
	local corrupts
	measure "${launcher[@]}" "${@:2}"
	corrupts=$(grep -oE '\<corrupt\w*' <<<"$results" | grep -vx "corrupt_$immune" | sed 's/$/ > 0 \&\&/')
	check "$1_corrupts_stock" holds "$corrupts corrupt > 0"
	THROUGH_LIBC=1 measure "${launcher[@]}" "${@:2}"
	check "$1_needs_only_its_hooks_otherwise" holds 'corrupt == 0'
	keep_as_stock
}

# check_protected NAME COMMAND...: after check_stock.
check_protected() {
	MRWATCH_REPORT=1 measure "${launcher[@]}" "${@:2}"
	local ranks
	ranks=$(grep -cE "$WHO [a-z]+ ?[0-9.]*: protected" <<<"$printed")
	echo "# $1:" "$(grep -oE '\<(stock_)?kernel=[0-9]+' <<<"$stock_results $results" | xargs)"
	check "$1_is_right" holds 'corrupt == 0 && transfers > 0 && transfers == stock_transfers'
	# UCX gives one more pool of buffers to whichever rank connects first.
	check "$1_registers_as_stock" holds "kernel <= stock_kernel + $ranks"
	check "$1_says_protected" said '[1-9][0-9]*' "$WHO [a-z]+ ?[0-9.]*: protected.* invalidated=[1-9]"
	check "$1_says_no_more" said 0 'not protected|mrwatch.*warning'
}

# check_cured NAME COMMAND...
check_cured() {
	check_stock "$@"
	check_protected "$1" mrwatch run -- "${@:2}"
}

# check_rescues SOURCE TRANSPORT: in the first job, each rank's buffer loses its pages five times
# where no hook can see it.
check_rescues() {
	local summary rescues=10 most_lines=3
	# Open MPI's own cache works through UCX, and registers a buffer for each direction.
	[ "$2" != grdma ] || rescues=20 most_lines=5
	select_mpi "$1" openmpi "$2"
	measure mrwatch run --report -- "${launcher[@]}" env PBS_JOBID="$1-$2.server" "$plain" p2p
	check "$2_is_protected" said 1 "^mrwatch: $adapter [0-9.]+: protected in 2 ranks$"
	check "$2_counts_rescues" said 1 " $rescues rescues, 0 failures; a rank pinned at most [0-9.]+ [KM]iB$"
	check "$2_has_a_short_summary" holds "lines <= $most_lines"
	summary=$(sed -n 's/^mrwatch: //p' <<<"$printed")
	check "$2_has_the_same_in_stat" test "$(mrwatch stat --job "$1-$2")" = "$summary"

	measure "${launcher[@]}" mrwatch run --report -- "$workloads" churn
	check "$2_counts_no_ordinary_free" said 2 "$WHO $adapter .* invalidated=[1-9].* rescues=0 "
}

# check_ways_in SOURCE: with no LD_PRELOAD.
check_ways_in() {
	local transport
	for transport in ucx libfabric; do
		select_mpi "$1" openmpi $transport
		check_stock "$transport" "$plain" p2p one_sided
		check_protected "linked_over_$transport" "$plain-linked" p2p one_sided
	done
	check_protected plug_in env FI_PROVIDER_PATH="$PLUG_IN_FOLDER" "$plain" p2p one_sided
	check_protected plug_in_beside_the_preload \
		env FI_PROVIDER_PATH="$PLUG_IN_FOLDER" mrwatch run -- "$plain" p2p one_sided
	check they_report_once said 2 "$WHO libfabric"

	measure "${launcher[@]}" "$workloads" churn freed
	keep_as_stock
	measure "${launcher[@]}" env FI_PROVIDER_PATH="$PLUG_IN_FOLDER" "$workloads" churn freed
	check plug_in_leaves_no_freed_buffer_pinned holds 'freed_mib <= stock_freed_mib && kernel <= stock_kernel'
}
