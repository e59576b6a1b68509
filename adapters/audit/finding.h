/* SPDX-License-Identifier: MIT */
/*
 * What the audit reports. A finding is one use of a stale key. A place groups the findings that
 * were posted in the same way from the same call stack, with keys registered from the same call
 * stack. Each place is reported once.
 */
#ifndef ADAPTERS_AUDIT_FINDING_H
#define ADAPTERS_AUDIT_FINDING_H

#include <stdio.h>

#include "audit/keys.h"

/* How a request was posted. WAY_BATCH is through the ibv_wr_ calls. */
enum way {
	WAY_SEND,
	WAY_READ,
	WAY_RECEIVE,
	WAY_SHARED_RECEIVE,
	WAY_BATCH,
};

struct finding {
	struct finding *next;
	enum way way;
	const void *queue;
	uintptr_t addr; /* of the request's buffer */
	size_t len;
	/* The module's answer: which pages differ, and what changed them. */
	struct mrwatch_check changed;
	struct site site;
	struct origin origin;
};

struct place {
	struct place *next;
	struct finding first;
	uint64_t uses;
	struct frames used;
	struct frames registered;
};

void write_place_as_text(FILE *file, const struct place *place);

/* Names for the JSON report. The last two return NULL if the kind or the call is not known. */
const char *way_name(enum way way);
const char *change_kind_name(const struct mrwatch_change *change);
const char *change_call_name(const struct mrwatch_change *change);

/* Write this process's file in the folder MRWATCH_AUDIT_JSON, if set, replacing any earlier one. */
void write_json_report(const struct place *places, const struct tally *tally,
		       const char *const *blind_spots);

#endif /* ADAPTERS_AUDIT_FINDING_H */
