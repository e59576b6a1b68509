# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Running job.c beside its stock control, and making up jobs from a seed.
# shellcheck source=selftests/adapters/mpi/checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/checks.sh"

JOB=$PROGRAMS/job
UCX=$PROGRAMS/job_ucx.so LIBFABRIC=$PROGRAMS/job_libfabric.so VERBS=$PROGRAMS/job_verbs.so
# shellcheck disable=SC2034 # for the scripts
AS_STOCK='stock_status == 0 && corrupt == 0 && kernel <= stock_kernel && peak_kib <= stock_peak_kib'
# What runs the job in place of stock. Another build's command may be named, to try that.
OURS=("${MRW_COMMAND:-mrwatch}" run --)

shrink_ucx_queues
export UCX_RC_VERBS_RX_QUEUE_LEN=48
MRWATCH_STATE_DIR=$(mktemp -d -p /dev/shm) && chmod 1777 "$MRWATCH_STATE_DIR"
export MRWATCH_STATE_DIR

# use_stacks debian|conda: also makes SECOND_UCX, a plug-in with a UCX under names of its own.
use_stacks() {
	local copy file lib rename='s/libuc\([mpst]\)\.so\.0/libvc\1.so.0/g'
	copy=$(mktemp -d) && chmod 755 "$copy" && mkdir "$copy/ucx"
	export LD_LIBRARY_PATH=$copy
	if [ "$1" = conda ]; then
		LD_LIBRARY_PATH+=:$PROGRAMS/conda/openmpi/lib
		let_all_reach "$PROGRAMS/conda/openmpi"
	fi
	lib=$(dirname "$(needed_library "$UCX" libucp)")
	for file in m p s t; do
		LC_ALL=C sed "$rename" "$lib/libuc$file.so.0" >"$copy/libvc$file.so.0"
	done
	LC_ALL=C sed "$rename" "$lib/ucx/libuct_ib.so.0" >"$copy/ucx/libuct_ib.so.0"
	SECOND_UCX=$copy/job_ucx.so
	LC_ALL=C sed "$rename" "$UCX" >"$SECOND_UCX"
}

# both STEP...: measures the job stock, and then ours. "within" is a command that sets it up.
both() {
	measure_job "${within[@]}" "$JOB" "$@"
	keep_as_stock
	measure_job "${within[@]}" "${OURS[@]}" "$JOB" "$@"
}
within=()

# With RDMA_OBJECTS or MEMORY_MAX, it runs in a cgroup.
measure_job() {
	if [ -n "${RDMA_OBJECTS-}${MEMORY_MAX-}" ]; then
		measure_until "$NEVER" "$@"
	else
		measure "$@"
	fi
}

# under_memlock KIB: for the next jobs.
under_memlock() {
	within=(prlimit --memlock=$(($1 << 10)) "${AS_NOBODY[@]}")
}

# pick VALUE...: sets "picked". A subshell would not advance RANDOM.
pick() {
	shift $((RANDOM % $#))
	picked=$1
}

# make_up_job SEED: sets "steps" and the limits; and "protected" if it must corrupt nothing.
make_up_job() {
	local contexts buffers context buffer i stacks=() loaded=
	RANDOM=$1 steps=() within=() protected=1 RDMA_OBJECTS='' MEMORY_MAX=''
	contexts=$((1 + RANDOM % 3)) buffers=$((4 + RANDOM % 24))
	for ((i = 0; i < contexts; i++)); do
		pick "$UCX" "$UCX" "$SECOND_UCX" "$LIBFABRIC" "$LIBFABRIC" "$VERBS"
		stacks+=("$picked")
		pick local local global lazy deep
		steps+=("open,$picked,${stacks[i]}")
		# With lazy binding and two copies, we cannot know which one a call will reach.
		[ "$picked" != lazy ] || loaded+=" lazy"
		loaded+=" ${stacks[i]}"
	done
	[[ $loaded != *lazy* || $loaded != *"$UCX"* || $loaded != *"$SECOND_UCX"* ]] || protected=0
	pick 32 64 256
	steps+=("map,0,$buffers,$picked")
	case $((RANDOM % 6)) in
	0 | 1) under_memlock $((buffers * picked * (6 + RANDOM % 10) / 10 + contexts * (RANDOM % 4) * 1024)) ;;
	2) RDMA_OBJECTS=$((contexts * 12 + buffers * (1 + RANDOM % 3))) ;;
	3) MEMORY_MAX=160M steps+=("map,99,1,102400" "use,0,99" fork) ;;
	esac
	if ((RANDOM % 6 == 0)); then
		within+=(env MRWATCH_DEVICE="$UNLOADED") protected=0
	fi
	# Jobs that only register need no workers, and so fit under much lower limits.
	pick use send send
	local transfer=$picked
	for ((i = 0; i < 40; i++)); do
		context=$((RANDOM % contexts)) buffer=$((RANDOM % buffers))
		case $((RANDOM % 20)) in
		0 | 1) steps+=("remap,$buffer") ;;
		2) steps+=("advise,$buffer") ;;
		3 | 4) steps+=("raw,$buffer,$((RANDOM % 4))") ;;
		5) ((RANDOM % 3)) || steps+=(fork) ;;
		6) ((RANDOM % 6)) || steps+=("shell,truncate -cs 0 $MRWATCH_STATE_DIR/mrwatch-*-\$(id -u)") ;;
		7) steps+=("aside,$transfer,$context,$buffer" "remap,$(((buffer + 1) % buffers))" join) ;;
		8) [ "$transfer" = use ] || steps+=("remap,$buffer" "dlsend,$context,$buffer") ;;
		9 | 10) steps+=("use,$context,0,$buffers") ;;
		*) steps+=("$transfer,$context,$buffer") ;;
		esac
	done
}

