# SPDX-License-Identifier: MIT
# Turns the text of a comment into roff, in the file that "page" names.

function put(line) {
	print line >page
}

function escape(line) {
	gsub(/\\/, "\\(rs", line)
	gsub(/'/, "\\(aq", line)
	return line ~ /^\./ ? "\\&" line : line
}

# A word that is typed needs minus signs, not hyphens.
function literal(word) {
	gsub(/-/, "\\-", word)
	return word
}

# Sets @parameter in italics; function(), &type, CONSTANT_NAME and --option in bold.
function markup(line,    done, word) {
	line = escape(line)
	done = ""
	while (match(line, /[@&][a-z_][a-z0-9_]*|[a-z_][a-z0-9_]*\(\)|-?E[A-Z2][A-Z][A-Z]+|[A-Z]+_[A-Z0-9_]+|--[a-z-]+/)) {
		word = substr(line, RSTART, RLENGTH)
		done = done substr(line, 1, RSTART - 1)
		line = substr(line, RSTART + RLENGTH)
		if (done ~ /[A-Z\\]$/)
			done = done word
		else if (sub(/^@/, "", word))
			done = done "\\fI" word "\\fP"
		else
			done = done "\\fB\\%" literal(substr(word, 1 + (word ~ /^&/))) "\\fP"
	}
	return done line
}

function start_page(title, section, description) {
	if (page != "")
		close(page)
	page = folder "/man" section "/" title "." section
	put(".\\\" Generated from the source's comments.")
	put(".TH " toupper(title) " " section " " date " \"mrwatch " version "\"")
	put(".ad l")
	heading("NAME")
	put(title " \\- " escape(description))
}

function heading(title) {
	put(".SH " title)
	fresh = 1
}

function subheading(title) {
	put(".SS " escape(title))
	fresh = 1
}

function paragraph() {
	if (!fresh)
		put(".PP")
	fresh = 0
}

function item(term, description) {
	put(".TP")
	put(term)
	if (description != "")
		put(markup(description))
	fresh = 0
}

function listing(source,    lines, count, i, tab) {
	paragraph()
	put(".EX")
	sub(/\n$/, "", source)
	count = split(source, lines, "\n")
	for (i = 1; i <= count; i++) {
		gsub(/\t/, "    ", lines[i])
		put(literal(escape(lines[i])))
	}
	put(".EE")
}

# A prototype, with one parameter on each line so that it fits any terminal.
function prototype(source) {
	gsub(/\n[ \t]*/, " ", source)
	sub(/ $/, "", source)
	if (length(source) > 70) {
		gsub(/, /, ",\n\t\t", source)
		sub(/\(/, "(\n\t\t", source)
	}
	return source
}

# Paragraphs; "TERM  description", with two spaces or more, and indented further lines;
# examples, indented by a tab; and the "Context:" and "Return:" of a function.
function prose(source,    lines, count, i, line, open, example) {
	count = split(source, lines, "\n")
	for (i = 1; i <= count; i++) {
		line = lines[i]
		if (!open && sub(/^\t/, "", line)) {
			example = example line "\n"
			continue
		}
		if (example != "")
			listing(example)
		example = ""
		if (line == "") {
			open = 0
		} else if (line ~ /^(Context|Return): /) {
			heading(line ~ /^Context/ ? "CONTEXT" : "RETURN VALUE")
			sub(/^[A-Za-z]+: /, "", line)
			put(markup(toupper(substr(line, 1, 1)) substr(line, 2)))
			open = 1
			fresh = 0
		} else if (line ~ /^[^ \t]/ && match(line, /  +/)) {
			item("\\fB" literal(escape(substr(line, 1, RSTART - 1))) "\\fP",
			     substr(line, RSTART + RLENGTH))
			open = 1
		} else {
			if (!open)
				paragraph()
			sub(/^[ \t]+/, "", line)
			put(markup(line))
			open = 1
		}
	}
}
