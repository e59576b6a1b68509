#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# mrwatch run itself: the environment that it makes, and how it ends.
# shellcheck disable=SC2016 # code for inner shells
. "$(dirname "$0")/mpi/checks.sh"

LIB=$MRW_BUILD/lib
PRELOAD=$LIB/libmrwatch-preload.so.0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# receives_signals COMMAND...: it ends with a shell's -c.
receives_signals() {
	local pid
	[ -p "$scratch/ready" ] || mkfifo "$scratch/ready"
	"$@" 'trap "exit 42" USR1; echo >"$0"; while :; do sleep 0.1; done' \
		"$scratch/ready" &
	pid=$!
	read -r <"$scratch/ready"
	kill -USR1 "$pid"
	wait "$pid"
	[ $? = 42 ]
}

# same_as_print_env [VARIABLE=VALUE...]
same_as_print_env() {
	diff <(env "$@" mrwatch run --report --keep-hooks --strict -- sh -c env | grep -v ^_= | sort) \
		<(env "$@" sh -c 'eval "$(mrwatch run --report --keep-hooks --strict --print-env)"; env' | grep -v ^_= | sort)
}

opens_nothing() {
	mkdir "$scratch/state"
	[ "$(MRWATCH_STATE_DIR=$scratch/state mrwatch run -- sh -c 'ls /proc/$$/fd /proc/$$/task | wc -l')" = \
		"$(sh -c 'ls /proc/$$/fd /proc/$$/task | wc -l')" ] && rmdir "$scratch/state"
}

# says_no_module_so_often COUNT SETTING...: one rank for each setting, all at once.
says_no_module_so_often() {
	local setting
	[ "$(for setting in "${@:2}"; do
		env "$setting" PMIX_RANK=0 MRWATCH_DEVICE=/nonexistent mrwatch run -- "$PROGRAMS/ucx" init &
	done 2>&1 | tee /dev/stderr | grep -c ^mrwatch)" = "$1" ]
}

# install_to LIBRARY_FOLDER: an installation under a new prefix.
install_to() {
	prefix=$(mktemp -d -p "$scratch")
	mkdir -p "$prefix/bin" "$prefix/$1"
	cp "$MRW_BUILD/bin/mrwatch" "$prefix/bin"
	cp -P "$LIB"/libmrwatch*.so.* "$prefix/$1"
}

check sets_no_variable_of_a_stack ends 0 $'ASAN_OPTIONS\nLD_PRELOAD' \
	sh -c 'env -i "$0" run -- /usr/bin/env | cut -d= -f1 | sort' "$MRW_BUILD/bin/mrwatch"
check preloads_one_library ends 0 "$PRELOAD" mrwatch run printenv LD_PRELOAD
check keeps_the_users_preload ends 0 "libm.so.6:$PRELOAD" \
	env LD_PRELOAD=libm.so.6 mrwatch run -- printenv LD_PRELOAD
check keeps_the_users_asan_options ends 0 'verify_asan_link_order=0:detect_leaks=0' \
	env ASAN_OPTIONS=detect_leaks=0 mrwatch run -- mrwatch run -- printenv ASAN_OPTIONS
check nests ends 0 "$PRELOAD" mrwatch run -- mrwatch run -- printenv LD_PRELOAD
check lifts_the_soft_limit ends 0 4096 prlimit --memlock=65536:4194304 mrwatch run -- sh -c 'ulimit -l'
check passes_arguments ends 0 '--report|a b||' mrwatch run printf '%s|' --report 'a b' ''
check passes_the_exit_status ends 7 '' mrwatch run -- sh -c 'exit 7'
check dies_of_the_commands_signal ends 137 '*' mrwatch run -- sh -c 'kill -KILL $$'
check passes_signals receives_signals mrwatch run -- bash -c
check is_silent_without_a_stack ends 0 '' env PMI_RANK=0 mrwatch run --report -- true
check opens_nothing_without_a_stack opens_nothing
check leaves_out_an_unused_stack ends 0 '' env PMI_RANK=3 MRWATCH_REPORT=yes mrwatch run -- "$PROGRAMS/ucx"
check an_uncached_stack_is_protected ends 0 '*mrwatch: *: rank 3: ucx *: protected (MRWATCH_MODE is uncached): *' \
	env PMI_RANK=3 MRWATCH_MODE=uncached MRWATCH_LOG=off mrwatch run --report -- "$PROGRAMS/ucx" init

# Around a launcher, --report makes it wait.
ln -s /bin/bash "$scratch/mpirun"
summing_up=(mrwatch run --report -- "$scratch/mpirun" -c)
check a_launchers_status_is_passed_on ends 7 'mrwatch: no rank on this node*' "${summing_up[@]}" 'exit 7'
check and_so_is_its_signal ends 143 'mrwatch: no rank*' "${summing_up[@]}" 'kill $$'
check a_launcher_gets_signals receives_signals "${summing_up[@]}"
check a_rank_with_other_figures_reports_itself ends 0 '*ucx *: protected: *no rank on this node*' \
	"${summing_up[@]}" "MRWATCH_STATE_DIR=$scratch $PROGRAMS/ucx init steady"

check prints_what_it_would_set same_as_print_env
cp -PR "$LIB" "$scratch/it's"
check quotes_what_it_prints same_as_print_env MRWATCH_ADAPTER_DIR="$scratch/it's"

NO_MODULE='mrwatch: *: no stack is protected: /nonexistent is missing*'
check no_module_says_so ends 0 "$NO_MODULE" env MRWATCH_DEVICE=/nonexistent mrwatch run -- true
check no_module_is_said_once_for_a_node says_no_module_so_often 1 PMIX_NAMESPACE=one{,,,}
check and_again_for_another_job says_no_module_so_often 2 PMIX_NAMESPACE={two,two,three}
check no_module_stops_if_strict ends 125 '*--strict*/nonexistent*' \
	env MRWATCH_DEVICE=/nonexistent mrwatch run --strict -- true
check static_program_is_named ends 0 'mrwatch: *: static-verbs is statically linked' \
	env PATH="$PROGRAMS:$PATH" mrwatch run -- static-verbs
check static_program_stops_if_strict ends 125 '*--strict*statically linked' \
	mrwatch run --strict -- "$PROGRAMS/static-verbs"
check other_static_programs_are_not ends 0 '' mrwatch run -- busybox true

for folder in lib lib64 lib/x86_64-linux-gnu; do
	install_to $folder
	check "finds_adapters_in_$folder" ends 0 "$prefix/$folder/libmrwatch-preload.so.0" \
		"$prefix/bin/mrwatch" run -- printenv LD_PRELOAD
done
rm -r "${prefix:?}/lib"
check no_adapters ends 125 '*MRWATCH_ADAPTER_DIR*' "$prefix/bin/mrwatch" run -- true
mkdir "$scratch/a b"
check space_in_folder ends 125 '*space or colon' env MRWATCH_ADAPTER_DIR="$scratch/a b" mrwatch run true

check no_command ends 2 '*no command given*' mrwatch run --report
check unknown_option ends 2 "*unknown option '--repair'*" mrwatch run --report --repair true
check print_env_with_a_command ends 2 '*takes no command*' mrwatch run --print-env true
check command_not_found ends 127 '*/nonexistent: No such file*' mrwatch run -- /nonexistent
check command_not_executable ends 126 '*Permission denied' mrwatch run -- /etc/passwd
check help ends 0 'Usage: mrwatch run*' mrwatch run --help
finish