# check_seed SEED: ours may register more only to replace keys that a raw step has made stale.
check_seed() {
	local steps within protected picked RDMA_OBJECTS MEMORY_MAX stale
	export RDMA_OBJECTS MEMORY_MAX
	make_up_job "$1"
	# A thread's look-up unpins its freed neighbour only if the munmap() came first, so the peak
	# depends on a race in the job. The control always runs the look-up first, which pins most.
	measure_job "${within[@]}" "$JOB" "${steps[@]#aside,}"
	keep_as_stock
	measure_job "${within[@]}" "${OURS[@]}" "$JOB" "${steps[@]}"
	printed="${within[*]} ${RDMA_OBJECTS:+objects: $RDMA_OBJECTS} ${steps[*]//$PROGRAMS\//}"$'\n'$printed
	if [[ $stock_results != stock_status=0\ * ]]; then
		# The buffers in use may not fit either. Where they do, the job is right.
		check "seed_$1_that_stock_fails" ours_fails_or_holds "!$protected || corrupt == 0"
		return
	fi
	stale=$(count_stale_keys "${steps[@]}")
	check "seed_$1" holds "corrupt <= ($protected ? 0 : stock_corrupt) &&
		kernel <= stock_kernel + $stale && peak_kib <= stock_peak_kib"
}

ours_fails_or_holds() {
	[[ $results != status=0\ * ]] || holds "$1"
}

# count_stale_keys STEP...: how often a context uses a buffer that it had used before a change
# which its hooks may have missed. They miss every raw one; and where several libraries patch
# libc, the last one's patch wins, and the others miss everything.
count_stale_keys() {
	printf '%s\n' "$@" | sed 's/^aside,//' | awk -F, '
		$1 == "open" { if ($3 !~ /verbs/ && !($3 in files)) { files[$3]; patchers++ } contexts++ }
		$1 == "raw" || (patchers > 1 && $1 ~ /^(remap|advise)$/) {
			for (c = 0; c < contexts; c++) if ((c, $2) in used) stale[c, $2]
		}
		$1 ~ /^(use|send|dlsend)$/ {
			for (b = $3; b < $3 + ($4 ? $4 : 1); b++) {
				count += ($2, b) in stale
				delete stale[$2, b]
				used[$2, b]
			}
		}
		END { print count + 0 }'
}

