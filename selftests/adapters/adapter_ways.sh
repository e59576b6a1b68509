#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Protection without a preload: by linking, and by the plug-in that libfabric loads.
. "$(dirname "$0")/mpi/any_mpi.sh"

# ways_in [OPTION...]: those that doctor finds.
ways_in() {
	mrwatch doctor --json "$@" | jq -r '.checks[] | select(.check == "way-in") | .code'
}

check_ways_in debian

probe=$PROGRAMS/libfabric
export FI_PROVIDER_PATH=$PLUG_IN_FOLDER
measure "$probe" open changes steady count
check plug_in_needs_no_hook_and_no_thread holds \
	"changes_stale == 0 && $CACHED && count_patched == 0 && count_threads == 1 && lines == 0"
MRWATCH_REPORT=1 measure "$probe-linked" attach open changes steady close
check plug_in_and_attach_share_a_monitor holds "attach_error == 0 && changes_stale == 0 && $CACHED"
check and_a_report said 1 "$WHO libfabric"
FI_MR_CACHE_MONITOR=memhooks measure "$probe" open changes steady count
check a_chosen_monitor_stays holds "changes_stale == 0 && $CACHED && count_patched > 0"
for setting in MRWATCH_DEVICE=$UNLOADED MRWATCH_OFF=1; do
	measure env "$setting" "$probe" open changes steady count
	check "libfabric_is_as_it_was_with_${setting%=*}" holds "changes_stale > 0 && $CACHED && count_patched > 0"
done
check doctor_names_the_plug_in test "$(ways_in)" = plug-in
unset FI_PROVIDER FI_PROVIDER_PATH
check or_none test "$(ways_in)" = none
check or_the_preload test "$(eval "$(mrwatch run --print-env)" && ways_in)" = preload
check unless_it_is_off test "$(eval "$(mrwatch run --print-env)" && MRWATCH_OFF=1 ways_in)" = none
coproc { exec "$PROGRAMS/linked-echo"; }
echo >&"${COPROC[1]}" && read -r <&"${COPROC[0]}"
check or_linking test "$(ways_in --pid "$COPROC_PID")" = linked
kill "$COPROC_PID"
for setting in FI_MR_CACHE_MONITOR=disabled UCX_MEM_MMAP_HOOK_MODE=none OMPI_MCA_memory=^patcher; do
	check "doctor_flags_${setting%=*}" grep -F "WARN  hooks        $setting turns" <(env "$setting" mrwatch doctor)
done

# A site's libfabric, with a provider in its own folder.
libdir=$(pkg-config --variable=libdir libfabric)
mkdir -p "$libdir/libfabric" && cp "$PROGRAMS/libplugin-fi.so" "$libdir/libfabric"
providers=$(fi_info -l)
check the_variable_alone_hides_a_provider test "$(FI_PROVIDER_PATH=$PLUG_IN_FOLDER fi_info -l)" != "$providers"
setting=$(grep -m 1 '^export FI_PROVIDER_PATH=' "$MRW_TOP/docs/ways-in.md")
check the_manuals_setting_hides_none test "$(export LIB=$MRW_BUILD/lib && eval "$setting" &&
	[[ $FI_PROVIDER_PATH == "$PLUG_IN_FOLDER":* ]] && fi_info -l)" = "$providers"
ln -s "$PLUG_IN_FOLDER/libmrwatch-fi.so" "$libdir/libfabric"
check doctor_finds_a_link test "$(ways_in)" = plug-in
check nor_does_a_link test "$(fi_info -l)" = "$providers"
measure "$probe" open changes steady
check which_turns_it_on_for_all holds "changes_stale == 0 && $CACHED"
rm "$libdir"/libfabric/lib{plugin,mrwatch}-fi.so
finish
