# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# How to start each stack on soft-RoCE, and how to read what the programs here print.

PROGRAMS=$MRW_BUILD/selftests/adapters/mpi
PACKETS=/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts
TRACING=/sys/kernel/tracing
LAUNCH_SECONDS=150
# shellcheck disable=SC2034 # for the scripts
NEVER='^$.'
# shellcheck disable=SC2034 # for the scripts
REFUSED='Cannot allocate memory|Resource temporarily unavailable|Bad address|MPI_ERR_|No components'
# shellcheck disable=SC2034 # for the scripts
AS_NOBODY=(setpriv --reuid=65534 --regid=65534 --clear-groups env HOME=/run/scratch)

# shellcheck source=selftests/adapters/mpi/transports.sh
. "$MRW_TOP/selftests/adapters/mpi/transports.sh"

# A kprobe counts registrations below every preload, failed ones too.
if [ ! -d $TRACING/instances/registrations ]; then
	mkdir $TRACING/instances/registrations
	echo 'p:mrw/registration rxe_reg_user_mr' >>$TRACING/kprobe_events
	echo 1 >$TRACING/instances/registrations/events/mrw/registration/enable
fi

# So that UCX starts under a limit of 8 MiB.
shrink_ucx_queues() {
	export UCX_{RC,UD}_VERBS_{RX_QUEUE_LEN,RX_BUFS_GROW,TX_BUFS_GROW}=64
}

# let_all_reach FOLDER: the environments from conda-forge may lie below a private home.
let_all_reach() {
	local folder
	folder=$(readlink -e "$1")
	while [ -n "$folder" ]; do
		chmod o+x "$folder"
		folder=${folder%/*}
	done
}

kernel_registrations() {
	awk '$1 == "registration" { print $2 }' $TRACING/kprobe_profile
}

# select_mpi SOURCE MPI TRANSPORT: sets "launcher", "adapter", the programs "program", "plain"
# and "workloads", and "immune" to a part of the first that cannot go stale on this stack.
# shellcheck disable=SC2034 # for the caller
select_mpi() {
	local mpirun=mpirun.$2 folder=$PROGRAMS
	if [ "$1" = conda ]; then
		folder=$PROGRAMS/conda mpirun=$PROGRAMS/conda/$2/bin/mpirun
	fi
	program=$folder/reuse-$2 plain=$folder/plain-$2 workloads=$folder/workloads-$2 adapter=$3 immune=

	if [ "$2" = intel ]; then
		launcher=(env I_MPI_ROOT="$folder/intel" FI_PROVIDER_PATH="$folder/intel/lib" FI_PROVIDER=verbs
			I_MPI_FABRICS=ofi I_MPI_PIN=0 I_MPI_HYDRA_TOPOLIB=ipl I_MPI_THREAD_YIELD=2
			FI_OFI_RXM_MSG_{TX,RX}_SIZE=12
			"$folder/intel/bin/mpiexec" -bootstrap fork -localhost localhost -n 2)
		return
	elif [ "$2" != openmpi ]; then
		launcher=(env MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD="${3/libfabric/ofi}"
			"$mpirun" -launcher fork -n 2)
		return
	fi
	launcher=("$mpirun" --allow-run-as-root --oversubscribe --bind-to none -n 2
		--mca mpi_yield_when_idle 1 --mca coll "basic,libnbc,self,tuned")
	case $3 in
	libfabric)
		launcher+=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs)
		if [ "$1" = debian ]; then
			launcher+=(--mca btl self --mca osc pt2pt)
		else
			# Open MPI 5 has no pt2pt. On soft-RoCE its ofi transport gets a provider that copies.
			launcher+=(--mca btl "self,ofi" --mca osc rdma)
			immune=one_sided
		fi
		;;
	ucx)
		launcher+=(--mca pml ucx --mca btl self --mca osc ucx
			--mca pml_ucx_tls any --mca pml_ucx_devices any)
		;;
	grdma)
		adapter=openmpi
		launcher+=(--mca pml ob1 --mca btl "self,uct" --mca osc rdma
			--mca btl_uct_memory_domains rxe0 --mca btl_uct_transports "rc_verbs,ud_verbs")
		;;
	esac
}

# measure COMMAND...: sets "printed", and "results" to the NAME=NUMBER lines in it, with the
# exit status, the packets sent, the kernel's count of registrations, and our lines.
measure() {
	local packets registrations status=0
	packets=$(<$PACKETS) registrations=$(kernel_registrations)
	printed=$(timeout -k 5 $LAUNCH_SECONDS "$@" 2>&1 </dev/null) || status=$?
	results="status=$status packets=$(($(<$PACKETS) - packets))"
	results+=" kernel=$(($(kernel_registrations) - registrations))"
	results+=" lines=$(grep -c '^mrwatch' <<<"$printed")"
	results+=" $(grep -E '^[a-z_0-9]+=[0-9]+$' <<<"$printed" | tr '\n' ' ')"
}

# measure_until PATTERN COMMAND...: for a job that may hang or spin. Soon after a line like the
# pattern it is killed, and its status is 137. With RDMA_OBJECTS, its cgroup allows so many,
# and with MEMORY_MAX so much memory.
measure_until() {
	measure "$MRW_TOP/selftests/adapters/mpi/until" "$@"
}

# launch LIMIT PATTERN ARGUMENT...: likewise two ranks, as nobody, under prlimit's LIMIT.
launch() {
	measure_until "$2" prlimit --memlock="$1" "${AS_NOBODY[@]}" "${launcher[@]}" "${@:3}"
}

# Keeps the last results for holds, each as stock_NAME.
keep_as_stock() {
	stock_results=$(sed -E 's/\<[a-z_0-9]+=/stock_&/g' <<<"$results")
}

# holds EXPRESSION: the last command succeeded, and this is true of its results.
holds() (
	set -u
	echo "$(head -n 60 <<<"$printed")"$'\n'"expected $1, with $results ${stock_results-}"
	eval "$results ${stock_results-}"
	((status == 0 && ($1)))
)

# failed EXPRESSION: like holds, for a command that did not succeed.
failed() {
	local results=${results/#status=/status=0 failure=}
	holds "failure != 0 && ($1)"
}

# ended STATUS COUNT PATTERN: the last command did, and so many of its lines match.
ended() {
	echo "$(head -n 60 <<<"$printed")"$'\n'"expected status $1, and $2 lines like: $3"
	echo "got $results"
	[[ $results =~ ^status=$1\  ]] && [[ $(grep -cE -- "$3" <<<"$printed") =~ ^$2$ ]]
}

# said COUNT PATTERN
said() {
	ended 0 "$@"
}
