# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For scripts that judge what mrwatch doctor says.

# shellcheck disable=SC2034 # for the scripts
NOBODY=(setpriv --reuid=65534 --regid=65534 --clear-groups)

# says PHRASE... -- COMMAND...: the output has every phrase, and none that starts with "!".
says() {
	local phrases=() phrase output status=0
	while [ "$1" != -- ]; do
		phrases+=("$1")
		shift
	done
	output=$("${@:2}" 2>&1 && echo "status 0" || echo "status $?")
	for phrase in "${phrases[@]}"; do
		if [[ $phrase == '!'* ]]; then
			[[ $output != *"${phrase:1}"* ]]
		else
			[[ $output == *"$phrase"* ]]
		fi || { echo "expected: $phrase" && status=1; }
	done
	echo "$output"
	return $status
}

# The commands that doctor gives for the origin of a limit, from its output on standard input.
# Only the next finding ends them, because srun's own messages can arrive in between.
advice() {
	sed -nE '/^(FAIL|WARN)  origin/,/^(ok|note|WARN|FAIL)  /s/^ {23}//p'
}

# use_private_mounts "$@": starts TAP with mounts of the script's own, to hide the system's files.
use_private_mounts() {
	[ -z "${MRW_KERNEL-}" ] || [ "${1-}" = --private ] || exec unshare --mount "$0" --private
	# shellcheck source=tap.sh
	. "$(dirname "${BASH_SOURCE[0]}")/tap.sh"
	[ -n "${MRW_KERNEL-}" ] || skip_all "not in the guest of ./run vm"
	# Loading every provider would take most of each run's time.
	mount -t tmpfs tmpfs /etc/libibverbs.d
	echo 'driver rxe' >/etc/libibverbs.d/rxe.driver
}
