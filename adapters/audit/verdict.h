/* SPDX-License-Identifier: MIT */
/*
 * The audit's slow path, for a post whose key is unknown or whose watch is no longer valid. These
 * functions preserve errno.
 */
#ifndef ADAPTERS_AUDIT_VERDICT_H
#define ADAPTERS_AUDIT_VERDICT_H

#include "audit/finding.h"

/*
 * Start the audit if need be, and process the module's events, which calls judge_remote_key() for
 * each stale key. Returns the table of keys, or NULL if nothing can be checked.
 */
struct buckets *catch_up_with_changes(void);

/*
 * Called with the process's lock held when some of @key's pages have changed. If peers have access
 * to it and all its pages have changed, count it, and destroy it under --revoke.
 */
void judge_remote_key(struct key *key);

/* Have the module compare the pages that @sge uses, and report a finding if any has changed. */
void judge_use(enum way way, const void *queue, const struct ibv_context *context,
	       const struct ibv_sge *sge);

/*
 * Report the findings in a batch of ibv_wr_ calls if it was @posted, or discard them if it was
 * aborted. They are held back until now because an aborted batch moves no bytes.
 */
void end_batch(const void *queue, bool posted);

#endif /* ADAPTERS_AUDIT_VERDICT_H */
