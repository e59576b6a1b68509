/* SPDX-License-Identifier: MIT */
/*
 * The adapters' state for the process, and for each of its threads.
 *
 * struct process is set up ("started") at the first use of RDMA. It lives in memory that the kernel
 * zeroes in a forked child, so the child has none of its parent's watches, records or held locks,
 * and starts again. What a child must inherit, such as which stacks are loaded, is kept elsewhere
 * and has no lock of its own.
 */
#ifndef ADAPTERS_PROCESS_H
#define ADAPTERS_PROCESS_H

#include <infiniband/verbs.h>
#include <pthread.h>
#include <urcu/compiler.h>
#include <urcu/list.h>

#include "base/figures.h"
#include "base/settings.h"
#include "common/ranges.h"
#include "device/protocol.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define HIDDEN __attribute__((visibility("hidden")))

#define MAX_DEVICES 32
#define RETIRED_WATCHES 16

/* Registrations, in bytes of pinned host memory and in number. */
struct amount {
	uint64_t bytes;
	uint64_t regions;
};

/* The arguments of a call that registers memory. */
struct request {
	struct ibv_pd *pd;
	const void *addr;
	size_t len;
	unsigned int access;
	uint64_t iova; /* the address by which work requests name @addr */
	bool dmabuf;
	bool again; /* by ibv_rereg_mr() */
};

/*
 * One of a stack's registration caches: a UCX context, a libfabric domain, or the catch-all for the
 * stack's other registrations. The struct is reused but never freed, because records that point to
 * it may outlive the cache.
 */
struct cache {
	struct cache *next; /* in all_caches */
	enum mrw_stack_id stack;
	/*
	 * A stack deregisters what it has dropped only at its next miss. This function forces a
	 * miss by registering the page @bait. It is NULL if that cannot be done for this cache.
	 */
	void (*flush)(struct cache *cache, void *bait);
	void *handle; /* the stack's own; NULL while the struct is unused */
	bool thread_safe; /* any thread may call @flush */
	/* Otherwise only this thread may. NULL once a second thread has used the cache. */
	const struct thread *only_thread;

	struct range *kept; /* its registrations that it has not been told to drop */
	struct amount dying; /* what its next miss will release, unless that is in use */
	unsigned long dead; /* how many of @dying are stale */
	unsigned long misses;
};

/*
 * The locks, in their order:
 *
 *	reaper.starting, libfabric.attaching
 *	reaper.round
 *	flushing	Keeps a cache open while it is flushed.
 *	libfabric.turn
 *	telling		Held while stacks are told to drop ranges. A stack's locks nest inside it.
 *	lock		Covers the rest. Under it nothing allocates, frees or calls a stack, since
 *			a stack's hooks may deregister from inside free().
 */
struct process {
	/*
	 * Points to the module's count of changes. thunks.S needs it to be the first member. It is
	 * NULL in a forked child until that starts.
	 */
	const uint64_t *changes;
	bool started;
	bool forked; /* this is the child of a process that had started */
	bool has_inherited; /* the stacks have yet to drop the parent's registrations */
	pthread_mutex_t lock, telling, flushing;

	struct mrw_settings settings;
	struct mrw_device device; /* its ring is NULL without the module */
	struct mrw_cause no_module; /* why the module cannot be used */
	struct mrw_process_figures figures;
	struct mrw_figures_writer figures_writer;
	uint32_t causes_said; /* a bit for each cause of failure that has been printed */

	struct {
		struct range *by_mr; /* by the address of the struct ibv_mr */
		struct range *late; /* libfabric's entries without an ibv_mr (libfabric/late.c) */
		struct range *doubted; /* dropped ones that libfabric's cache may still have */
		size_t nr_late;
		struct cds_list_head oldest; /* kept ones, oldest first */
		struct cds_list_head oldest_late;
		struct cds_list_head to_tell;
		struct cds_list_head spare;
		struct amount held, kept;
		/* For registrations that belong to no cache that we know. */
		struct cache other_caches[MRW_STACKS];
		uint64_t retired[RETIRED_WATCHES]; /* dead watches, to remove in one system call */
		uint32_t nr_retired;
	} records;

	struct {
		/*
		 * A registration of up to this many bytes passes no limit. It is read without the
		 * lock.
		 */
		size_t bytes_free;
		bool started;
		bool outdated; /* a new queue may have used up room, so read VmPin again */
		bool has_run_short; /* the job has shown that not all its buffers fit */
		bool has_failed; /* a registration has just failed for a shortage */
		bool has_cgroup;
		uint64_t memlock; /* or MRW_UNLIMITED, also with CAP_IPC_LOCK */
		uint64_t other_pins; /* bytes pinned by other things, such as queues and io_uring */
		uint64_t device_regions;
		uint64_t cgroup_regions_free;
		unsigned int nr_devices;
		const struct ibv_device *devices[MAX_DEVICES];
		const char *tightest; /* the limit that last made stacks drop something */
		void *bait;
	} room;

