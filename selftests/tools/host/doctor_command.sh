#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The command line, the JSON, and limits.conf as administrators write it.
# shellcheck disable=SC2317 # check calls the functions
. "$(dirname "$0")/../../support/tap.sh"
. "$(dirname "$0")/../../support/doctor.sh"

PATH=$(dirname "$0")/../../../bin:$PATH
WORK=$(mktemp -d)
CONF=$WORK/limits.conf

# A process to examine, with a hostile name and a low limit. Some lines do not apply to root.
[ $EUID = 0 ] || NOBODY=()
# shellcheck disable=SC2016 # for the inner shell
coproc prlimit --memlock=16384 "${NOBODY[@]}" sh -c \
	'printf "x\"\\\\\033[2J\n\377\303\251)" >/proc/$$/comm && echo $$ "$(id -un) $(id -gn)" && read -r _'
read -r PID NAME GROUP <&"${COPROC[0]}"
trap 'kill $PID; rm -rf "$WORK"' EXIT

# finds JQ_CONDITION TEXT: true of the limits.conf findings, for a file with this text.
finds() {
	printf '%b' "$2" >"$CONF"
	mrwatch doctor --pid "$PID" --limits-conf "$CONF" --json |
		jq '[.checks[] | select(.check == "limits.conf")]' | tee "$WORK/found"
	[ -s "$WORK/found" ] && jq -e "$1" "$WORK/found"
}

