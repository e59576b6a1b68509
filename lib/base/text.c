// SPDX-License-Identifier: MIT
/* Parsing and formatting sizes, matching words, and making text safe to print. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"

static const char prefixes[] = "KMGTPE";

const char *mrw_format_size(uint64_t bytes, char buf[MRW_SIZE_TEXT_SIZE])
{
	unsigned int unit = 0, whole, hundredths;
	uint64_t scaled = bytes;
	char fraction[8] = "";

	if (bytes == MRW_UNLIMITED)
		return "unlimited";
	if (bytes < 1024) {
		snprintf(buf, MRW_SIZE_TEXT_SIZE, "%" PRIu64 " byte%s", bytes,
			 bytes == 1 ? "" : "s");
		return buf;
	}
	for (; scaled >= 1 << 20; scaled >>= 10)
		unit++;
	whole = scaled >> 10;
	hundredths = (scaled & 1023) * 100 >> 10;
	if (bytes != (uint64_t)whole << (10 * (unit + 1)))
		snprintf(fraction, sizeof(fraction), ".%02u", hundredths);
	snprintf(buf, MRW_SIZE_TEXT_SIZE, "%u%s %ciB", whole, fraction, prefixes[unit]);
	return buf;
}

/* Not tolower(): the application's locale must not change what a setting means. */
static int lower(int c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool mrw_is_one_of(const char *text, const char *words)
{
	size_t len;

	text += strspn(text, BLANKS);
	len = strcspn(text, BLANKS);
	if (text[len + strspn(text + len, BLANKS)])
		return false;

	while (*words) {
		size_t word_len = strcspn(words, " "), same = 0;

		while (same < len && lower(text[same]) == lower(words[same]))
			same++;
		if (same == len && len == word_len)
			return true;
		words += word_len + strspn(words + word_len, " ");
	}
	return false;
}

bool mrw_ends_with(const char *text, const char *suffix)
{
	size_t len = strlen(text), suffix_len = strlen(suffix);

	return len >= suffix_len && !strcmp(text + len - suffix_len, suffix);
}

static bool is_blank(const char *text)
{
	return !text[strspn(text, BLANKS)];
}

/* The power of two that @unit stands for, or -1. */
static int unit_shift(const char *unit, bool bytes)
{
	if (is_blank(unit) || (bytes && mrw_is_one_of(unit, "b byte bytes")))
		return 0;
	for (int i = 0; prefixes[i]; i++)
		if (lower(*unit) == lower(prefixes[i]) &&
		    (is_blank(unit + 1) || (bytes && mrw_is_one_of(unit + 1, "b i ib byte bytes"))))
			return 10 * (i + 1);
	return -1;
}

static bool parse_scaled(const char *text, bool bytes, uint64_t *result)
{
	size_t digits, decimals = 0;
	uint64_t value = 0, part = 0;
	const char *fraction;
	int shift;

	if (mrw_is_one_of(text, "unlimited infinity inf max")) {
		*result = MRW_UNLIMITED;
		return true;
	}

	text += strspn(text, BLANKS);
	digits = strspn(text, DIGITS);
	fraction = text + digits;
	if (*fraction == '.')
		decimals = strspn(++fraction, DIGITS);
	shift = unit_shift(fraction + decimals + strspn(fraction + decimals, BLANKS), bytes);
	if (!(digits + decimals) || shift < 0 || (decimals && !shift))
		return false;

	for (size_t i = 0; i < digits; i++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, text[i] - '0', &value))
			return false;
	while (decimals--)
		part = (part + ((uint64_t)(fraction[decimals] - '0') << shift)) / 10;
	if (__builtin_mul_overflow(value, 1ULL << shift, &value))
		return false;
	*result = value + part;
	return true;
}

bool mrw_parse_size(const char *text, uint64_t *bytes)
{
	return parse_scaled(text, true, bytes);
}

bool mrw_parse_count(const char *text, uint64_t *count)
{
	return parse_scaled(text, false, count);
}

/* Control characters, line separators, changes of text direction, and code points UTF-8 forbids. */
static bool is_unprintable(uint32_t code)
{
	return code < 0xa0 || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069) || (code >= 0xd800 && code <= 0xdfff) ||
	       code > 0x10ffff;
}

static bool is_plain_ascii(unsigned char byte)
{
	return byte >= ' ' && byte < 0x7f;
}

size_t mrw_plain_char_len(const char *text)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	uint32_t code = bytes[0];
	size_t len;

	if (code < 0x80)
		return is_plain_ascii(code);
	if (code < 0xc0 || code >= 0xf8)
		return 0;

	len = 2 + (code >= 0xe0) + (code >= 0xf0);
	code &= 0x7f >> len;
	for (size_t i = 1; i < len; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	return code < smallest[len] || is_unprintable(code) ? 0 : len;
}

void mrw_make_plain(char *text)
{
	while (*text) {
		/* Every failed get comes here with a long sentence, so spare ASCII the call. */
		size_t len = is_plain_ascii(*text) ? 1 : mrw_plain_char_len(text);

		if (!len)
			*text = '?';
		text += len ?: 1;
	}
}

/* FNV-1a */
uint64_t mrw_hash_text(const char *text)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (; *text; text++)
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
	return hash;
}
