# SPDX-License-Identifier: MIT
# Reads kernel-doc comments into numbered entries, for pages.awk.
#
#   kind[n]     function, struct, enum, section (a "DOC:" comment), head (the comment that
#               opens a file), or define
#   name[n], summary[n], text[n], file[n]
#   code[n]     the declaration below the comment
#   fields[n]   how many "@field:" lines there are; field[n, i] and meaning[n, i]

function add_entry(type) {
	kind[++entries] = type
	file[entries] = FILENAME
	sub(/^include\/(uapi\/)?/, "", file[entries])
	return entries
}

function parse_title(n, line,    words) {
	if (sub(/^DOC: /, "", line)) {
		kind[n] = "section"
		name[n] = line
		return
	}
	split(line, words, /[ (]/)
	kind[n] = words[1] ~ /^(struct|enum)$/ ? words[1] : "function"
	name[n] = kind[n] == "function" ? words[1] : words[2]
	if (!index(line, " - ")) {
		printf "%s:%d: no summary after the name\n", FILENAME, FNR >"/dev/stderr"
		failed = 1
	}
	summary[n] = substr(line, index(line, " - ") + 3)
	entry_named[name[n]] = n
}

function parse_doc_line(n, line) {
	if (kind[n] == "") {
		parse_title(n, line)
	} else if (text[n] == "" && match(line, /^@[A-Za-z0-9_]+: /)) {
		field[n, ++fields[n]] = substr(line, 2, RLENGTH - 3)
		meaning[n, fields[n]] = substr(line, RLENGTH + 1)
	} else if (text[n] == "" && fields[n] && sub(/^[ \t]+/, " ", line)) {
		meaning[n, fields[n]] = meaning[n, fields[n]] line
	} else {
		text[n] = text[n] line "\n"
	}
}

# A plain comment describes the file if it comes first, and else the macros below it.
function end_comment() {
	state = ""
	if (!seen_code && comment !~ /SPDX-/)
		text[add_entry("head")] = comment
}

FNR == 1 {
	state = comment = ""
	seen_code = 0
}

# The page of an inline function shows no body.
state == "declaration" && /^\{$/ {
	sub(/\n$/, ";\n", code[entries])
	state = ""
	next
}

state == "declaration" {
	sub(/^MRW_API /, "")
	code[entries] = code[entries] $0 "\n"
	if (kind[entries] == "function" ? /;$/ : /^}/)
		state = ""
	next
}

/^ \*\/$/ {
	if (state == "doc")
		state = kind[entries] == "section" ? "" : "declaration"
	else
		end_comment()
	next
}

state != "" {
	sub(/^ \* ?/, "")
	if (state == "doc")
		parse_doc_line(entries, $0)
	else
		comment = comment $0 "\n"
	next
}

/^\/\*\*$/ {
	state = "doc"
	add_entry("")
	next
}

/^\/\*/ {
	state = "comment"
	comment = ""
	if (sub(/ \*\/$/, "")) {
		comment = substr($0, 4) "\n"
		end_comment()
	}
	next
}

/^#/ {
	seen_code = 1
}

/^#define [^ ]+ / && $2 != "MRW_API" || /^typedef .*;$/ {
	n = add_entry("define")
	code[n] = $0
	text[n] = comment
	name[n] = $2
	if ($1 == "typedef" && match($0, /\(\*[a-z_]+/))
		name[n] = substr($0, RSTART + 2, RLENGTH - 2)
	sub(/\(.*/, "", name[n])
}

{
	comment = ""
}
