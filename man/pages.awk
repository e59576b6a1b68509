# SPDX-License-Identifier: MIT
# Writes the manual pages below "folder", from the entries of parse.awk.

function put_fields(n,    i) {
	for (i = 1; i <= fields[n]; i++)
		item("\\fI" field[n, i] "\\fP", meaning[n, i])
}

function whole_text(n,    i, all) {
	all = code[n] text[n]
	for (i = 1; i <= fields[n]; i++)
		all = all " " meaning[n, i]
	return all " "
}

function mentions(source, word) {
	return source ~ ("[^A-Za-z0-9_]" word "[^A-Za-z0-9_]")
}

function in_library(n) {
	return file[n] ~ /^mrwatch\//
}

function put_definitions(n,    all, other, found) {
	all = whole_text(n)
	for (other = 1; other <= entries; other++) {
		if (kind[other] != "define" || !mentions(all, name[other]))
			continue
		if (!found++)
			heading("DEFINITIONS")
		if (code[other] ~ /^typedef/)
			listing(prototype(code[other]))
		else
			item("\\fB" name[other] "\\fP", text[other] == "" ? code[other] : one_line(text[other]))
	}
}

function one_line(source) {
	sub(/\n$/, "", source)
	gsub(/\n/, " ", source)
	return source
}

# What this entry mentions and, for a type, what mentions it.
function put_references(n,    all, other) {
	all = whole_text(n)
	heading("SEE ALSO")
	for (other = 1; other <= entries; other++) {
		if (other == n || !in_library(other) || summary[other] == "")
			continue
		if (mentions(all, name[other]) ||
		    kind[n] != "function" && mentions(whole_text(other), name[n]))
			put(".BR \\%" name[other] " (3),")
	}
	put(".BR \\%libmrwatch (3)")
}

function library_page(n,    other) {
	start_page(name[n], 3, summary[n])
	heading("SYNOPSIS")
	listing("#include <" file[n] ">\n\n" (kind[n] == "function" ? prototype(code[n]) : code[n]))
	paragraph()
	put("Build with \\fBpkg\\-config \\-\\-cflags \\-\\-libs mrwatch" \
	    (match(file[n], /verbs|libfabric/) ? "\\-" substr(file[n], RSTART, RLENGTH) : "") "\\fP.")
	if (fields[n] || text[n] !~ /^\n*(Context|Return): /)
		heading("DESCRIPTION")
	put_fields(n)
	prose(text[n])
	put_definitions(n)
	for (other = 1; other <= entries; other++) {
		if (kind[other] == "head" && file[other] == file[n] && text[other] ~ /\n\n/) {
			heading("NOTES")
			prose(substr(text[other], index(text[other], "\n\n") + 2))
		}
	}
	put_references(n)
}

function overview_page(    n) {
	start_page("libmrwatch", 3, "RDMA registration cache and mapping monitor")
	heading("DESCRIPTION")
	for (n = 1; n <= entries; n++) {
		if (!in_library(n))
			continue
		if (kind[n] == "head") {
			subheading("<" file[n] ">")
			prose(text[n])
		} else if (summary[n] != "") {
			item("\\fB" name[n] "\\fP(3)", summary[n])
		}
	}
	heading("SEE ALSO")
	put(".BR mrwatch (1),")
	put(".BR mrwatch (4)")
}

function is_bare_define(n) {
	return kind[n] == "define" && text[n] == ""
}

# The UAPI header, in its own order.
function device_page(    n, macros, after_type) {
	start_page("mrwatch", 4, "device that reports changes to the pages of an address space")
	heading("SYNOPSIS")
	listing("#include <linux/mrwatch.h>")
	heading("DESCRIPTION")
	for (n = 1; n <= entries; n++) {
		if (file[n] != "linux/mrwatch.h")
			continue
		if (kind[n] == "head") {
			prose(text[n])
			after_type = 1
		} else if (kind[n] == "define") {
			if (after_type)
				subheading("Constants")
			after_type = 0
			prose(text[n])
			macros = code[n]
			while (is_bare_define(n + 1) && file[n + 1] == file[n])
				macros = macros "\n" code[++n]
			listing(macros)
		} else {
			subheading(kind[n] == "section" ? name[n] : summary[n])
			if (code[n] != "")
				listing(code[n])
			put_fields(n)
			prose(text[n])
			after_type = 1
		}
	}
	heading("SEE ALSO")
	put(".BR mrwatch (1),")
	put(".BR libmrwatch (3)")
}

function command_page(    n) {
	start_page("mrwatch", 1, "check, observe and use the mrwatch registration cache")
	for (n = 1; n <= entries; n++) {
		if (file[n] == "man/mrwatch.1.doc" && kind[n] == "section") {
			heading(toupper(name[n]))
			prose(text[n])
		}
	}
}

END {
	if (failed)
		exit 1
	for (n = 1; n <= entries; n++)
		if (in_library(n) && summary[n] != "")
			library_page(n)
	overview_page()
	device_page()
	command_page()
}
