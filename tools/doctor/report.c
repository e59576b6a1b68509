// SPDX-License-Identifier: MIT
/* Collects the findings of "mrwatch doctor", and prints them as text, as one line or as JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "json/json.h"
#include "common/util.h"
#include "report.h"

/* Where a finding's text starts, after its status and check. */
#define TEXT_COLUMN 19

struct fact {
	const char *key;
	char *string; /* NULL for a number */
	uint64_t number;
};

struct finding {
	enum status status;
	const char *check;
	const char *code;
	char *summary;
	char *fix;
	char **lines;
	size_t line_count;
	struct fact *facts;
	size_t fact_count;
};

static struct finding *latest(struct report *report)
{
	return &report->findings[report->count - 1];
}

void report_add(struct report *report, enum status status, const char *check, const char *code,
		const char *fmt, ...)
{
	struct finding *finding = append(report->findings, report->count);
	va_list args;

	finding->status = status;
	finding->check = check;
	finding->code = code;
	va_start(args, fmt);
	finding->summary = plain_text_v(fmt, args);
	va_end(args);
}

void report_fix(struct report *report, const char *fmt, ...)
{
	struct finding *finding = latest(report);
	char *before = finding->fix, *sentence;
	va_list args;

	va_start(args, fmt);
	sentence = plain_text_v(fmt, args);
	va_end(args);
	finding->fix = plain_text("%s%s%s", before ?: "", before ? " " : "", sentence);
	free(before);
	free(sentence);
}

void report_fix_line(struct report *report, const char *fmt, ...)
{
	struct finding *finding = latest(report);
	char **line = append(finding->lines, finding->line_count);
	va_list args;

	va_start(args, fmt);
	*line = plain_text_v(fmt, args);
	va_end(args);
}

static struct fact *add_fact(struct report *report, const char *key)
{
	struct finding *finding = latest(report);
	struct fact *fact = append(finding->facts, finding->fact_count);

	fact->key = key;
	return fact;
}

void report_number(struct report *report, const char *key, uint64_t value)
{
	add_fact(report, key)->number = value;
}

void report_string(struct report *report, const char *key, const char *value)
{
	add_fact(report, key)->string = plain_text("%s", value);
}

enum status report_verdict(const struct report *report)
{
	enum status worst = STATUS_OK;

	for (size_t i = 0; i < report->count; i++)
		if (report->findings[i].status > worst)
			worst = report->findings[i].status;
	return worst == STATUS_NOTE ? STATUS_OK : worst;
}

const char *status_name(enum status status)
{
	static const char *const names[] = { "ok", "note", "warn", "fail" };

	return names[status];
}

/* Lines are wrapped only on a terminal. In a log each stays whole, so that grep can find it. */
static size_t text_width(void)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || size.ws_col < 2 * TEXT_COLUMN)
		return SIZE_MAX;
	return size.ws_col - TEXT_COLUMN - 1;
}

static void print_wrapped(const char *text, size_t width)
{
	while (strlen(text) > width) {
		const char *gap = memrchr(text, ' ', width + 1) ?: strchr(text, ' ');

		if (!gap)
			break;
		printf("%.*s\n%*s", (int)(gap - text), text, TEXT_COLUMN, "");
		text = gap + 1;
	}
	puts(text);
}

void report_print_text(const struct report *report)
{
	static const char *const labels[] = { "ok", "note", "WARN", "FAIL" };
	size_t width = text_width();

	for (size_t i = 0; i < report->count; i++) {
		const struct finding *finding = &report->findings[i];

		printf("%-5s %-*s", labels[finding->status], TEXT_COLUMN - 6, finding->check);
		print_wrapped(finding->summary, width);
		if (finding->fix) {
			printf("%*s", TEXT_COLUMN, "fix: ");
			print_wrapped(finding->fix, width);
		}
		for (size_t j = 0; j < finding->line_count; j++)
			printf("%*s%s\n", TEXT_COLUMN + 4, "", finding->lines[j]);
	}
}

static bool same_kind(const struct finding *a, const struct finding *b)
{
	return a->status == b->status && !strcmp(a->check, b->check) && !strcmp(a->code, b->code);
}

void report_print_brief(const struct report *report)
{
	for (size_t i = 0; i < report->count; i++) {
		const struct finding *finding = &report->findings[i], *first = report->findings;

		while (!same_kind(first, finding))
			first++;
		if (finding->status >= STATUS_WARN && first == finding)
			printf("; %s %s", finding->check, finding->code);
	}
}

static void print_finding_json(const struct finding *finding)
{
	json_open(NULL, '{');
	json_string("check", finding->check);
	json_string("status", status_name(finding->status));
	json_string("code", finding->code);
	json_string("summary", finding->summary);
	json_string("fix", finding->fix);
	json_open("fix_lines", '[');
	for (size_t i = 0; i < finding->line_count; i++)
		json_string(NULL, finding->lines[i]);
	json_close(']');
	json_open("data", '{');
	for (size_t i = 0; i < finding->fact_count; i++) {
		const struct fact *fact = &finding->facts[i];

		if (fact->string)
			json_string(fact->key, fact->string);
		else
			json_number(fact->key, fact->number);
	}
	json_close('}');
	json_close('}');
}

void report_print_json(const struct report *report)
{
	json_open("checks", '[');
	for (size_t i = 0; i < report->count; i++)
		print_finding_json(&report->findings[i]);
	json_close(']');
}

void report_free(struct report *report)
{
	while (report->count) {
		struct finding *finding = &report->findings[--report->count];

		while (finding->line_count)
			free(finding->lines[--finding->line_count]);
		while (finding->fact_count)
			free(finding->facts[--finding->fact_count].string);
		free(finding->lines);
		free(finding->facts);
		free(finding->summary);
		free(finding->fix);
	}
	free(report->findings);
}