# check_rows SOURCE: jobs that an outside cache or preload can easily make worse than stock.
check_rows() {
	local open=open,local,$UCX within=() step=() i
	use_stacks "$1"

	for i in 1 2 3 4; do step+=("send,0,0" "send,0,0" "remap,0" "dlsend,0,0"); done
	both "$open" map,0,1,64 "${step[@]}"
	check a_send_by_dlsym_is_right holds "$AS_STOCK"

	MEMORY_MAX=300M both "$open" map,0,1,204800 use,0,0 fork
	check a_fork_copies_no_pinned_buffer holds "$AS_STOCK"

	both "$open" map,0,1,614400 use,0,0 free,0 compute
	check freed_memory_goes_as_soon_as_stock holds "$AS_STOCK && pinned_kib <= stock_pinned_kib"

	UCX_TLS=$UCX_TLS,sm both "$open" "open,local,$VERBS" map,0,2,256 send,0,1 nearsend,0,0 remap,0 \
		hold,1,0 send,0,1 release shrink,0,64 send,0,0
	check an_address_can_shrink holds "$AS_STOCK && lines == 0"

	step=("$open" "open,local,$SECOND_UCX" "map,0,1,64" "send,0,0" "send,1,0" "send,0,0" "send,1,0")
	both "${step[@]}"
	check two_copies_of_ucx_run holds "$AS_STOCK && lines == 0"
	MRWATCH_OFF=1 measure env LD_PRELOAD="$MRW_BUILD/lib/libmrwatch-preload.so.0" "$JOB" "${step[@]}"
	check and_so_with_mrwatch_off holds "$AS_STOCK && lines == 0"
	both "${step[@]}" raw,0,1 send,0,0 send,1,0
	check both_copies_are_protected holds 'corrupt == 0 && stock_corrupt == 2'

	for i in global lazy deep; do
		both "open,$i,$UCX" "open,$i,$LIBFABRIC" map,0,1,64 send,0,0 send,1,0 raw,0,1 send,0,0 send,1,0
		check "a_${i}_plugin_is_protected" holds 'corrupt == 0 && stock_corrupt == 2'
	done

	both probe,ibv_fork_init probe,ucp_init_version probe,fi_fabric probe,MPI_Send
	check no_absent_library_is_found said 4 '^found=0$'

	both "$open" map,0,2,64 use,0,0 "shell,truncate -cs 0 $MRWATCH_STATE_DIR/mrwatch-*" use,0,1
	check the_figures_can_be_truncated holds "$AS_STOCK"

	# 92% of the limit, with one buffer that is freed and allocated again in each step.
	under_memlock 8192
	step=()
	for i in 1 2 3 4 5 6; do step+=("use,0,0,117" "remap,200" "use,0,200"); done
	both "$open" map,0,117,56 map,200,1,1024 "${step[@]}"
	check buffers_that_fit_stay_registered holds "$AS_STOCK && lines == 0"

	both "$open" "$open" map,0,15,512 map,20,1,1024 use,0,0,15 use,1,20
	check a_second_context_gets_room holds 'stock_status != 0 && lines == 0'
	both "open,local,$LIBFABRIC" "$open" map,0,15,512 map,20,1,1024 use,0,0,15 use,1,20 use,0,0,15
	check so_does_another_stack holds 'stock_status != 0 && lines == 0'
	step=()
	for i in {0..19}; do step+=("$open" "use,$i,$i"); done
	both map,0,20,1024 "${step[@]}"
	check and_so_do_twenty_contexts holds 'stock_status != 0 && lines == 0'

	both "open,local,$LIBFABRIC" map,0,60,512 aside,use,0,0,30 use,0,30,30 join
	check failures_that_eviction_cures_get_no_line holds 'stock_status == 0 && kernel > 60 && lines == 0'

	# What these two cost is in ./run bench stacks steps.
	under_memlock 32768
	both "$open" map,0,2040,16 use,0,0,2040 measure,use,0,0,2040
	check hits_at_the_limit_read_no_file holds "$AS_STOCK && reads <= stock_reads"
	within=()
	both "$open" map,0,4000,4 map,5000,1,4 use,0,0,4000 free,0,4000 measure,use,0,5000
	check one_munmap_releases_many_regions holds \
		"$AS_STOCK && pinned_kib <= stock_pinned_kib && reads <= stock_reads"

	rm -f "$MRWATCH_STATE_DIR"/*
	check the_first_job_is_charged_for_the_figures test "$(shared_bytes_left_by "$open")" -gt 0
	check and_no_later_one_keeps_its_cgroup_alive \
		test "$(for i in 1 2 3; do shared_bytes_left_by "$open"; done | sort -u)" = 0
}

# shared_bytes_left_by STEP...: the pages of a tmpfs that stay charged to the cgroup of our job.
shared_bytes_left_by() {
	local cgroup
	cgroup=$(mktemp -d -p /sys/fs/cgroup)
	(echo $BASHPID >"$cgroup/cgroup.procs" && exec "${OURS[@]}" "$JOB" "$@") >/dev/null
	awk '$1 == "shmem" { print $2 }' "$cgroup/memory.stat"
	rmdir "$cgroup"
}
