/* SPDX-License-Identifier: MIT */
/*
 * The findings of "mrwatch doctor". Text is stored with its control characters replaced, so callers
 * may pass names and paths that another user chose.
 */
#ifndef TOOLS_REPORT_H
#define TOOLS_REPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REPORT_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

enum status {
	STATUS_OK,
	STATUS_NOTE,
	STATUS_WARN,
	STATUS_FAIL
};

struct report {
	struct finding *findings;
	size_t count;
};

/* Start a finding. Scripts match on @check and @code. Neither string is copied. */
void report_add(struct report *report, enum status status, const char *check, const char *code,
		const char *fmt, ...) REPORT_PRINTF(5);

/* Add to the latest finding: a sentence of its fix, a line to paste, or a fact for JSON. */
void report_fix(struct report *report, const char *fmt, ...) REPORT_PRINTF(2);
void report_fix_line(struct report *report, const char *fmt, ...) REPORT_PRINTF(2);
void report_number(struct report *report, const char *key, uint64_t value);
void report_string(struct report *report, const char *key, const char *value);

/* The worst status of any finding. A note counts as STATUS_OK. */
enum status report_verdict(const struct report *report);
const char *status_name(enum status status);

void report_print_text(const struct report *report);
/* Print "; CHECK CODE" once for each kind of warning or failure. */
void report_print_brief(const struct report *report);
/* Print the member "checks" of the JSON object that the caller has opened. */
void report_print_json(const struct report *report);

void report_free(struct report *report);

#endif /* TOOLS_REPORT_H */
