#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The verbs layer, under a program that uses no stack: what it watches, counts and explains.
. "$(dirname "$0")/mpi/checks.sh"

probe=$PROGRAMS/verbs
EAGAIN=11 ENOMEM=12 EFAULT=14
WARNING="$WHO warning: verbs:"
UNDER_8M=(prlimit --memlock=$((8 << 20)) "${AS_NOBODY[@]}")

for mode in plain fork_safe; do
	settings=()
	[ $mode = plain ] || settings=(RDMAV_FORK_SAFE=1)
	measure env "${settings[@]}" mrwatch run --report -- "$probe" open slice
	check "${mode}_watches_slices" said 1 "$WHO verbs: not protected .*: watched=3 invalidated=0 unwatched=0 \
registrations=3 failures=0 pinned=131072 peak_pinned=196608 "
	check "${mode}_adds_no_registration" holds 'kernel == 3'
	measure env "${settings[@]}" mrwatch run --report -- "$probe" open dlvsym
	check "${mode}_sees_calls_by_dlvsym" said 1 'watched=3 .* registrations=3 .* pinned=65536 '
done

libibverbs=$(needed_library "$probe" libibverbs)
renumbered=('IBVERBS_PRIVATE_..' IBVERBS_PRIVATE_99)
measure mrwatch run --report -- env LD_LIBRARY_PATH="$(alter_library "$libibverbs" "${renumbered[@]}")" \
	RDMAV_DRIVERS="$(alter_library "${libibverbs%/*}"/libibverbs/librxe-*.so "${renumbered[@]}")/librxe" \
	"$probe" open dlvsym
check an_unknown_private_interface_is_not_used said 1 ' registrations=0 .* unseen=3 '
check unseen_registrations_get_one_line said 1 "$WARNING some registrations go unseen"

measure "$probe" open hole unwritable
keep_as_stock
measure mrwatch run --report -- "$probe" open hole unwritable
check errno_stays holds "hole_errno == $EFAULT && hole_errno == stock_hole_errno &&
	unwritable_errno == stock_unwritable_errno && kernel == stock_kernel"
check a_hole_is_named_once said 1 "$WARNING cannot register memory \(hole\): .* at offset 32768 "
check so_is_another_cause said 1 "$WARNING cannot register memory \(read-only\)"
check failures_are_counted_by_cause said 1 'failures=600 failures.hole=300 failures.read-only=300 '

measure mrwatch run -- "$probe" open question
check questions_are_no_failures holds 'lines == 0'

measure "${UNDER_8M[@]}" mrwatch run -- "$probe" open large
check a_refused_buffer_stays_untouched holds "large_errno == $ENOMEM && large_mib == 0"
check a_limit_is_named_with_its_origin said 1 \
	"$WARNING cannot register memory \(memlock-hard\): .*8 MiB.*\(pid [0-9]+\)"

measure prlimit --memlock=65536:unlimited "${AS_NOBODY[@]}" "$probe" open large
check stock_fails_at_the_soft_limit holds "large_errno == $ENOMEM"
measure mrwatch run -- prlimit --memlock=65536:unlimited "${AS_NOBODY[@]}" "$probe" open large
check the_preload_lifts_the_soft_limit holds 'large_errno == 0 && lines == 0'

measure "${UNDER_8M[@]}" mrwatch run -- "$probe" open pinned_queue
check a_queue_keeps_its_errno holds "pinned_queue_errno == $ENOMEM"
check a_queue_blames_the_limit said 1 "$WARNING cannot create a completion queue \(memlock-hard\)"
measure mrwatch run -- "$probe" open pinned_queue
check but_not_without_a_limit holds "pinned_queue_errno == $ENOMEM && lines == 0"

RDMA_OBJECTS=20 measure_until "$NEVER" mrwatch run -- "$probe" open queues
check a_queue_fails_in_a_full_cgroup holds "queues_errno == $EAGAIN"
check a_queue_blames_the_cgroup said 1 "$WARNING cannot create a completion queue \(rdma-cgroup\)"

measure mrwatch run -- "$probe" open long_queue
check a_long_queue_gets_both_numbers said 1 "$WARNING .* 100000000 entries is more than the [0-9]+ that rxe0"
measure mrwatch run -- "$probe" open reregister
check a_new_address_is_named said 1 "$WARNING .* rxe0 cannot re-register"

measure mrwatch run -- "$probe" open again
check repeats_get_one_line said 1 "$WARNING .*again and again, because the program deregisters"

measure mrwatch run -- "$probe-linked" own_log open hole
check the_programs_log_is_used said 1 '^own log: verbs: cannot register'
check and_no_other holds 'lines == 0'
measure env MRWATCH_LOG=off mrwatch run -- "$probe" open hole
check the_log_can_be_turned_off holds 'lines == 0'

for folder in /nonexistent /proc; do
	measure env MRWATCH_STATE_DIR=$folder mrwatch run --report -- "$probe" open slice
	check "counts_without_a_file_in_${folder#/}" said 1 ' registrations=3 '
done
finish
