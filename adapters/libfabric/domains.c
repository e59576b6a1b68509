// SPDX-License-Identifier: MIT
/*
 * Intercepts a domain's fi_mr_reg() and its variants, by replacing the domain's public tables of
 * operations. libfabric deregisters dropped entries at the start of a look-up. So we have it drop
 * entries just before one, and their pages are unpinned before any new ones are pinned.
 */
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_domain.h>

#include "libfabric/libfabric.h"
#include "registrations/reaper.h"
#include "registrations/registrations.h"
#include "registrations/room.h"
#include "registrations/telling.h"
#include "verbs/failures.h"

/* The only provider whose cache is known to be safe to call from any thread. */
#define THREAD_SAFE_PROVIDER "verbs"

/* FI_MR_DMABUF, which older headers lack. */
#define MR_DMABUF (1ULL << 40)

/* Room for a provider's table, which begins with its size and may be longer than our headers'. */
#define TABLE(type)             \
	union {                 \
		type ops;       \
		void *room[32]; \
	}

/* Our copy of a provider's fabric operations. Fabrics of one kind share it; it is never freed. */
struct fabric {
	TABLE(struct fi_ops_fabric) table;
	const struct fi_ops_fabric *real;
	struct fabric *next;
	const char *refusal;
	bool can_flush;
	bool races_with_purges;
};

struct domain {
	struct cache cache;
	TABLE(struct fi_ops_mr) mr;
	TABLE(struct fi_ops) fid;
	const struct fi_ops_mr *real_mr;
	const struct fi_ops *real_fid;
	/*
	 * Look-ups take libfabric.turn, because the reaper's purges would race with their misses.
	 */
	bool takes_turns;
};

static struct fabric *fabrics;

/* False if the table does not fit. */
static bool copy_table(void *room, size_t room_size, const void *table)
{
	size_t size = *(const size_t *)table;

	return size <= room_size && memcpy(room, table, size);
}

static struct domain *domain_of(struct fid *fid)
{
	return caa_container_of(caa_container_of(fid, struct fid_domain, fid)->mr, struct domain,
				mr.ops);
}

/* Returns whether the caller must end the turn. */
static bool take_turn(const struct domain *domain)
{
	if (!domain->takes_turns || this_thread.has_turn)
		return false;
	pthread_mutex_lock(&this_process()->libfabric.turn);
	return this_thread.has_turn = true;
}

static void end_turn(void)
{
	this_thread.has_turn = false;
	pthread_mutex_unlock(&the_process->libfabric.turn);
}

static __attribute__((noinline)) void prepare(struct domain *domain, const void *addr, size_t len)
{
	if (!this_thread.flushing)
		take_turn(domain);
	purge_libfabric();
	if (len && room_may_be_short(len) && make_room(&domain->cache, addr, len))
		purge_libfabric();
}

static inline void begin_look_up(struct domain *domain, const void *addr, size_t len)
{
	if (unlikely(!is_purged(load_acquire(&the_process)) || room_may_be_short(len) ||
		     domain->takes_turns))
		prepare(domain, addr, len);
	this_thread.cache = &domain->cache;
	this_thread.in_look_up = true;
}

/*
 * A registration has failed even though the domain evicted its own idle entries. Returns true if a
 * retry may succeed because other caches were told to drop theirs.
 */
static __attribute__((noinline)) bool should_retry(struct domain *domain, const void *addr,
						   size_t len)
{
	if (!len || !failure_was_shortage() || !make_room(&domain->cache, addr, len))
		return false;
	purge_libfabric();
	return true;
}

/*
 * Reports the failure of a look-up, if @result says that it failed. Returns true if the cause was a
 * full RDMA cgroup. Without us libfabric would then wait for another process to make room, so the
 * caller repeats the look-up, and this time libfabric gets the true error.
 */
static bool settle(int result)
{
	settle_failure(result);
	this_thread.in_look_up = false;
	return result && this_thread.failure.error == EAGAIN;
}

/* The body of each function that registers. */
#define LOOK_UP(addr, len, call)                                       \
	({                                                             \
		int result;                                            \
                                                                       \
		begin_look_up(domain, addr, len);                      \
		result = domain->real_mr->call;                        \
		if (unlikely(this_thread.failure.pending)) {           \
			if (result && should_retry(domain, addr, len)) \
				result = domain->real_mr->call;        \
			if (settle(result))                            \
				result = domain->real_mr->call;        \
		}                                                      \
		end_look_up(domain);                                   \
		result;                                                \
	})

/*
 * libfabric adds a registration to its cache only after making it. If another thread told it to
 * drop the range in between, it had nothing to drop, and without our monitor it would keep a stale
 * entry. So we tell it again.
 */
static __attribute__((noinline)) void drop_latest_again(void)
{
	struct registration *latest;

	lock_process();
	latest = registration_find(this_thread.latest);
	if (latest && latest->dropped)
		registration_drop(latest);
	unlock_process();
	this_thread.latest = NULL;
}

