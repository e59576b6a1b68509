#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The libfabric adapter, linked and preloaded.
. "$(dirname "$0")/mpi/checks.sh"

probe=$PROGRAMS/libfabric
EBUSY=16 EOPNOTSUPP=95

check_libfabric preloaded "$probe"
check_fail_safe libfabric "$probe" open

measure env FI_MR_CACHE_MONITOR=memhooks "$probe-linked" attach attach open changes steady close
check one_call_is_enough holds "attach_error == 0 && changes_stale == 0 && $CACHED"
check unknown_flags_are_refused holds "attach_bad_flags_error == $EOPNOTSUPP"
check success_is_silent said 0 "$WHO"

measure "$probe-linked" open attach steady close
check a_late_call_changes_nothing holds "attach_error == $EBUSY && $CACHED"
check a_late_call_says_so said 1 "$WHO warning: libfabric .*: not protected: another"

measure mrwatch run -- "${PRELOADING[@]}" "$PROGRAMS/future-libfabric.so" "$probe" open changes steady
check an_unknown_version_is_coherent_and_hits holds "changes_stale == 0 && $CACHED && lines == 0"

check_added chosen_hooks libfabric FI_MR_CACHE_MONITOR env FI_MR_CACHE_MONITOR=memhooks "$probe" open
check_uncached chosen_hooks_by_request libfabric MRWATCH_MODE \
	env FI_MR_CACHE_MONITOR=memhooks MRWATCH_MODE=uncached "$probe" open
check_left_alone chosen_userfaultfd 'libfabric .*: not protected: its userfaultfd monitor' \
	env FI_MR_CACHE_MONITOR=userfaultfd "$probe" open
check_left_alone chosen_userfaultfd_keeping_hooks 'libfabric .*: its userfaultfd monitor' \
	env FI_MR_CACHE_MONITOR=userfaultfd MRWATCH_KEEP_HOOKS=1 "$probe" open

measure mrwatch run -- env -u FI_PROVIDER FI_PROVIDER_PATH="$PROGRAMS" "$probe" plug_in
check a_separate_provider_says_so said 1 "libfabric.*: not protected: .* library of its own"

measure mrwatch run -- "$probe" open device steady
check undeclared_device_memory_is_uncached holds "device_registrations == $REPEATS && $CACHED"
check undeclared_device_memory_says_so said 1 'stay uncached: this kind of memory'

measure env FI_MR_CACHE_MONITOR=disabled "$probe" open need_monitor
check a_provider_can_need_a_monitor ended 2 1 'use_often'
measure env FI_MR_CACHE_MONITOR=disabled mrwatch run -- "$probe" open steady
check the_user_may_turn_the_cache_off holds "$UNCACHED && lines == 1"
measure mrwatch run -- "$probe" open need_monitor
check such_a_provider_gets_ours holds 'lines == 0'
touch /dev/hfi1_1
check_added omni_path libfabric Omni-Path "$probe" open need_monitor
rm /dev/hfi1_1

touch /dev/cxi0
measure mrwatch run --report -- "$probe" open steady
check old_slingshot_is_declined said 1 'libfabric (1\.[0-9]+|2\.[06]): .*Slingshot.*hooks=added|libfabric 2\.[1-5]: .*replaced'
rm /dev/cxi0

check_left_alone static 'libfabric: not protected: .*statically linked into libfabric-static' \
	"$probe-static" open
finish
