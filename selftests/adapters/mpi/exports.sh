# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Compares the calls that the preload stands before with those that a library's headers declare.

# These have such a parameter, and only release, parse or poll what it points to.
NEVER_REGISTERS='ucp_(am_data|stream_data|rkey_buffer|memh_buffer)_release|ucp_ep_rkey_unpack'
NEVER_REGISTERS+='|ucp_worker_wait_mem|ucp_rkey_compare'
# These only copy within the process, or are about the tools' interface.
NEVER_TRANSFERS='MPI_(Pack|Unpack|Buffer_|T_|Free_mem|Win_detach|Win_shared_query).*'

exported_by() {
	nm -D --defined-only "$1" | awk '{ print $3 }' | sort
}

# declarations HEADER...: one on each line.
declarations() {
	cat "$@" | gcc -fpreprocessed -E -P - 2>/dev/null | tr '\n;' ' \n' | grep -v typedef
}

# passing_by LIBRARY [COMMAND...]: of the functions on standard input, those that a program
# reaches directly under mrwatch run.
passing_by() (
	folder=$(mktemp -d)
	trap 'rm -r "$folder"' EXIT
	awk 'BEGIN { print "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\nint main(void) {" }
		{ print "void " $1 "(void); if (" $1 " == dlsym(RTLD_DEFAULT, \"" $1 "\")) puts(\"" $1 "\");" }
		END { print "}" }' >"$folder/calls.c"
	gcc -fPIC -o "$folder/calls" "$folder/calls.c" "$1" -Wl,--allow-shlib-undefined &&
		MRWATCH_LOG=off "$MRW_BUILD/bin/mrwatch" run -- "${@:2}" "$folder/calls"
)

# covers CALLS LIBRARY [COMMAND...]
covers() {
	local calls missing
	calls=$(sort -u <<<"$1" | comm -12 - <(exported_by "$2"))
	missing=$(passing_by "${@:2}" <<<"$calls") || return
	echo "of $(wc -l <<<"$calls") calls, not covered: $missing"
	[ -z "$missing" ] && [ "$(wc -l <<<"$calls")" -ge 30 ]
}

# covers_ucx INCLUDE_FOLDER LIBUCP [COMMAND...]
covers_ucx() {
	covers "$(declarations "$1"/ucp/api/ucp{,_compat}.h |
		grep -E '\* *\w*(buffer|address|result|data|header)\b|ucp_mem_(map|advise)_params_t \*' |
		grep -vE 'ucp_address_t|\*\* *\w*buffer' | grep -oE '\bucp_\w+ *\(' | tr -d ' (' |
		grep -vxE "$NEVER_REGISTERS")" "${@:2}"
}

# covers_mpi HEADER LIBMPI
covers_mpi() {
	covers "$(declarations "$1" | grep -E 'void *\* *\w*(buf|buffer|_addr|base)\b' |
		grep -oE '\bint +MPI_\w+ *\(' | grep -oE 'MPI_\w+' | grep -vxE "$NEVER_TRANSFERS")" "$2"
}
