/* SPDX-License-Identifier: MIT */
/* Sizes and words as people type and read them. Nothing here allocates. */
#ifndef MRW_TEXT_H
#define MRW_TEXT_H

#include <mrwatch/base.h>

#define MRW_SIZE_TEXT_SIZE 24
#define MRW_WORDS_FOR_ON "1 y yes on true"

/*
 * Formats a size as "8 MiB", "7.51 GiB" or "unlimited". The string lasts until the end of the
 * caller's block.
 */
#define mrw_size_text(bytes) mrw_format_size(bytes, (char[MRW_SIZE_TEXT_SIZE]){ 0 })
const char *mrw_format_size(uint64_t bytes, char buf[MRW_SIZE_TEXT_SIZE]);

/*
 * Read "4096", "8M", "8MiB", "8 mb", "1.5G" or "unlimited". Every unit is a
 * power of 1024. False for anything else, and on overflow.
 */
bool mrw_parse_size(const char *text, uint64_t *bytes);

/* Likewise for a number of things, so without a unit of bytes. */
bool mrw_parse_count(const char *text, uint64_t *count);

/* Is @text one of the space-separated @words? Case and surrounding blanks are ignored. */
bool mrw_is_one_of(const char *text, const char *words);

bool mrw_ends_with(const char *text, const char *suffix);

/* Bytes in the printable UTF-8 character at @text; 0 if there is none. */
size_t mrw_plain_char_len(const char *text);

/* Put '?' for control characters and broken UTF-8, which could steer a terminal. */
void mrw_make_plain(char *text);

uint64_t mrw_hash_text(const char *text);

#endif /* MRW_TEXT_H */