	struct {
		pthread_mutex_t starting, round;
		pthread_t thread;
		unsigned int holders;
		/*
		 * An eventfd that wakes the reaper, or -1. It is never closed, because a thread may
		 * write to it without holding a lock.
		 */
		int doorbell;
		bool running;
		bool due; /* the doorbell has rung */
	} reaper;

	struct {
		pthread_mutex_t attaching, turn;
		bool doubts_all; /* libfabric's cache may still have the parent's entries */
		/* A copy of changes_told, but NOT_CAUGHT_UP while anything is doubted. */
		uint64_t changes_purged;
		bool holds_reaper;
	} libfabric;

	struct audit *audit;
};

struct thread {
	/* The entry through which the running wrapper was called. It comes first, for thunks.S. */
	struct entry *entry;
	struct cache *cache; /* the cache of this thread's latest look-up */
	const struct ibv_mr *latest; /* its latest registration */
	const void *libibverbs; /* an address in the copy that it last called */
	bool in_verbs; /* a wrapper of libibverbs is running, so inner ones only pass calls on */
	bool telling;
	bool flushing;
	bool has_turn; /* it holds libfabric.turn */
	bool in_look_up; /* a failed registration may yet be retried */
	struct {
		struct cache *context; /* the context that ucp_init() is creating */
		bool making_cache;
		bool asked_for_unmaps;
	} ucx;
	/* The audit's findings in a batch of ibv_wr_ calls, which may yet be aborted. */
	struct finding *findings_in_batches;
	/* The latest failed registration. */
	struct failure {
		struct request request;
		enum mrw_stack_id stack;
		int error;
		unsigned int cause; /* MRW_CAUSE_NONE until it has been found */
		bool pending; /* it is reported only if the whole look-up fails */
	} failure;
};

extern struct process *the_process HIDDEN;
/*
 * initial-exec is the fastest TLS model for a library. It works even if we are loaded by dlopen(),
 * because glibc reserves some static TLS for that.
 */
extern _Thread_local struct thread this_thread HIDDEN __attribute__((tls_model("initial-exec")));

/* The module's count of changes when the stacks were last told of them all, or NOT_CAUGHT_UP. */
extern uint64_t changes_told HIDDEN;
#define NOT_CAUGHT_UP UINT64_MAX

/* The list of caches. It only grows, so it is read without a lock. A forked child inherits it. */
extern struct cache *all_caches HIDDEN;
#define for_each_cache(cache) \
	for (struct cache * (cache) = load_acquire(&all_caches); cache; (cache) = (cache)->next)

/* Three libraries are built from these sources. Each defines this to say which it is. */
extern const enum role {
	ROLE_PRELOAD,
	ROLE_AUDIT,
	ROLE_LIBFABRIC,
} library_role HIDDEN;

/* True in a preload under MRWATCH_OFF. */
bool stands_aside(void);

struct process *start_process(void);

static inline struct process *this_process(void)
{
	struct process *process = load_acquire(&the_process);

	return likely(load_acquire(&process->started)) ? process : start_process();
}

static inline struct process *lock_process(void)
{
	struct process *process = this_process();

	pthread_mutex_lock(&process->lock);
	return process;
}

static inline void unlock_process(void)
{
	pthread_mutex_unlock(&the_process->lock);
}

static inline bool has_module(void)
{
	return this_process()->device.ring;
}

/* Whether the module's count of changes is *@count. It takes no lock and starts nothing. */
static inline bool changes_are(const struct process *process, const uint64_t *count)
{
	const uint64_t *changes = load_acquire(&process->changes);

	return likely(changes) && likely(load_acquire(changes) == load_acquire(count));
}

/* Whether the stacks have been told of every change. thunks.S makes the same test in assembler. */
static inline bool is_caught_up(void)
{
	return changes_are(load_acquire(&the_process), &changes_told);
}

/* Note that the stacks have something to be told, whatever the module's count says. */
static inline void fall_behind(struct process *process)
{
	store_release(&changes_told, NOT_CAUGHT_UP);
	store_release(&process->libfabric.changes_purged, NOT_CAUGHT_UP);
}

#endif /* ADAPTERS_PROCESS_H */
