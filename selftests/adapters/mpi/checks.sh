# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The checks that are made of every version of a stack.
# shellcheck source=selftests/support/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../support/tap.sh"

[ -n "${MRW_KERNEL-}" ] || skip_all "not in the guest of ./run vm"
# A benchmark, whose name has no suffix, builds its own.
[[ $0 != *.sh || -e $0.ready ]] || skip_all "its programs are built only by ./run test"
# shellcheck source=selftests/adapters/mpi/launch.sh
. "$MRW_TOP/selftests/adapters/mpi/launch.sh"

# As in probe.h. Without a cache, each repeat is a registration.
REPEATS=16
UNCACHED="steady_registrations >= $REPEATS"
# Compaction may touch a buffer at any time, and cost one more.
CACHED="steady_registrations >= 1 && steady_registrations < $REPEATS / 4"
# Followed by a library and a command, it preloads that one last.
# shellcheck disable=SC2016 # for the inner shell
PRELOADING=(sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"')
WHO='^mrwatch: [^ ]+:[0-9]+:( rank [0-9]+:)?'
# The device is there, but the module has been unloaded.
UNLOADED=/dev/mrwatch-unloaded
[ -e $UNLOADED ] || mknod -m 666 $UNLOADED c 240 0

# active COUNT ADAPTER HOOKS: so many processes report that it watched and invalidated.
active() {
	said "$1" "$WHO $2 [0-9.]+: protected.*: watched=[1-9][0-9]* invalidated=[1-9].* hooks=$3"
}

# hooks_of ADAPTER: what becomes of them by default.
hooks_of() {
	if [ "$1" = libfabric ]; then echo replaced; else echo added; fi
}

# check_mpi SOURCE MPI TRANSPORT inside|around PART...
check_mpi() {
	local name=$1_$2_$3_$4 part corrupts=1
	select_mpi "$1" "$2" "$3"
	for part in "${@:5}"; do
		[ "$part" = "$immune" ] || corrupts+=" && corrupt_$part > 0"
	done
	measure "${launcher[@]}" "$program" "${@:5}"
	check "${name}_stock_corrupts" holds "$corrupts && patched > 0"
	keep_as_stock

	if [ "$4" = inside ]; then
		measure "${launcher[@]}" mrwatch run --report -- "$program" "${@:5}"
	else
		MRWATCH_REPORT=1 measure mrwatch run -- "${launcher[@]}" "$program" "${@:5}"
	fi
	echo "# $results"
	check_mpi_results "$name" "$(hooks_of "$adapter")"
	# libfabric needs no hooks once it has our monitor. Those that remain are from the UCX
	# that MPICH is also linked with.
	if [ "$2 $3" = "mpich libfabric" ]; then
		check "${name}_drops_libfabrics_hooks" holds 'patched < stock_patched'
	else
		check "${name}_keeps_its_hooks" holds 'patched > 0'
	fi
	[ -n "${EVERY_MODE-}" ] || return 0

	measure "${launcher[@]}" mrwatch run --report --keep-hooks -- "$program" "${@:5}"
	check_mpi_results "${name}_keeping_hooks" added
	check "${name}_keeping_hooks_has_them" holds 'patched > 0'

	pose_as_unknown "$program"
	measure "${launcher[@]}" mrwatch run --report -- "${unknown[@]}" "$program" "${@:5}"
	umount "${altered[@]}"
	check_mpi_results "${name}_as_unknown" "$(hooks_of "$adapter")"
}

# check_mpi_results NAME HOOKS
check_mpi_results() {
	check "$1_is_coherent" holds 'transfers > 0 && corrupt == 0'
	# A transfer is 128 KiB, and a packet at most 4 KiB. Any part makes ten or more.
	check "$1_uses_the_device" holds 'packets >= 32 * (steady_transfers + 10)'
	check "$1_hits" holds 'steady_registrations < steady_transfers / 4'
	check "$1_reports_each_rank" active 2 "$adapter" "$2"
}

# pose_as_unknown PROGRAM: mounts copies with other versions over its stacks, which "altered"
# lists. libfabric's version is no string, so "unknown" is a wrapper that changes it.
pose_as_unknown() {
	local folder library
	folder=$(dirname "$(needed_library "$1" libmpi)")
	altered=() unknown=("${PRELOADING[@]}" "$PROGRAMS/future-libfabric.so")
	for library in "$folder"/libucp.so.0 "$folder"/libopen-pal.so.[1-9]0; do
		library=$(readlink -e "$library") || continue
		mount --bind "$(unknown_release "$library")/${library##*/}" "$library"
		altered+=("$library")
	done
}

check_debian_mpi() {
	check_mpi debian mpich ucx around p2p collective one_sided threads
	check_mpi debian openmpi ucx inside p2p collective one_sided threads
	# The one-sided component that runs over libfabric refuses MPI_THREAD_MULTIPLE.
	check_mpi debian openmpi libfabric around p2p collective one_sided
	check_mpi debian openmpi libfabric inside threads
}

# check_probe NAME ADAPTER COMMAND...: the command ends with the scenarios that set it up.
check_probe() {
	measure mrwatch run -- "${@:3}" child
	check "$1_caches_in_a_child" holds "child_registrations < $REPEATS / 4"
	check "$1_child_leaves_the_parents_keys" holds 'child_harmed == 0'

	measure mrwatch run --report -- "${@:3}" changes steady hit neighbours count
	check "$1_is_coherent" holds 'changes_stale == 0'
	check "$1_hits" holds "$CACHED"
	check "$1_hits_without_a_system_call" holds 'hit_system_calls == 0'
	check "$1_ignores_neighbours" holds 'neighbours_registrations == 0'
	check "$1_has_hooks_unless_replaced" holds \
		"(count_patched > 0) == $([ "$(hooks_of "$2")" = added ] && echo 1 || echo 0)"
	check "$1_reports" active 1 "$2" "$(hooks_of "$2")"
}

# check_libfabric NAME COMMAND...: with the verbs layer, and then with late watches.
check_libfabric() {
	local how wrapper
	check_probe "$1" libfabric "${@:2}" open
	check_added "$1_keeping_hooks" libfabric --keep-hooks \
		env MRWATCH_KEEP_HOOKS=1 "${@:2}" open
	for how in early late; do
		wrapper=(mrwatch run -- env)
		[ $how = early ] || wrapper=(env LD_PRELOAD="$MRW_BUILD/lib/libmrwatch-libfabric.so.0")
		# A cache of 16 entries in each of two domains, which allows the adapter 64 watches.
		measure "${wrapper[@]}" FI_MR_CACHE_MAX_COUNT=16 "${@:2}" \
			open changes bounded reopen threads recovery close
		check "$1_${how}_bounds_its_watches" holds 'bounded_watches <= 64 && bounded_stale == 0'
		check "$1_${how}_is_coherent" holds 'changes_stale == 0 && threads_stale == 0'
		check "$1_${how}_caches_a_changed_range_again" holds 'recovery_hits == 1'
	done
}

# check_added NAME ADAPTER REASON COMMAND...: right and cached, beside the stack's own hooks.
check_added() {
	measure mrwatch run --report -- "${@:4}" changes steady
	check "$1_is_coherent_and_hits" holds "changes_stale == 0 && $CACHED"
	check "$1_reports_why" said 1 "$WHO $2 [0-9.]+: protected${3:+ \\(.*$3}.*: watched=[1-9].* hooks=added"
	check "$1_gives_no_warning" said 0 warning:
}

# check_left_alone NAME LINE COMMAND...: it caches as stock and says so, or stops with --strict.
check_left_alone() {
	measure mrwatch run -- "${@:3}" steady
	check "$1_caches" holds "$CACHED && lines == 1"
	check "$1_says_so" said 1 "$WHO warning: $2"
	measure mrwatch run --strict -- "${@:3}" steady
	check "$1_stops_if_strict" ended 125 1 'stopping, as --strict asks'
}

# check_uncached NAME ADAPTER REASON COMMAND...: right, without a cache, and one line says so.
check_uncached() {
	measure mrwatch run -- "${@:4}" changes steady
	check "$1_runs_uncached" holds "changes_stale == 0 && $UNCACHED"
	check "$1_says_so" said 1 "$WHO warning: $2[0-9. ]*: runs uncached: .*$3"
}

# check_fail_safe ADAPTER COMMAND...: what can go wrong with every stack.
check_fail_safe() {
	local adapter=$1
	shift
	measure "$@" changes count child
	check stock_is_stale holds 'changes_stale > 0 && count_patched > 0'
	check stock_child_harms_its_parent holds 'child_harmed == 1'

	measure mrwatch run -- "$@" unwatchable steady
	check unwatchable_memory_is_uncached holds \
		"unwatchable_stale == 0 && unwatchable_registrations >= $REPEATS && $CACHED"
	check unwatchable_memory_says_so said 1 "$WHO warning: .* stay uncached: a cap on watches"

	# As under a site's module file.
	measure mrwatch run --strict -- env MRWATCH_OFF=1 "$@" changes count
	check opting_out_is_stock_and_silent holds 'changes_stale > 0 && count_patched > 0 && lines == 0'

	# As on a node without the module, in a job that was launched from one with it.
	check_left_alone no_module 'no stack is protected: /nonexistent' \
		env MRWATCH_DEVICE=/nonexistent "$@"
	check_uncached by_request "$adapter" MRWATCH_MODE env MRWATCH_MODE=uncached "$@"
}

# check_device_memory ADAPTER COMMAND...: the stack caches it as stock.
check_device_memory() {
	measure "${@:2}" device
	keep_as_stock
	measure mrwatch run --report -- "${@:2}" device changes count
	check device_memory_is_cached_as_stock holds \
		'device_registrations == stock_device_registrations && device_registrations == 1'
	check host_memory_beside_it_is_coherent holds 'count_patched > 0 && changes_stale == 0'
	check device_memory_is_no_unwatched_memory said 1 "$WHO $1 .*: protected.*: .* unwatched=0 "
}

# alter_library FILE OLD NEW: prints the folder of a copy in which a string is replaced.
alter_library() {
	local folder
	folder=$(mktemp -d)
	LC_ALL=C sed "s/$2\x00/$3\x00/g" "$1" >"$folder/${1##*/}"
	echo "$folder"
}

# unknown_release LIBRARY: likewise, for a copy of libucp or libopen-pal with a future version.
unknown_release() {
	case ${1##*/} in
	libucp*) alter_library "$1" '1\.[12][0-9]\.[0-9]' '1.99.0' ;;
	*) alter_library "$1" '\([45]\.[01]\.\)[0-9]\([0-9]\?\)' '\19\2' ;;
	esac
}

# needed_library PROGRAM NAME
needed_library() {
	ldd "$1" | awk -v name="$2" 'index($1, name) == 1 { print $3 }'
}
