#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# libfabric with our patch, beside the same source without it. Nothing is preloaded.
STACK=libfabric
. "$(dirname "$0")/../programs/checks.sh"

probe=("$PROGRAMS/libfabric" open)

check_doctor
check_cache "${probe[@]}"
measure "${PATCHED[@]}" "${probe[@]}" reopen threads close
check threads_are_coherent holds 'threads_stale == 0'
measure "${STOCK[@]}" "${probe[@]}" steady count
keep_as_stock
measure "${PATCHED[@]}" "${probe[@]}" steady count
check it_starts_no_thread holds 'count_threads == stock_count_threads'
# Two domains, each with a cache of 16 entries.
measure "${PATCHED[@]}" FI_MR_CACHE_MAX_COUNT=16 "${probe[@]}" bounded
check a_watch_ends_with_its_entry holds 'bounded_watches <= 32 && bounded_stale == 0'

measure "${PATCHED[@]}" FI_MR_CACHE_MONITOR=mrwatch "${probe[@]}" changes count
check it_can_be_chosen_by_name holds 'changes_stale == 0 && count_patched == 0'
measure "${WITHOUT_MODULE[@]}" FI_MR_CACHE_MONITOR=mrwatch "${probe[@]}" steady count
check chosen_without_the_module_it_falls_back holds 'steady_registrations == 1 && count_patched > 0'
measure "${PATCHED[@]}" FI_MR_CACHE_MONITOR=memhooks "${probe[@]}" changes count
check another_choice_stands holds 'changes_stale > 0 && count_patched > 0'
measure "${PATCHED[@]}" FI_MR_CACHE_MONITOR=disabled "${probe[@]}" steady
check the_cache_can_be_disabled holds "$UNCACHED"
measure "${PATCHED[@]}" mrwatch run -- "${probe[@]}" changes steady
check it_works_under_the_preload holds 'changes_stale == 0 && steady_registrations == 1'

check_job openmpi p2p collective one_sided
# The one-sided component that runs over libfabric refuses MPI_THREAD_MULTIPLE.
check_job openmpi threads
# With its hooks on, Open MPI imports a monitor of its own.
measure "${PATCHED[@]}" "${launcher[@]}" "$program" p2p
check openmpi_cannot_displace_it holds 'corrupt == 0 && patched > 0 && steady_registrations == 0'

check_own_tests fi_mr_test '^Running .*PASS' 3 fi_mr_test -p verbs
check_own_tests fi_mr_cache_evict '^Running .*PASS' 3 fi_mr_cache_evict -p verbs -s $((16 << 20))

check_stock_catalogue
check_catalogue the_catalogue catalogue-libfabric
check_losses ''
check_catalogue the_catalogue_with_late_watches catalogue-libfabric-late
finish
