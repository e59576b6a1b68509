# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completion for mrwatch. Commands and options come from its own help.

_mrwatch() {
	local current=${COMP_WORDS[COMP_CWORD]} program=${COMP_WORDS[0]} words

	if [ "$COMP_CWORD" = 1 ]; then
		words="--help --version $("$program" --help 2>/dev/null | sed -n 's/^  \([a-z]\+\)  .*/\1/p')"
	elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
		[ "${COMP_WORDS[COMP_CWORD - 1]}" != -- ] || mapfile -t COMPREPLY < <(compgen -c -- "$current")
		return
	elif [[ $current == -* ]]; then
		words="--help $("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE -e '--[a-z][a-z-]+')"
	else
		return
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _mrwatch mrwatch
