/* SPDX-License-Identifier: MIT */
/* What a post does when the word of a key's watch cannot settle the matter. These keep errno. */
#ifndef ADAPTERS_AUDIT_VERDICT_H
#define ADAPTERS_AUDIT_VERDICT_H

#include "audit/finding.h"

/* Starts the audit if need be, and looks for remote keys without pages. NULL without a module. */
struct buckets *catch_up_with_changes(void);

/* With the lock held. Some of its pages have changed; if all have, peers reach only old ones. */
void judge_remote_key(struct key *key);

/* Has the module compare the pages, and reports them if they have changed. */
void judge_use(enum way way, const void *queue, const struct ibv_context *context,
	       const struct ibv_sge *sge);

/* A batch of ibv_wr_ calls may yet be aborted, so its findings wait for its end. */
void end_batch(const void *queue, bool posted);

#endif /* ADAPTERS_AUDIT_VERDICT_H */
