#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# UCX with our patch, beside the same source without it. Nothing is preloaded.
STACK=ucx
. "$(dirname "$0")/../programs/checks.sh"

# Left to itself, this release copies on soft-RoCE, and so would use no stale key.
export UCX_RNDV_SCHEME=get_zcopy
probe=("$PROGRAMS/ucx" init connect)

check_doctor
check_cache "${probe[@]}"
measure "${PATCHED[@]}" "$PROGRAMS/ucx" init forks steady cleanup init steady cleanup
check a_fork_and_a_second_context_work holds 'forks_child_status == 0 && steady_registrations == 1'
# A transport that pins nothing stands in for a device with on-demand paging.
measure "${PATCHED[@]}" env -u UCX_NET_DEVICES UCX_TLS=self "$PROGRAMS/ucx" init on_demand
check unpinned_memory_stays_untouched holds 'on_demand_pages == 0'

measure "${PATCHED[@]}" UCX_RCACHE_MRWATCH=no "${probe[@]}" changes count
check it_can_be_turned_off holds 'changes_stale > 0 && count_patched > 0'
measure "${WITHOUT_MODULE[@]}" UCX_RCACHE_MRWATCH=yes "$PROGRAMS/ucx" init steady
check required_without_the_module_it_does_not_cache holds "$UNCACHED"
check required_without_the_module_it_says_why said 1 'ERROR.*mrwatch is not available'
measure "${PATCHED[@]}" mrwatch run -- "${probe[@]}" changes steady
check it_works_under_the_preload holds 'changes_stale == 0 && steady_registrations == 1'

check_job mpich p2p collective one_sided threads
check_job openmpi p2p collective one_sided threads

# By default the sanitizer holds 256 MiB of freed blocks back, and only then reuses an address.
sanitized=(ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=0 OMPI_MCA_memory=^patcher
	"${launcher[@]}" "$OUR_PROGRAMS/sanitized")
measure "${STOCK[@]}" "${sanitized[@]}"
echo "# $results"
check a_sanitized_program_corrupts_on_stock holds 'corrupt > 0'
measure "${STOCK[@]}" UCX_RCACHE_ENABLE=n "${sanitized[@]}"
echo "# $results"
check a_sanitized_program_is_right_on_stock_without_a_cache holds 'corrupt == 0'
keep_as_stock
measure "${PATCHED[@]}" "${sanitized[@]}"
echo "# $results"
# Each rank saves a registration at every transfer but the first of a block.
check a_sanitized_program_is_right_and_hits holds \
	'corrupt == 0 && kernel <= stock_kernel - 2 * (transfers - blocks)'

check_own_tests gtest 'OK \] [a-z_.]+' 20 gtest
check the_tests_that_the_patch_adds_pass said 7 'OK \] test_rcache_monitor\.'

# UCX puts libibverbs in its fork-safe mode. That splits mappings and keeps them from children, so
# some changes cannot be made, and the whole catalogue needs the mode off.
run_catalogue "${PATCHED[@]}" "$OUR_PROGRAMS/catalogue-ucx"
check in_fork_safe_mode_no_key_is_stale holds 'stale == 0 && kept + renewed >= 3 * broken'
export UCX_IB_FORK_INIT=n
check_stock_catalogue
check_catalogue the_catalogue catalogue-ucx
# UCX empties its cache at every fork, with or without the patch.
check_losses 'fork.*|debugger_write'
finish
