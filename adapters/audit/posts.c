// SPDX-License-Identifier: MIT
/*
 * Intercepts each work request that the program posts, and checks its keys.
 *
 * ibv_post_send() and the like are inline functions that call through pointers in the device
 * context or the queue pair, so there is no symbol to wrap. We replace those pointers with thunks,
 * which check the request and then call the provider. Each provider function gets a thunk of its
 * own, so a thunk need not look up where to go next.
 */
#include <errno.h>

#include "audit/keys.h"
#include "audit/posts.h"
#include "audit/report.h"
#include "audit/verdict.h"
#include "entries/entries.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

static ALWAYS_INLINE struct buckets *begin_post(void)
{
	struct audit *audit = load_acquire(&load_acquire(&the_process)->audit);

	return likely(audit && is_caught_up()) ? load_acquire(&audit->buckets) :
						 catch_up_with_changes();
}

/* The fast path: true if the key is known and its watch is valid. Otherwise judge_use() decides. */
static ALWAYS_INLINE bool is_sound(struct buckets *buckets, const struct ibv_context *context,
				   uint32_t lkey)
{
	const struct key *key = find_key(buckets, context, lkey);

	return likely(key) && likely(mrw_proof_holds(&key->registration.proof));
}

static ALWAYS_INLINE void check_request(struct buckets *buckets, enum way way, const void *queue,
					const struct ibv_context *context,
					const struct ibv_sge *list, long count)
{
	add_relaxed(&the_process->audit->tally.requests, 1);
	for (const struct ibv_sge *sge = list; sge < list + count; sge++)
		if (!is_sound(buckets, context, sge->lkey))
			judge_use(way, queue, context, sge);
}

/* Whether the opcode uses sg_list. With any other, the list may hold garbage. */
static ALWAYS_INLINE bool moves_bytes(const struct ibv_send_wr *wr)
{
	return likely(wr->opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD) ||
	       wr->opcode == IBV_WR_SEND_WITH_INV || wr->opcode == IBV_WR_TSO;
}

static ALWAYS_INLINE void check_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
					  struct ibv_send_wr **refused)
{
	struct buckets *buckets = begin_post();

	for (; buckets && wr; wr = wr->next)
		check_request(buckets, wr->opcode == IBV_WR_RDMA_READ ? WAY_READ : WAY_SEND, qp,
			      qp->context, wr->sg_list,
			      moves_bytes(wr) && !(wr->send_flags & IBV_SEND_INLINE) ? wr->num_sge :
										       0);
}

static ALWAYS_INLINE void check_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
					  struct ibv_recv_wr **refused)
{
	struct buckets *buckets = begin_post();

	for (; buckets && wr; wr = wr->next)
		check_request(buckets, WAY_RECEIVE, qp, qp->context, wr->sg_list, wr->num_sge);
}

static ALWAYS_INLINE void check_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
					      struct ibv_recv_wr **refused)
{
	struct buckets *buckets = begin_post();

	for (; buckets && wr; wr = wr->next)
		check_request(buckets, WAY_SHARED_RECEIVE, srq, srq->context, wr->sg_list,
			      wr->num_sge);
}

static ALWAYS_INLINE void check_wr_set_sge_list(struct ibv_qp_ex *qp, size_t count,
						const struct ibv_sge *list)
{
	struct buckets *buckets = begin_post();

	if (buckets)
		check_request(buckets, WAY_BATCH, qp, qp->qp_base.context, list, (long)count);
}

static ALWAYS_INLINE void check_wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr,
					   uint32_t len)
{
	check_wr_set_sge_list(qp, 1, &(struct ibv_sge){ addr, len, lkey });
}

static ALWAYS_INLINE void check_wr_complete(struct ibv_qp_ex *qp)
{
	if (unlikely(this_thread.findings_in_batches))
		end_batch(qp, true);
}

static ALWAYS_INLINE void check_wr_abort(struct ibv_qp_ex *qp)
{
	if (unlikely(this_thread.findings_in_batches))
		end_batch(qp, false);
}

/*
 * How many provider functions each operation can have. mlx5 needs the most, since it has one for
 * each type of queue pair.
 */
#define THUNKS 8
#define FOR_EACH_THUNK(macro, ...)                                                              \
	macro(0, __VA_ARGS__) macro(1, __VA_ARGS__) macro(2, __VA_ARGS__) macro(3, __VA_ARGS__) \
		macro(4, __VA_ARGS__) macro(5, __VA_ARGS__) macro(6, __VA_ARGS__)               \
			macro(7, __VA_ARGS__)

