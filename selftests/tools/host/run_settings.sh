#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The settings of mrwatch run arrive as text: in each format of --print-env, and past Open MPI's launcher.
# shellcheck disable=SC2016 # code for inner shells
. "$(dirname "$0")/../../support/tap.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
# So that nothing is said of this machine's missing module.
export MRWATCH_LOG=off
AWKWARD='it'\''s  "a" b!c \ \\! $HOME `id` *;'
PRELOAD=$MRW_BUILD/lib/libmrwatch-preload.so.0
mkdir "it's!\"odd\"\\"
cp -P "$MRW_BUILD"/lib/libmrwatch-preload.so.* "it's!\"odd\"\\"

in_sh() { sh -c 'eval "$(mrwatch run --report --print-env)"; printenv "$0"' "$1"; }
in_csh() { tcsh -fc 'eval "`mrwatch run --report --print-env=csh`"; printenv $1' "$1"; }
in_slurm() { mrwatch run --report --print-env=slurm | sed -n "s/^export $1=//p"; }
in_lmod() {
	mrwatch run --report --print-env=lmod >mrwatch.lua &&
		bash -c '. /usr/share/lmod/lmod/init/bash; module use .; module load mrwatch; printenv "$0"' "$1"
}

# agrees FORMAT VARIABLE
agrees() {
	diff <(mrwatch run --report printenv "$2") <("in_$1" "$2")
}

for format in sh csh slurm lmod; do
	check "${format}_sets_an_option" agrees $format MRWATCH_REPORT
	LD_PRELOAD=libm.so.6 check "${format}_keeps_the_users_preload" agrees $format LD_PRELOAD
	ASAN_OPTIONS=$AWKWARD check "${format}_keeps_awkward_text" agrees $format ASAN_OPTIONS
	MRWATCH_ADAPTER_DIR=$work/it\'s\!\"odd\"\\ check "${format}_takes_an_odd_folder" agrees $format LD_PRELOAD
done
for format in csh slurm; do
	check "${format}_refuses_a_line_break" ends 125 "mrwatch run: the format $format cannot carry ASAN_OPTIONS, which has a line break" \
		env ASAN_OPTIONS=$'a\nexport B=c' mrwatch run --print-env=$format
done
check slurm_refuses_what_it_would_cut ends 125 '*is too long' \
	env ASAN_OPTIONS="$(printf '%05000d' 0)" mrwatch run --print-env=slurm
check unknown_format ends 2 "*'fish' is not sh, csh, slurm or lmod*" mrwatch run --print-env=fish
check opting_out_prints_nothing ends 0 '' env MRWATCH_OFF=yes mrwatch run --print-env=slurm
check and_preloads_nothing ends 1 '' env MRWATCH_OFF=1 mrwatch run printenv LD_PRELOAD
check but_a_module_file_is_for_all ends 0 'append_path*' env MRWATCH_OFF=1 mrwatch run --print-env=lmod

# The "other node" is this machine, with an environment as empty as ssh would leave it.
cat >agent <<-END
	#!/bin/sh
	while [ "\${1#-}" != "\$1" ]; do shift; done
	shift
	exec env -i PATH=/usr/bin:/bin HOME=$work TMPDIR=$work/node sh -c "\$*"
END
chmod +x agent
mkdir -p node .openmpi
export HOME=$work THEIRS=theirs
remote=(--allow-run-as-root --oversubscribe --mca plm_rsh_agent "$work/agent" --mca if_base_do_not_resolve 1
	--mca oob_tcp_if_include lo -H other.invalid)
show=(-n 1 sh -c 'echo $LD_PRELOAD $MRWATCH_REPORT $THEIRS')
around=(mrwatch run --report -- mpirun.openmpi "${remote[@]}")

# launches TEXT COMMAND...: the summary of --report follows the text, and a shell has no figures for it.
launches() {
	ends 0 "$1"$'\n''mrwatch: no rank on this node left any figures' "${@:2}"
}

check control_the_launcher_drops_it launches '' mrwatch run --report -- env mpirun.openmpi "${remote[@]}" "${show[@]}"
check it_reaches_another_node launches "$PRELOAD 1" "${around[@]}" "${show[@]}"
check beside_x launches "$PRELOAD 1 theirs" "${around[@]}" -x THEIRS "${show[@]}"
check for_each_program launches "$PRELOAD 1"$'\n'"$PRELOAD 1" "${around[@]}" "${show[@]}" : -H other.invalid "${show[@]}"
check beside_a_list_in_the_arguments launches "$PRELOAD 1 theirs" "${around[@]}" --mca mca_base_env_list THEIRS "${show[@]}"
check beside_a_list_in_the_environment launches "$PRELOAD 1 a:b" \
	env OMPI_MCA_mca_base_env_list=THEIRS=a:b "${around[@]}" "${show[@]}"
echo '-x THEIRS' >tuned
check beside_a_tuning_file launches "$PRELOAD 1 theirs" "${around[@]}" --tune tuned "${show[@]}"
printf 'mca_base_env_list_delimiter = +\nmca_base_env_list = THEIRS+HOME\n' >.openmpi/mca-params.conf
check beside_a_list_in_a_file launches "$PRELOAD 1 theirs" "${around[@]}" "${show[@]}"
finish
