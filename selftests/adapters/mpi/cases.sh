# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-only
# Ways in which "mrwatch run" could be worse than the stock stack, which runs beside it.
# shellcheck source=selftests/adapters/mpi/checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/checks.sh"

# beside_stock COMMAND...: measures it on each rank, stock and then under mrwatch run.
beside_stock() {
	measure "${launcher[@]}" "$@"
	keep_as_stock
	measure "${launcher[@]}" mrwatch run -- "$@"
}

# UCX then makes regions that nothing registers.
use_shared_memory() {
	launcher=(env -u UCX_NET_DEVICES "UCX_TLS=sm,self" "${launcher[@]}")
}

# check_cases SOURCE
check_cases() {
	local transport
	for transport in libfabric ucx; do
		select_mpi "$1" openmpi $transport
		beside_stock "$workloads" slices churn freed
		check "${transport}_registers_no_more" holds 'kernel <= stock_kernel && stock_status == 0'
		check "${transport}_releases_freed_buffers" holds \
			'freed_mib <= stock_freed_mib && stock_freed_mib <= 4'
		check "${transport}_says_nothing" holds 'lines == 0'
	done

	# This is compared with the loop's last stock job, over UCX.
	measure "${launcher[@]}" mrwatch run -- env LD_PRELOAD= "$workloads" slices churn freed
	check a_lost_preload_costs_nothing holds 'kernel <= stock_kernel'

	# Open MPI opens both stacks, and picks libfabric. None may be left without hooks or a monitor.
	select_mpi "$1" openmpi libfabric
	launcher=("${launcher[@]/#cm/cm,ucx}" --mca pml_cm_priority 100 --mca pml_ucx_tls any
		--mca pml_ucx_devices any)
	MRWATCH_DEVICE=$UNLOADED beside_stock "$workloads" churn
	check an_unloaded_module_corrupts_nothing holds 'stock_status == 0 && kernel <= stock_kernel'
	touch /dev/knem /dev/hfi1_0
	beside_stock "$workloads" churn
	rm /dev/knem /dev/hfi1_0
	check nor_do_devices_that_rule_our_monitor_out holds 'stock_status == 0 && kernel <= stock_kernel'

	select_mpi "$1" openmpi ucx
	measure env ASAN_OPTIONS=detect_leaks=0 "${launcher[@]}" mrwatch run --report -- \
		"$workloads-asan" reuse churn
	check a_sanitized_program_runs active 2 ucx added
	# Of 90 transfers on each rank, 45 are from new memory.
	check a_sanitized_program_hits holds 'kernel < 2 * (45 + 20)'

	measure env UCX_MEM_EVENTS=no "${launcher[@]}" mrwatch run -- "$workloads" reuse
	check without_ucx_events_it_is_cached_or_explained holds \
		"kernel < 45 || $(grep -c '^mrwatch.*UCX_MEM_EVENTS' <<<"$printed") == 1"

	use_shared_memory
	beside_stock "$workloads" window
	check a_window_stays_untouched holds 'window_mib <= stock_window_mib + 1 && stock_window_mib < 16'
}

# check_sparse_file SOURCE: from Linux 6.5 nothing can pin such a file for writing.
check_sparse_file() {
	select_mpi "$1" openmpi ucx
	use_shared_memory
	beside_stock "$workloads" sparse
	check a_file_stays_sparse holds 'sparse_mib == 0 && stock_sparse_mib == 0'
}