static inline void end_look_up(const struct domain *domain)
{
	this_thread.in_look_up = false;
	if (unlikely(this_thread.latest))
		drop_latest_again();
	if (unlikely(domain->takes_turns) && !this_thread.flushing)
		end_turn();
}

static int reg(struct fid *fid, const void *addr, size_t len, uint64_t access, uint64_t offset,
	       uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
	struct domain *domain = domain_of(fid);

	return LOOK_UP(addr, len, reg(fid, addr, len, access, offset, key, flags, mr, context));
}

static int regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
	struct domain *domain = domain_of(fid);
	/* For a dma-buf the vector is something else. */
	bool plain = count && iov && !(flags & MR_DMABUF);

	return LOOK_UP(plain ? iov->iov_base : NULL, plain ? iov->iov_len : 0,
		       regv(fid, iov, count, access, offset, key, flags, mr, context));
}

static int regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		   struct fid_mr **mr)
{
	struct domain *domain = domain_of(fid);
	bool plain = attr && attr->iov_count && attr->mr_iov && !(flags & MR_DMABUF);

	return LOOK_UP(plain ? attr->mr_iov->iov_base : NULL, plain ? attr->mr_iov->iov_len : 0,
		       regattr(fid, attr, flags, mr));
}

/* Look up @bait, since any look-up makes a domain deregister what it has dropped, even a hit. */
static void flush(struct cache *cache, void *bait)
{
	bool took_turn = take_turn((struct domain *)cache);
	struct fid_mr *mr;

	if (!fi_mr_reg(cache->handle, bait, 1, FI_SEND, 0, 0, 0, &mr, NULL))
		fi_close(&mr->fid);
	if (took_turn)
		end_turn();
}

static int close_domain(struct fid *fid)
{
	struct domain *domain = domain_of(fid);
	int err;

	cache_stop_flushing(&domain->cache);
	err = domain->real_fid->close(fid);
	if (!err)
		cache_close(&domain->cache);
	return err;
}

static void stand_before_domain(struct fid_domain *handle, const struct fabric *fabric)
{
	struct domain *domain = (struct domain *)cache_open(MRW_STACK_LIBFABRIC, sizeof(*domain));
	bool reaped = fabric->can_flush && the_process->settings.reaper;

	if (!domain || !copy_table(&domain->mr, sizeof(domain->mr), handle->mr) ||
	    !copy_table(&domain->fid, sizeof(domain->fid), handle->fid.ops))
		return;
	domain->real_mr = handle->mr;
	domain->real_fid = handle->fid.ops;
	domain->takes_turns = reaped && fabric->races_with_purges;
	domain->mr.ops.reg = reg;
	domain->mr.ops.regv = regv;
	domain->mr.ops.regattr = regattr;
	domain->fid.ops.close = close_domain;
	handle->mr = &domain->mr.ops;
	handle->fid.ops = &domain->fid.ops;

	lock_process();
	store_relaxed(&domain->cache.handle, (void *)handle);
	domain->cache.thread_safe = reaped || !fabric->races_with_purges;
	domain->cache.flush = fabric->can_flush ? flush : NULL;
	unlock_process();
	reaper_serve(LIBFABRIC, reaped);
}

static int open_domain(struct fid_fabric *handle, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	const struct fabric *fabric = caa_container_of(handle->ops, struct fabric, table.ops);
	int err = fabric->real->domain(handle, info, domain, context);

	if (err)
		return err;
	/* Only now has libfabric started its monitor. */
	if (fabric->refusal)
		tell_through_hooks(LIBFABRIC, fabric->refusal);
	if (load_relaxed(&LIBFABRIC->served))
		stand_before_domain(*domain, fabric);
	return 0;
}

void stand_before_domains(struct fid_fabric *handle, const char *provider, uint32_t version,
			  const char *refusal)
{
	struct fabric *fabric = load_acquire(&fabrics);

	while (fabric && (fabric->real != handle->ops || fabric->refusal != refusal))
		fabric = fabric->next;
	if (!fabric && handle->ops->domain != open_domain) {
		fabric = calloc(1, sizeof(*fabric));
		if (!fabric || !copy_table(&fabric->table, sizeof(fabric->table), handle->ops)) {
			free(fabric);
			return;
		}
		fabric->table.ops.domain = open_domain;
		fabric->real = handle->ops;
		fabric->refusal = refusal;
		fabric->can_flush = !strcmp(provider, THREAD_SAFE_PROVIDER);
		fabric->races_with_purges = version >= FIRST_TO_RACE_WITH_PURGES;
		while (!compare_swap(&fabrics, &fabric->next, fabric))
			;
	}
	if (fabric)
		handle->ops = &fabric->table.ops;
}