# reads SOFT HARD TEXT: in KiB, and with no complaint.
reads() {
	finds "def kib: if type == \"number\" then . / 1024 else . end;
		length == 1 and (.[0].data | [.soft, .hard] | map(kib | tostring)) == [\"$1\", \"$2\"]" "$3"
}

# complains PHRASE TEXT
complains() {
	finds "any(.code == \"bad-line\" and .status == \"warn\" and (.summary | contains(\"$1\")))" "$2"
}

json_holds() {
	mrwatch "${@:2}" --json >"$WORK/json"
	cat "$WORK/json"
	[ "$(wc -l <"$WORK/json")" = 1 ] && jq -e "$1" "$WORK/json"
}

check version says "mrwatch $(<"$MRW_TOP/VERSION")" 'status 0' -- mrwatch --version
check help says doctor stat 'status 0' -- mrwatch --help
check doctor_help says '--need SIZE' 'status 0' -- mrwatch doctor --help
check unknown_command says "unknown command 'docter'" 'status 2' -- mrwatch docter
check unknown_option says "unknown option '--jsn'" 'status 2' -- mrwatch doctor --jsn
check unknown_letter says "unknown option '-x'" 'status 2' -- mrwatch stat -x
check missing_value says '--need needs a value' 'status 2' -- mrwatch doctor --need
check bad_size says "'8 bananas' is no size" 'status 2' -- mrwatch doctor --need '8 bananas'
check unquoted_size says "unexpected argument 'MiB'" 'status 2' -- mrwatch doctor --need 8 MiB
check bad_pid says "'12x' is no process id" 'status 2' -- mrwatch doctor --pid 12x
check no_such_pid says 'does not exist' 'status 2' -- mrwatch doctor --pid 2147483647
check two_formats says 'choose --json or --brief' 'status 2' -- mrwatch doctor --json --brief
check bad_interval says "'soon' is no number" 'status 2' -- mrwatch stat --watch=soon
check missing_file says 'cannot read /no/such' 'status 2' -- mrwatch doctor --limits-conf /no/such
check folder_for_a_file says 'cannot read /' 'status 2' -- mrwatch doctor --limits-conf /
check full_disk says 'cannot write' 'status 2' -- sh -c 'mrwatch doctor >/dev/full'

check doctor_json json_holds '.status == "fail" and .pid == '"$PID"' and
	(.checks[] | select(.check == "memlock").data ==
		{ soft: 16384, hard: 16384, pinned: 0, requested: 8388608 }) and
	all(.checks[]; keys == ["check", "code", "data", "fix", "fix_lines", "status", "summary"])' \
	doctor --pid "$PID" --need '8 mb'
check stat_json json_holds '.processes | type == "array"' stat
check name_in_json json_holds '.ancestry[0].name == "x\"\\?[2J??é)"' doctor --pid "$PID"
check name_on_a_terminal says '(x"\?[2J??é))' $'!\033' $'!\377' 'status 1' -- mrwatch doctor --pid "$PID"
check brief_is_one_line test "$(mrwatch doctor --pid "$PID" --brief | wc -l)" = 1
check bad_setting says 'WARN  settings' 'did you mean MRWATCH_MAX_BYTES' \
	-- env MRWATCH_MAXBYTES=1G mrwatch doctor

check budget_without_a_unit says 'WARN  settings' 'MRWATCH_MAX_BYTES is 512 bytes' \
	-- env MRWATCH_MAX_BYTES=512 mrwatch doctor
check bad_switch says 'WARN  settings' "MRWATCH_REPORT='maybe'" \
	-- env MRWATCH_REPORT=maybe mrwatch doctor
check good_settings says '!settings' '!WARN  preload' -- env MRWATCH_MAX_BYTES=512M MRWATCH_REPORT=yes \
	MRWATCH_ADAPTER_DIR="$MRW_BUILD/lib" mrwatch doctor

check preload says 'ok    preload' -- mrwatch doctor
check missing_adapter_folder says 'WARN  preload' "MRWATCH_ADAPTER_DIR is '/no/such'" \
	-- env MRWATCH_ADAPTER_DIR=/no/such mrwatch doctor
check empty_adapter_folder says 'preload missing' -- env MRWATCH_ADAPTER_DIR="$WORK" mrwatch doctor --brief
ln -s "$(realpath "$(command -v mrwatch)")" "$WORK/link"
check preload_through_a_link says 'ok    preload' -- "$WORK/link" doctor
mkdir "$WORK/a b"
check folder_with_a_space says 'preload bad-path' -- env MRWATCH_ADAPTER_DIR="$WORK/a b" mrwatch doctor --brief
check new_tmpdir says '!tmpdir' -- env TMPDIR="$WORK/new/folder" mrwatch doctor --brief
check impossible_tmpdir says 'tmpdir unwritable' -- env TMPDIR="$WORK/link/x" mrwatch doctor --brief
check missing_state_folder says 'figures unwritable' -- env MRWATCH_STATE_DIR=/no/such mrwatch doctor --brief
check empty_state_folder says '!figures' -- env MRWATCH_STATE_DIR="$WORK" mrwatch doctor --brief
mkfifo "$WORK/mrwatch-2-$EUID"
check taken_state_file says 'figures foreign-file' -- env MRWATCH_STATE_DIR="$WORK" mrwatch doctor --brief

check both_at_once reads unlimited unlimited '* - memlock unlimited\n'
check tabs_and_comments reads 64 128 '#* - memlock 1\n\t*\tsoft\tmemlock\t64 # KiB\n*  hard memlock 128#x'
check crlf reads 64 128 '# site\r\n\r\n* soft memlock 64\r\n* hard memlock 128\r\n'
check any_case reads unlimited null '* Soft MEMLOCK Unlimited'
check other_words_for_unlimited reads unlimited unlimited '* soft memlock -1\n* hard memlock infinity'
check huge_number reads unlimited unlimited '* - memlock 99999999999999999999999'
check group reads 64 64 "@$GROUP - memlock 64\n* - memlock 128"
check user_beats_group reads 32 64 "$NAME soft memlock 32\n@$GROUP hard memlock 64"
check last_line_wins reads 128 128 '* - memlock 64\n* - memlock 128'
check other_users reads null null 'root - memlock 64\n@root - memlock 64\n0:0 - memlock 64'
check other_items reads null null '* - nofile 4096\n* - locks 1\n%users - maxlogins 4'
check open_range reads 64 64 '0: - memlock 64\n@4000000000:4000000001 - memlock 1'
check rules_commented_out reads null null \
	'#* - memlock 1\n# was: * hard memlock 2\n#@a - memlock 3\n# - memlock - KB\n# End of file\n'
check long_comment reads 64 64 "#$(printf '%9000s' '') * - memlock 1\n* - memlock 64"
check waiver finds '.[0].code == "waived"' "* - memlock 64\n$NAME -"
check kib_is_spelt_out finds '.[0].summary | contains("8192, which is in KiB and means 8 MiB")' \
	'* - memlock 8192'
check agreement finds '.[0].code == "agrees"' '* - memlock 16'
check disagreement finds '.[0] | .code == "disagrees" and .status == "warn" and
	(.data.hard_place | endswith("limits.conf:2"))' '\n* - memlock unlimited'

check unit_after_the_number complains "'8G' means 8 KiB" '* - memlock 8G'
check unit_as_a_word complains "'GB' after the value" '* - memlock 8 GB'
check misspelt_value complains "'unlimted' is neither" '* - memlock unlimted'
check misspelt_type complains "'both' is not" '* both memlock 64'
check misspelt_item complains "'memloc' is not" '* - memloc 64'
check other_name_for_the_item complains "'mlock' is not" '* - mlock unlimited'
check star_in_a_range complains "'1000:*' is not" '1000:* - memlock 4096'
check star_in_a_group_range complains "'@*:9' is not" '@*:9 - memlock 4096'
check backward_range complains 'ends before it starts' '70000:1000 - memlock 4096'
check glued_to_the_last_line complains glued '# End of file* - memlock unlimited\n'
check user_glued_to_the_last_line complains glued "# End of file$NAME - memlock unlimited"
check glued_to_another_comment complains glued '* - nofile 64 # for MPI@rdma hard memlock 64'
check missing_field complains 'limits.conf:2: the line is ignored' '\n* memlock unlimited'
check unknown_group complains "no group 'no-such'" '@no-such - memlock 64'
check crlf_after_a_word complains CRLF '* - memlock unlimited\r\n'
check bare_cr complains 'bare CR' '# site\r* - memlock 64\r'
check byte_order_mark complains 'byte order mark' '\xef\xbb\xbf* - memlock 64'
check no_break_spaces complains 'is not' '*\xc2\xa0-\xc2\xa0memlock\xc2\xa064'
check utf_16 complains UTF-16 '\xff\xfe*\0 \0-\0 \0m\0e\0m\0'
finish
