# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Choosing the files to lint or format.

# choose_files [FILE_OR_FOLDER...]: fills "files", and moves to the top, to which they are relative.
choose_files() {
	local path paths=() file
	for path; do
		[ -e "$path" ] || die "no such file: $path"
		paths+=("$(realpath --relative-to="$TOP" "$path")")
	done
	need_packages git
	cd "$TOP" || exit
	files=()
	while read -r file; do
		[ ! -f "$file" ] || [ -L "$file" ] || files+=("$file")
	done < <(git ls-files --cached --others --exclude-standard -- "${paths[@]}")
	[ ${#files[@]} != 0 ] || die "git knows none of these files"
}

# matching REGEX
matching() {
	printf '%s\n' "${files[@]}" | grep -E "$1" || true
}

# Versions disagree on the layout, so there is one. Debian 12 and Ubuntu 22.04 to 24.04 have it.
CLANG_FORMAT=clang-format-14
export CLANG_FORMAT
