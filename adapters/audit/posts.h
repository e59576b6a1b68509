/* SPDX-License-Identifier: MIT */
/* Intercepting the function pointers through which a program posts work requests. */
#ifndef ADAPTERS_AUDIT_POSTS_H
#define ADAPTERS_AUDIT_POSTS_H

#include <infiniband/verbs.h>

/* Check every request that is posted through @context's operations from now on. */
void intercept_context(struct ibv_context *context);

/* Note that @context's provider creates extended queue pairs, which may offer the ibv_wr_ calls. */
void note_extended_provider(const struct ibv_context *context);

/*
 * Intercept ibv_wr_complete() and ibv_wr_abort(). This is done whenever a batch has a finding, and
 * not in advance, because mlx5 resets these two pointers at each change of the queue pair's state.
 */
void intercept_end_of_batch(struct ibv_qp_ex *qp);

#endif /* ADAPTERS_AUDIT_POSTS_H */
