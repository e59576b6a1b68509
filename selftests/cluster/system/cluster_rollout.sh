#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Runs every command of docs/rollout.md, in order, and checks that each does what the page says.
# shellcheck disable=SC2016 # code for inner shells

# block NUMBER: one of the page's blocks of shell commands.
block() {
	awk -v wanted="$1" '/^```$/ { inside = 0 } inside && count == wanted; /^```sh$/ { inside = 1; count++ }' \
		"$MRW_TOP/docs/rollout.md"
}

if [ -z "${MRW_KERNEL-}" ]; then
	KERNEL=$("$MRW_TOP/run" kernel 6.12) env -C "$MRW_TOP" bash -ec "$(block 1)" >&2 || exit
	exec "$MRW_TOP/run" vm --cluster --no-build --no-module --timeout 2400 -- "$(realpath "$0")"
fi
. "$(dirname "$0")/../../adapters/mpi/checks.sh"
. "$MRW_TOP/selftests/support/cluster.sh"
. "$MRW_TOP/selftests/support/image.sh"

PATH=/usr/sbin:/usr/bin:$PROGRAMS/conda/apptainer/bin
PRELOAD=/usr/lib/x86_64-linux-gnu/libmrwatch-preload.so.0
select_job debian openmpi ucx
printf '#!/bin/sh\nexec %s p2p\n' "$program" >/run/app
on_both "install /dev/stdin /run/app <<<'$(</run/app)'"
SITE="PATH=$PATH PACKAGES=$MRW_BUILD/packages/deb NODES=2 APP=/run/app MODULEFILES=/run/modules TEXTFILES=/run/text"
next=2

# follow: the next block, where its first line says. Sets what measure does.
follow() {
	local commands
	commands="set -e; export $SITE"$'\n'$(block $next)
	case $(block $next | head -n 1) in
	'# On the first node') measure "$RSH" node1 "$commands" ;;
	'# On the other nodes') measure "$RSH" node2 "$commands" ;;
	'# On every node'*) measure bash -c "$(declare -f on_both); RSH=$RSH on_both \"\$0\"" "$commands" ;;
	'# As a user') measure "${settings[@]}" "${AS_NOBODY[@]}" bash -c "$commands" ;;
	*) measure false ;;
	esac
	next=$((next + 1))
}

# A folder of modules of its own, as on a real node; no compiler; and no index of manual pages.
on_both 'modules=$(readlink -f /lib/modules/$(uname -r)) && rm /lib/modules/$(uname -r) &&
	cp -a $modules /lib/modules && rm -f /usr/bin/{cc,gcc,make} /var/lib/man-db/auto-update &&
	mkdir /run/modules /run/text'

follow
check one_node_is_verified said 1 'no stale key'
follow
check the_others_are_installed holds 1
# What the package's rule does where udev runs.
on_both 'chmod 666 /dev/mrwatch'
follow
check doctor_passes_both said 2 '^node[12]: (ok|warn); limit unlimited'
follow
follow
check the_audit_finds_the_job_affected ended 99 '[1-9][0-9]*' "$WHO audit: stale key"
follow
check the_job_is_served said 2 "$WHO ucx [0-9.]+: protected.*: .*hooks=added"
check and_coherent holds 'transfers > 0 && corrupt == 0'
follow
check it_is_on_for_all ends 0 "$PRELOAD" "${SRUN[@]}" -N 1 printenv LD_PRELOAD

follow
await_slurmd node1 && await_slurmd node2
on_both 'sed -i s/default=on/default=off/ /etc/slurm/plugstack.conf.d/mrwatch.conf'
measure env MRWATCH_REPORT=1 ASAN_OPTIONS="log_path='a b'" "${srun[@]}" /run/app
check the_prolog_serves_the_job said 2 "$WHO ucx [0-9.]+: protected.*: .*hooks=added"
check and_keeps_quotes_and_spaces ends 0 "verify_asan_link_order=0:log_path='a \"b\"' " \
	env ASAN_OPTIONS="log_path='a \"b\"' " "${SRUN[@]}" -N 1 printenv ASAN_OPTIONS
check a_job_opts_out_of_it ends 1 '*' env MRWATCH_OFF=1 "${SRUN[@]}" -N 1 printenv LD_PRELOAD
follow
check lmod_loads_it ends 0 "$PRELOAD" bash -c \
	'. /usr/share/lmod/lmod/init/bash && module use /run/modules && module load mrwatch && echo $LD_PRELOAD'

follow
on_both "PROGRAMS=$PROGRAMS; . $MRW_TOP/selftests/support/image.sh; make_mpi_image /run/scratch/image"
measure env MRWATCH_REPORT=1 PMIX_MCA_gds=hash "${settings[@]}" srun -N 2 \
	apptainer --silent exec --no-home --pwd / --bind "$(readlink -f "$PROGRAMS/conda/openmpi")" \
	/run/scratch/image /app p2p
check a_job_in_containers_is_served said 2 "$WHO ucx [0-9.]+: protected.*: watched=[1-9]"
check and_coherent_too holds 'transfers > 0 && corrupt == 0'

follow
check the_metrics_outlive_the_jobs grep -E '^mrwatch_registrations_total.stack="ucx". [1-9]' /run/text/mrwatch.prom
follow
check the_module_reloads holds 1
follow
await_slurmd node1 && await_slurmd node2
check the_switch_is_off ends 1 '*' "${SRUN[@]}" printenv LD_PRELOAD
follow
check it_is_removed holds 1
check and_nothing_is_left ends 0 '' on_both 'find /usr/bin /usr/lib/x86_64-linux-gnu /usr/lib/udev /lib/modules/ -maxdepth 3 -name "*mrwatch*"'
measure "${srun[@]}" /run/app
check jobs_run_as_before holds 'corrupt > 0 && lines == 0'
check every_block_was_run test -n "$(block $((next - 1)))" -a -z "$(block $next)"
finish
