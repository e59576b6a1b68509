#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The commands of docs/guides print what those pages show.

# shellcheck source=selftests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

[ -n "${MRW_TOP-}" ] || skip_all "the manual is not installed with the tests"

# Keys have other numbers in each run.
without_keys() {
	sed -E 's/lkey 0x[0-9a-f]+/lkey/'
}

# follows PAGE: one shell runs all the page's commands. In what they print, "..." stands for anything.
follows() {
	local shown printed commands='' line pattern
	# shellcheck disable=SC2016 # the fences of a block of code
	shown=$(sed -n '/^```console$/,/^```$/{/^```/!p}' "$1" | without_keys)
	while read -r line; do
		commands+="echo ${line@Q}; ${line#\$ }"$'\n'
	done < <(grep '^\$ ' <<<"$shown")
	printed=$("$MRW_TOP/demo/practice" bash -c "${commands}exit" 2>&1 </dev/null | without_keys)
	echo "$printed"
	pattern=$(sed -e 's/[][\\*?+@!()|]/\\&/g' -e 's/\.\.\./*/g' <<<"$shown")
	# shellcheck disable=SC2053 # a pattern on purpose
	[[ -n $commands && $printed == $pattern ]]
}

differs() {
	! follows "$1"
}

for page in "$MRW_TOP"/docs/guides/*.md; do
	check "$(basename "$page" .md)" follows "$page"
done
check control_a_wrong_page differs <(sed 's/2 hits/3 hits/' "$MRW_TOP/docs/guides/my-middleware.md")
finish
