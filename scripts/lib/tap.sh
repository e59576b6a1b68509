# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Judges the output of selftests/guest/run-programs. kselftest's own runner is of no use
# for that: it exits 0 on failures, and counts a program that skips everything as passed.

passed=0 failed=0 skipped=0
failures=()

# settings PROGRAM KEY: the values of KEY in the program's .conf file.
settings() {
	local file=${TESTS:-$TOP/selftests}/${1%.sh}.conf
	[ ! -e "$file" ] || sed -n "s/^$2[[:space:]]\+//p" "$file"
}

# in_list WORD LIST: LIST is separated by commas, or "all".
in_list() {
	[[ $2 = all || ,$2, == *,"$1",* ]]
}

# skip_is_expected PLACE PROGRAM CASE
skip_is_expected() {
	local kernels pattern reason
	while read -r kernels pattern reason; do
		# shellcheck disable=SC2053 # a pattern on purpose
		if in_list "$1" "$kernels" && [[ $3 == $pattern && -n $reason ]]; then
			return 0
		fi
	done < <(settings "$2" skip && settings "$(settings "$2" skips_of)" skip)
	return 1
}

fail() {
	failed=$((failed + 1))
	failures+=("$*")
}

# The functions below share judge's variables.
judge_skip() {
	if skip_is_expected "$skips_of" "$program" "$1" ||
		{ [[ $place == site-* ]] && skip_is_expected site "$program" "$1"; }; then
		skipped=$((skipped + 1))
	else
		fail "$place $program: $1: unexpected skip:$2"
	fi
}

judge_line() {
	local result='^(not )?ok [0-9]+( -)? ?([^#]*[^# ])? *(# *([A-Za-z]+)(.*))?$'
	if [[ $1 =~ ^1\.\.([0-9]+)(.*) ]]; then
		plan=${BASH_REMATCH[1]}
		[ "$plan" != 0 ] || judge_skip - "${BASH_REMATCH[2]}"
	elif [[ $1 =~ $result ]]; then
		local name=${BASH_REMATCH[3]} directive=${BASH_REMATCH[5]^^}
		results=$((results + 1))
		if [ -n "${BASH_REMATCH[1]}" ] || [ "$directive" = XPASS ]; then
			fail "$place $program: $name"
		elif [ "$directive" = SKIP ]; then
			judge_skip "$name" "${BASH_REMATCH[6]}"
		else
			passed=$((passed + 1))
		fi
	fi
}

# judge_end STATUS SECONDS
judge_end() {
	if [ "$1" = 124 ]; then
		fail "$place $program: timed out"
	elif [ "$plan" != "$results" ]; then
		fail "$place $program: $results results for a plan of ${plan:-none} (exit status $1)"
	elif [ "$failed" = "${before[1]}" ] && [ "$1" != 0 ] &&
		[[ $1 != 4 || $skipped = "${before[2]}" ]]; then
		fail "$place $program: exit status $1"
	fi
	local verdict=ok
	if [ "$failed" != "${before[1]}" ]; then
		verdict=FAIL
		[ -n "$verbose" ] || printf '%s\n' "${output[@]}" | grep -vE '^ok [^#]*$|^# +(RUN|OK) ' || true
	fi
	printf '%-4s %-6s %-32s %4d passed %3d failed %3d skipped %4d s\n' $verdict "$place" \
		"$program" $((passed - before[0])) $((failed - before[1])) $((skipped - before[2])) "$2"
	program=
}

# judge PLACE VERBOSE [KERNEL]: reads the output, which ends with "@@ exit STATUS", and adds to the
# counts. The skips that are expected are those declared for KERNEL, or else for PLACE.
# A site's kernel also gets those declared for "site".
judge() {
	local place=$1 verbose=$2 line program='' plan results before output status=none
	local skips_of=${3:-$1}
	while IFS= read -r line; do
		case $line in
		"@@ begin "*)
			program=${line#@@ begin } plan='' results=0 output=()
			before=("$passed" "$failed" "$skipped")
			;;
		"@@ end "*)
			# shellcheck disable=SC2086 # two numbers
			judge_end ${line#@@ end }
			;;
		"@@ exit "*) status=${line#@@ exit } ;;
		"") ;;
		*)
			if [ -n "$program" ]; then
				output+=("$line")
				judge_line "$line"
			fi
			[[ -n $program && -z $verbose ]] || echo "$line"
			;;
		esac
	done
	[ -z "$program" ] || judge_end 125 0
	[ "$status" = 0 ] || fail "$place: the run itself failed (status $status)"
}

# The last line is an interface.
report() {
	[ "$passed" != 0 ] || [ "$failed" != 0 ] || [ "$skipped" != 0 ] || fail "no test ran"
	[ "$failed" = 0 ] || printf 'FAILED %s\n' "${failures[@]}"
	echo "$passed passed, $failed failed, $skipped skipped"
	[ "$failed" = 0 ]
}
