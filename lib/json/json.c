// SPDX-License-Identifier: MIT
/* The JSON writer, which keeps track of nesting and commas. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "json/json.h"

static unsigned int depth;
static bool need_comma;
static FILE *chosen;

void json_write_to(FILE *file)
{
	chosen = file;
}

static FILE *out(void)
{
	return chosen ?: stdout;
}

static void begin_value(const char *key)
{
	if (need_comma)
		putc(',', out());
	if (key)
		fprintf(out(), "\"%s\":", key);
	need_comma = true;
}

void json_open(const char *key, char bracket)
{
	begin_value(key);
	putc(bracket, out());
	need_comma = false;
	depth++;
}

void json_close(char bracket)
{
	putc(bracket, out());
	need_comma = --depth;
	if (!depth)
		putc('\n', out());
}

void json_string(const char *key, const char *value)
{
	begin_value(key);
	if (!value) {
		fputs("null", out());
		return;
	}
	putc('"', out());
	while (*value) {
		size_t len = mrw_plain_char_len(value);

		if (*value == '"' || *value == '\\')
			putc('\\', out());
		fwrite(len ? value : "?", 1, len ?: 1, out());
		value += len ?: 1;
	}
	putc('"', out());
}

void json_number(const char *key, uint64_t value)
{
	begin_value(key);
	if (value == MRW_UNLIMITED)
		fputs("\"unlimited\"", out());
	else
		fprintf(out(), "%" PRIu64, value);
}

void json_bool(const char *key, bool value)
{
	begin_value(key);
	fputs(value ? "true" : "false", out());
}
