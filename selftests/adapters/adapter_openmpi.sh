#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The adapter for grdma, Open MPI's own cache.
. "$(dirname "$0")/mpi/checks.sh"

probe=$PROGRAMS/grdma
opal=$(needed_library "$PROGRAMS/reuse-openmpi" libopen-pal)

check_probe grdma openmpi "$probe" "$opal" create
check_fail_safe openmpi "$probe" "$opal" create
check_device_memory openmpi "$probe" "$opal" create

measure mrwatch run -- "$probe" "$opal" create release busy apparent destroy create steady destroy
check changed_memory_is_released holds 'release_deregistrations >= 1'
check a_busy_registration_is_replaced holds 'busy_stale == 0'
check an_apparent_change_costs_nothing holds 'apparent_registrations == 0 && apparent_stale == 0'
check a_second_cache_works holds "$CACHED && destroy_leaked == 0"
check success_is_silent said 0 "$WHO"

measure mrwatch run -- env OMPI_MCA_opal_leave_pinned=0 "$probe" "$opal" create steady
check the_user_may_turn_the_cache_off holds "$UNCACHED"

check_added unknown_version openmpi "" \
	"$probe" "$(unknown_release "$opal")/${opal##*/}" create
finish
