// SPDX-License-Identifier: MIT
/* The sentence that blames one part of a range for a failed registration. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/cause.h"
#include "base/text.h"
#include "diagnosis/blame.h"

bool mrw_blame(struct mrw_cause *cause, const struct mrw_failure *failure, enum mrw_cause_code code,
	       const struct mrw_culprit *culprit, const char *verdict, ...)
{
	uint64_t start = MAX(culprit->start, failure->addr);
	uint64_t end = MIN(culprit->end, failure->addr + failure->len);
	const char *name = culprit->name;
	char text[MRW_CAUSE_TEXT_SIZE];
	va_list args;

	va_start(args, verdict);
	vsnprintf(text, sizeof(text), verdict, args);
	va_end(args);
	mrw_cause_set(cause, code, failure->error,
		      "0x%" PRIx64 "-0x%" PRIx64 "%s%.160s%s, %s at offset %" PRIu64
		      " of the request for %s, %s",
		      start, end, *name ? " (" : "", name, *name ? ")" : "",
		      mrw_size_text(end - start), start - failure->addr,
		      mrw_size_text(failure->len), text);
	cause->fault_addr = start;
	cause->fault_len = end - start;
	return true;
}
