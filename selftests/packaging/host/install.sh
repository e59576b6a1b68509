#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# make install and make uninstall, and what a program finds in between.
. "$(dirname "$0")/../../support/tap.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
stage=$work/stage prefix=/opt/site
include=$stage$prefix/include lib=$stage$prefix/lib64 man=$stage$prefix/share/man

staged_make() {
	make -s -C "$MRW_TOP" DESTDIR="$stage" PREFIX="$prefix" LIBDIR="$prefix/lib64" "$@"
}

flags() {
	PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --define-variable=prefix="$stage$prefix" "$@"
}

# The libfabric adapter also stands in for fi_fabric(), and the libraries share a few calls.
exports() {
	nm -D --defined-only "$lib"/libmrwatch*.so |
		awk 'NF == 3 && $2 != "A" && $3 !~ /^fi_|@@MRWATCH_PRIVATE/ { print $3 }' | sort
}

stays_below_prefix() {
	! find "$stage" ! -type d ! -path "$stage$prefix/*" | grep . && [ ! -e "$stage$prefix/lib" ]
}

has_soname() {
	readelf -d "$lib/$1.so" | grep -F "soname: [$1.so.0]" && [ -e "$lib/$1.so.0" ]
}

# Public symbols are exactly those of the headers, and each has a version.
exports_match_headers() {
	diff <(exports | sed -n 's/@@.*//p;t;s/$/ unversioned/p') \
		<(sed -n 's/^MRW_API .*\<\(mrw_[a-z_]*\)(.*/\1/p' "$include"/mrwatch/*.h | sort)
}

# Hidden visibility does nothing for a static link.
archives_use_our_prefix() {
	! nm -g --defined-only "$lib"/libmrwatch{,-verbs}.a | awk 'NF == 3 && $3 !~ /^mrw_/' | grep .
}

needs_only_libc() {
	! readelf -d "$lib/libmrwatch.so" | grep NEEDED | grep -vE '\[(libc|libpthread|ld-.*)\.so'
}

every_export_has_a_page() {
	local symbol count=0
	for symbol in $(exports); do
		grep -q '^\.SH CONTEXT' "$man/man3/${symbol%@@*}.3" || return
		count=$((count + 1))
	done
	[ "$count" -gt 0 ] && [ -s "$man/man4/mrwatch.4" ]
}

commands() {
	"$stage$prefix/bin/mrwatch" --help | sed -n 's/^  \([a-z]\+\)  .*/\1/p'
}

completions() {
	COMP_WORDS=(mrwatch "$@") COMP_CWORD=$# COMPREPLY=()
	# shellcheck source=/dev/null
	. "$stage$prefix/share/bash-completion/completions/mrwatch"
	PATH=$stage$prefix/bin:$PATH _mrwatch
	printf '%s\n' "${COMPREPLY[@]}"
}

# The command's own help is the truth, for its page and for completion.
command_is_covered() {
	local command option
	[ -n "$(commands)" ] || return
	for command in $(commands); do
		echo "$command"
		completions '' | grep -qx "$command" || return
		grep -q "mrwatch $command" "$man/man1/mrwatch.1" || return
		for option in $("$stage$prefix/bin/mrwatch" "$command" --help | grep -oE -e '--[a-z][a-z-]+'); do
			echo "$command $option"
			completions "$command" -- | grep -qx -e "$option" || return
			grep -qF -e "${option//-/\\-}" "$man/man1/mrwatch.1" || return
		done
	done
}

# compiles_alone COMPILER LANGUAGE STANDARD
compiles_alone() {
	local header
	for header in "$include"/{mrwatch,linux}/*.h; do
		printf '#include <%s>\n' "${header#"$include"/}"{,} |
			"$1" -x "$2" -std="$3" -Wall -Wextra -Werror -I"$include" -fsyntax-only - || return
	done
}

# links COMPILER LANGUAGE FLAG...: and runs, and knows its version.
links() {
	printf '%s\n' '#include <stdio.h>' '#include <mrwatch/verbs.h>' \
		'int main(void) { puts(mrw_version()); return !mrw_verbs_cache_create(0, 0, 0); }' |
		"$1" -x "$2" - -x none -o "$work/program" "${@:3}" &&
		LD_LIBRARY_PATH=$lib "$work/program" >"$work/version" && cmp "$work/version" "$MRW_TOP/VERSION"
}

# Ours are static and the rest are shared.
links_statically() {
	local libraries
	libraries=$(flags --static --cflags --libs mrwatch)
	# shellcheck disable=SC2086 # several flags
	links gcc c "$lib/libmrwatch-verbs.a" ${libraries/-lmrwatch/-l:libmrwatch.a} -libverbs &&
		! readelf -d "$work/program" | grep libmrwatch
}

# The program calls nothing of ours, so a linker would rather leave the library out.
# is_protected PROGRAM
is_protected() {
	env -u LD_LIBRARY_PATH ldd "$1" | grep -F "libmrwatch-preload.so.0 => $lib/" && "$1"
}

links_for_mpi() {
	# shellcheck disable=SC2046 # several flags
	echo 'int main(void) { return 0; }' >"$work/app.c" &&
		gcc -Wl,--as-needed $(flags --libs mrwatch-mpi) -o "$work/app" "$work/app.c" && is_protected "$work/app"
}

links_as_the_manual_says_for_cmake() {
	{
		printf '%s\n' 'cmake_minimum_required(VERSION 3.13)' 'project(app C)' 'add_executable(app app.c)'
		sed -n '/^...cmake$/,/^...$/{//!p}' "$MRW_TOP/docs/ways-in.md"
	} >"$work/CMakeLists.txt"
	PKG_CONFIG_PATH=$lib/pkgconfig PKG_CONFIG="pkg-config --define-variable=prefix=$stage$prefix" \
		LDFLAGS=-Wl,--as-needed cmake -S "$work" -B "$work/cmake" && cmake --build "$work/cmake" &&
		is_protected "$work/cmake/app"
}

builds_with_clang() {
	make -s -C "$MRW_TOP" -j2 O="$work/clang" CC=clang CFLAGS='-O0 -Werror -frecord-command-line' &&
		readelf -p .GCC.command.line "$work/clang/lib/libmrwatch.so" | grep 'clang.* -O0'
}

uninstalls() {
	touch "$lib/somebody-elses"
	staged_make uninstall &&
		[ "$(find "$stage" ! -type d -o -name '*mrwatch*')" = "$lib/somebody-elses" ]
}

check install staged_make install
check stays_below_prefix stays_below_prefix
check soname has_soname libmrwatch
check soname_verbs has_soname libmrwatch-verbs
check exports_match_headers exports_match_headers
check archives_use_our_prefix archives_use_our_prefix
check needs_only_libc needs_only_libc
check every_export_has_a_page every_export_has_a_page
check pages_are_well_formed mandoc -T lint -W warning "$man"/*/*
check command_is_covered command_is_covered
for compiler in gcc clang; do
	check "headers_c11_$compiler" compiles_alone $compiler c c11
	check "headers_c++_$compiler" compiles_alone $compiler c++ c++11
done
read -ra shared < <(flags --cflags --libs mrwatch-verbs)
check links_from_c links gcc c "${shared[@]}"
check links_from_c++ links g++ c++ "${shared[@]}"
check links_statically links_statically
check links_for_mpi links_for_mpi
check links_with_cmake links_as_the_manual_says_for_cmake
check the_plug_in_is_alone test "$(ls "$lib/mrwatch/libfabric")" = libmrwatch-fi.so
check builds_with_clang builds_with_clang
check uninstall uninstalls
finish
