#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The UCX adapter, under each family of calls, and each way in which it steps aside.
. "$(dirname "$0")/mpi/checks.sh"

probe=$PROGRAMS/ucx
libucp=$(needed_library "$probe" libucp)

check_probe ucx ucx "$probe" init connect
check_fail_safe ucx "$probe" init connect
check_device_memory ucx "$probe" init connect

measure mrwatch run -- "$probe" init steady cleanup init steady cleanup
check a_second_context_caches holds "$CACHED"
check success_is_silent holds 'lines == 0'

measure env UCX_IB_FORK_INIT=n "$probe" init forks
keep_as_stock
measure env UCX_IB_FORK_INIT=n mrwatch run -- "$probe" init forks
check a_fork_empties_the_cache_as_stock holds \
	'forks_registrations == stock_forks_registrations && forks_child_status == 0'
measure mrwatch run -- "$probe" init forks
check in_fork_safe_mode_a_child_has_its_memory holds 'forks_child_status == 0'

# A transport that pins nothing stands in for a device with on-demand paging.
measure mrwatch run -- env -u UCX_NET_DEVICES UCX_TLS=self "$probe" init on_demand
check on_demand_memory_stays_untouched holds 'on_demand_pages == 0 && lines == 0'

measure mrwatch run --report -- "$probe" init connect outside changes count
check an_outside_cache_works holds 'outside_misses == 2 && changes_stale == 0 && count_patched > 0'
check an_outside_cache_is_reported active 1 ucx added

measure mrwatch run -- "$probe" init unseen_calls
check calls_by_dlsym_are_coherent holds 'unseen_calls_stale == 0'

check_added unknown_version ucx "" \
	env LD_LIBRARY_PATH="$(unknown_release "$libucp")" "$probe" init connect
check_added dlsym ucx "outside ucp_init" "$probe" init_unseen connect
check_left_alone static 'ucx: not protected: .*statically linked into ucx-static' \
	"$probe-static" init connect
finish
