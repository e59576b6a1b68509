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

# rhel_name KERNEL: such as "rhel-9.6", if its headers are those of RHEL or of a rebuild.
rhel_name() {
	local header=$CACHE/kernels/$1/build/include/generated/uapi/linux/version.h
	[ ! -e "$header" ] || awk '{ value[$2] = $3 }
		END { if ("RHEL_MAJOR" in value) print "rhel-" value["RHEL_MAJOR"] "." value["RHEL_MINOR"] }' "$header"
}

fail() {
	failed=$((failed + 1))
	failures+=("$*")
}

# The functions below share judge's variables.
read_skips() {
	local kernels name reason
	reasons=()
	while read -r kernels name reason; do
		if in_list "$like" "$kernels" || in_list "$rhel" "$kernels"; then
			reasons[$name]=$reason
		fi
	done < <(settings "$program" skip && settings "$(settings "$program" skips_of)" skip)
}

# find_skip CASE: sets "declared" to the reason, if there is one. FIXTURE.VARIANT.* names each
# test of that variant. There are no other patterns.
find_skip() {
	declared=${reasons[$1]-}
	[[ -n $declared || $1 != *.*.* ]] || declared=${reasons[${1%.*}.*]-}
}

# judge_skip CASE REASON
judge_skip() {
	find_skip "$1"
	if [ -z "$declared" ]; then
		fail "$place $program: $1: unexpected skip: $2"
	elif [ "$2" != "$declared" ]; then
		fail "$place $program: $1: skipped with '$2', but declared with '$declared'"
	else
		skipped=$((skipped + 1))
	fi
}

# A site's kernel only resembles those that the skips were declared for, so it may need fewer.
judge_pass() {
	find_skip "$1"
	if [[ -n $declared && $place != site-* ]]; then
		fail "$place $program: $1: ran, but is declared as a skip"
	else
		passed=$((passed + 1))
	fi
}

judge_line() {
	local result='^(not )?ok [0-9]+( -)? ?([^#]*[^# ])? *(# *([A-Za-z]+) *(.*))?$'
	if [[ $1 =~ ^1\.\.([0-9]+)(\ *#\ *SKIP\ *)?(.*) ]]; then
		plan=${BASH_REMATCH[1]}
		[ "$plan" != 0 ] || judge_skip - "${BASH_REMATCH[3]}"
	elif [[ $1 =~ $result ]]; then
		local name=${BASH_REMATCH[3]:-unnamed} directive=${BASH_REMATCH[5]^^}
		results=$((results + 1))
		if [ -n "${BASH_REMATCH[1]}" ] || [ "$directive" = XPASS ]; then
			fail "$place $program: $name"
		elif [ "$directive" = SKIP ]; then
			judge_skip "$name" "${BASH_REMATCH[6]}"
		else
			judge_pass "$name"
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
# A site's kernel that is RHEL's also gets those declared for its rhel_name.
judge() {
	local place=$1 verbose=$2 line program='' plan results before output status=none
	local like=${3:-$1} rhel declared
	local -A reasons
	rhel=$(rhel_name "$place")
	while IFS= read -r line; do
		case $line in
		"@@ begin "*)
			program=${line#@@ begin } plan='' results=0 output=()
			before=("$passed" "$failed" "$skipped")
			read_skips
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
