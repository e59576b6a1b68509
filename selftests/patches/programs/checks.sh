# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The checks that are made of both patched stacks. STACK names the one under test.
# shellcheck source=selftests/adapters/mpi/checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../adapters/mpi/checks.sh"

OUR_PROGRAMS=$MRW_BUILD/selftests/patches/programs
BUILDS=$MRW_BUILD/patches/${STACK:?}
# Each of these goes in front of a command.
STOCK=(env LD_LIBRARY_PATH="$BUILDS-stock/lib")
PATCHED=(env LD_LIBRARY_PATH="$BUILDS-patched/lib:$MRW_BUILD/lib")
WITHOUT_MODULE=("${PATCHED[@]}" MRWATCH_DEVICE="$UNLOADED")

# run_catalogue COMMAND...: sets a result for each verdict, such as "stale", and "lost" to the
# number of registrations that a change which moved no page has cost.
run_catalogue() {
	local verdict
	LAUNCH_SECONDS=600 measure "$@"
	printed=$(grep -E '^(real|apparent) ' <<<"$printed")
	for verdict in kept renewed stale refused skipped broken; do
		results+=" $verdict=$(grep -c " $verdict\$" <<<"$printed")"
	done
	results+=" lost=$(grep -c '^apparent .* renewed$' <<<"$printed")"
	printed=$(grep -vE ' kept$|^real .* renewed$' <<<"$printed")
	echo "# $results"
}

# check_catalogue NAME PROGRAM: after check_stock_catalogue.
check_catalogue() {
	run_catalogue "${PATCHED[@]}" "$OUR_PROGRAMS/$2"
	check "$1_gives_no_stale_key" holds 'stale == 0 && broken == 0 && skipped == 0'
	check "$1_judges_as_many_changes_as_stock" holds \
		'kept + renewed == stock_kept + stock_renewed + stock_stale && refused == stock_refused'
}

# check_losses PATTERN: of the changes that move no page, only those cost a registration that
# unmap shared pages from this process, and those that match. Only a fault could tell that the pages
# are the same, and the patches fault in no memory that nobody has asked for.
check_losses() {
	local expected='(thp_pmd_split|pageout|dontneed)_shmem|pageout_process_madvise'
	expected+="|dontneed_shared_hugetlb|pmd_unshare_by_.*${1:+|$1}"
	results+=" unexpected=$(grep '^apparent .* renewed$' <<<"$printed" | grep -cvE " ($expected) ")"
	check the_catalogue_loses_few_good_registrations holds 'unexpected == 0 && kept > 0'
}

check_stock_catalogue() {
	run_catalogue "${STOCK[@]}" "$OUR_PROGRAMS/catalogue-$STACK"
	check the_stock_catalogue_gives_stale_keys holds 'stale > 0 && broken == 0 && skipped == 0'
	keep_as_stock
}

# check_cache COMMAND...: the command is a probe, with the scenarios that set it up.
check_cache() {
	measure "${STOCK[@]}" "$@" changes count
	check the_stock_cache_is_stale_and_has_hooks holds 'changes_stale > 0 && count_patched > 0'

	measure "${PATCHED[@]}" "$@" changes steady hit neighbours device count
	check it_is_coherent_without_hooks holds 'changes_stale == 0 && count_patched == 0'
	check a_repeat_hits holds 'steady_registrations == 1 && hit_system_calls == 0'
	check it_ignores_neighbours holds 'neighbours_registrations == 0'
	# Memory that a device maps, and that its user did not declare as such.
	check it_does_not_cache_foreign_memory holds "device_registrations == $REPEATS"

	measure "${PATCHED[@]}" "$@" unwatchable steady
	check without_a_watch_it_is_right holds 'unwatchable_stale == 0'
	check without_a_watch_it_does_not_cache holds \
		"unwatchable_registrations == $REPEATS && steady_registrations == 1"

	measure "${PATCHED[@]}" "$@" child
	check a_child_has_a_cache_of_its_own holds 'child_registrations == 1 && child_harmed == 0'

	measure "${WITHOUT_MODULE[@]}" "$@" steady count
	check without_the_module_it_has_hooks_and_hits holds \
		'steady_registrations == 1 && count_patched > 0 && lines == 0'

	measure "${PATCHED[@]}" "$OUR_PROGRAMS/moments-$STACK"
	check the_next_hit_unpins_a_freed_buffer holds 'released_kib == 1024'
	check a_change_during_a_registration_is_seen holds 'raced_registrations == 1'
}

# way_in COMMAND...: what doctor finds, with the command in front of it.
way_in() {
	"$@" mrwatch doctor --json | jq -r '.checks[] | select(.check == "way-in") | .code'
}

check_doctor() {
	check doctor_recognises_the_patch ends 0 patch way_in "${PATCHED[@]}"
	check doctor_finds_none_in_stock ends 0 none way_in "${STOCK[@]}"
}

# check_job MPI PART...
check_job() {
	local part corrupts=1 no_hooks=()
	select_mpi debian "$1" "$STACK"
	for part in "${@:2}"; do
		corrupts+=" && corrupt_$part > 0"
	done
	measure "${STOCK[@]}" "${launcher[@]}" "$program" "${@:2}"
	echo "# $results"
	check "$1_$2_corrupts_on_stock" holds "$corrupts && patched > 0"

	# Open MPI has hooks of its own, which it installs whether or not anything needs them.
	[ "$1" != openmpi ] || no_hooks=(OMPI_MCA_memory=^patcher)
	measure "${PATCHED[@]}" "${no_hooks[@]}" "${launcher[@]}" "$program" "${@:2}"
	echo "# $results"
	check "$1_$2_is_right_with_libc_intact" holds 'transfers > 0 && corrupt == 0 && patched == 0'
	check "$1_$2_uses_the_device" holds 'packets >= 32 * (steady_transfers + 10)'
	check "$1_$2_hits" holds 'steady_registrations == 0'
}

# check_own_tests NAME PATTERN LEAST PROGRAM ARGUMENT...: one of the stack's test programs succeeds
# in both builds. The pattern matches the line of each case that passed. The patched build passes
# all that stock does, which is at least so many.
check_own_tests() {
	local passes
	measure "${STOCK[@]}" "$BUILDS-stock/bin/$4" "${@:5}"
	passes=$(grep -oE "$2" <<<"$printed" | sort)
	results+=" passed=$(grep -c . <<<"$passes")"
	echo "# $results"
	check "$1_passes_on_stock" holds "passed >= $3"

	measure "${PATCHED[@]}" "$BUILDS-patched/bin/$4" "${@:5}"
	results+=" passed=$(grep -cE "$2" <<<"$printed")"
	results+=" missing=$(grep -oE "$2" <<<"$printed" | sort | comm -13 - <(echo "$passes") | wc -l)"
	echo "# $results"
	check "$1_passes_as_on_stock" holds 'missing == 0'
}