struct operation {
	void *thunks[THUNKS];
	void **reals; /* the provider function behind each thunk; set once */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define DEFINE_THUNK(number, type, name, parameters, arguments)                           \
	static type name##_##number parameters                                            \
	{                                                                                 \
		check_##name arguments;                                                   \
		return ((type(*) parameters)load_acquire(&real_##name[number]))arguments; \
	}
/* NOLINTEND(bugprone-macro-parentheses) */
#define NAME_THUNK(number, name) name##_##number,

#define OPERATION(type, name, parameters, arguments)                    \
	static void *real_##name[THUNKS];                               \
	FOR_EACH_THUNK(DEFINE_THUNK, type, name, parameters, arguments) \
	static const struct operation name = { { FOR_EACH_THUNK(NAME_THUNK, name) }, real_##name }

OPERATION(int, post_send,
	  (struct ibv_qp * qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused),
	  (qp, wr, refused));
OPERATION(int, post_recv,
	  (struct ibv_qp * qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused),
	  (qp, wr, refused));
OPERATION(int, post_srq_recv,
	  (struct ibv_srq * srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused),
	  (srq, wr, refused));
OPERATION(void, wr_set_sge, (struct ibv_qp_ex * qp, uint32_t lkey, uint64_t addr, uint32_t len),
	  (qp, lkey, addr, len));
OPERATION(void, wr_set_sge_list, (struct ibv_qp_ex * qp, size_t count, const struct ibv_sge *list),
	  (qp, count, list));
OPERATION(int, wr_complete, (struct ibv_qp_ex * qp), (qp));
OPERATION(void, wr_abort, (struct ibv_qp_ex * qp), (qp));

/* Replace the provider function at @pointer with its thunk, claiming a free one if need be. */
static void intercept(const struct operation *operation, void **pointer)
{
	void *real = load_acquire(pointer);

	for (int i = 0; real && i < THUNKS; i++) {
		void *taken = NULL;

		if (real == operation->thunks[i])
			return;
		if (compare_swap(&operation->reals[i], &taken, real) || taken == real) {
			store_release(pointer, operation->thunks[i]);
			return;
		}
	}
	if (real)
		report_blind_spot(BLIND_TO_PROVIDERS);
}

#define INTERCEPT(holder, name) intercept(&(name), (void **)&(holder)->name)

void intercept_context(struct ibv_context *context)
{
	INTERCEPT(&context->ops, post_send);
	INTERCEPT(&context->ops, post_recv);
	INTERCEPT(&context->ops, post_srq_recv);
}

/*
 * The providers whose queue pairs may be passed to ibv_qp_to_qp_ex(), each identified by its
 * poll_cq function. Other providers allocate a bare struct ibv_qp, and that call would read past
 * its end.
 */
static void *extended_providers[THUNKS];

void note_extended_provider(const struct ibv_context *context)
{
	for (int i = 0; i < THUNKS; i++) {
		void *taken = NULL;

		if (compare_swap(&extended_providers[i], &taken, context->ops.poll_cq) ||
		    taken == context->ops.poll_cq)
			return;
	}
	report_blind_spot(BLIND_TO_PROVIDERS);
}

static bool may_be_extended(const struct ibv_qp *qp)
{
	for (int i = 0; i < THUNKS; i++)
		if (load_acquire(&extended_providers[i]) == qp->context->ops.poll_cq)
			return true;
	return false;
}

void intercept_end_of_batch(struct ibv_qp_ex *qp)
{
	INTERCEPT(qp, wr_complete);
	INTERCEPT(qp, wr_abort);
}

/*
 * Intercept the ibv_wr_ calls of a queue pair when its state changes. However the queue pair was
 * created, and however the program binds to libibverbs, the provider calls one of these two private
 * functions before anything can be posted. In every release their first parameter is the queue
 * pair.
 */
static int modify_queue_pair(WORDS)
{
	typeof(modify_queue_pair) *real = THIS_ENTRY->real;
	int saved = errno;
	typeof(ibv_qp_to_qp_ex) *extend = find_beside(real, "ibv_qp_to_qp_ex") ?:
						  find_loaded("ibv_qp_to_qp_ex");
	struct ibv_qp_ex *extended =
		this_audit() && has_module() && extend && may_be_extended(w1) ? extend(w1) : NULL;

	if (extended) {
		INTERCEPT(extended, wr_set_sge);
		INTERCEPT(extended, wr_set_sge_list);
	}
	errno = saved;
	return real(PASS_WORDS);
}
WRAP(ibv_cmd_modify_qp, modify_queue_pair);
WRAP(ibv_cmd_modify_qp_ex, modify_queue_pair);
