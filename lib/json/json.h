/* SPDX-License-Identifier: MIT */
/*
 * Writing one line of JSON, from one thread at a time. Pass a key of NULL for the top level and for
 * the elements of an array.
 */
#ifndef MRW_JSON_H
#define MRW_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Makes the following calls write to @file instead of standard output. */
void json_write_to(FILE *file);

/* @bracket is '{' or '[', and then '}' or ']'. The last close ends the line. */
void json_open(const char *key, char bracket);
void json_close(char bracket);

/* A NULL @value is written as null. Control characters and broken UTF-8 are written as '?'. */
void json_string(const char *key, const char *value);
/* MRW_UNLIMITED becomes "unlimited", since few readers can hold that number. */
void json_number(const char *key, uint64_t value);
void json_bool(const char *key, bool value);

#endif /* MRW_JSON_H */
