/* SPDX-License-Identifier: GPL-2.0-only */
/* A context: the watches of one open file, of either device. */
#ifndef MRW_CONTEXT_H
#define MRW_CONTEXT_H

#include <linux/sched.h>
#include <linux/seq_file.h>
#include <linux/wait.h>

#include "account.h"
#include "pages.h"
#include "slots.h"
#include "space.h"
#include "watch.h"

/* A context's counters, for fdinfo. No decision in the module may depend on them. */
struct mrw_stats {
	u64 watches;
	u64 watched_bytes;
	u64 pinned_bytes;
	u64 events;
	u64 lost_events;
	u64 revalidations;
	u64 failed_revalidations;
};

/**
 * struct mrw_front_end - what differs between the devices
 * @name: of the device
 * @narrow_words: words have 32 bits and hold mrw_narrow_token() or zero
 * @armed: optional; the watch has become valid for the first time
 * @revoked: the watch has become suspect or dead, and its word says so
 *
 * Both are called under &mrw_space.lock, and @revoked from reclaim too.
 */
struct mrw_front_end {
	const char *name;
	bool narrow_words;
	void (*armed)(struct mrw_context *ctx, struct mrw_watch *watch);
	void (*revoked)(struct mrw_context *ctx, struct mrw_watch *watch);
};

/**
 * struct mrw_context - the watches of one open file
 * @space: NULL until mrw_context_start(), and constant afterwards. Its lock guards the
 *	fields from here to @to_wake. The protocol and the lock order are described there
 * @slots: watches by id
 * @last_token: the newest token
 * @stats: for fdinfo
 * @to_wake: in &mrw_space.to_wake, or empty
 * @readers: woken after events
 * @frame_bytes: memory in frame records outside the watches
 * @max_frame_bytes: its cap
 * @max_page_watches: cap on the watches of the whole space that cover one page
 * @account: pays for all that the context holds
 * @front_end: the device
 * @pages: hold the words
 * @first_word_page: offset of the words in @pages
 * @mm: held with mmgrab() only. A mapping of the file keeps the context alive, so a reference that
 *   kept the mappings alive would form a cycle
 * @owner: the process that opened the file
 * @number: unique while the module is loaded, and never 0
 */
struct mrw_context {
	struct mrw_space *space;
	struct mrw_slots slots;
	u64 last_token;
	struct mrw_stats stats;
	struct list_head to_wake;

	wait_queue_head_t readers;
	atomic_long_t frame_bytes;
	unsigned long max_frame_bytes;
	u32 max_page_watches;
	struct mrw_account *account;
	const struct mrw_front_end *front_end;
	struct mrw_pages *pages;
	pgoff_t first_word_page;
	struct mm_struct *mm;
	struct pid *owner;
	u64 number;
};

/*
 * A context has no space, and so no lock, until it is started. Until then, nothing that the lock
 * guards may be used.
 */
static inline bool mrw_context_is_started(const struct mrw_context *ctx)
{
	/* Pairs with the release in mrw_context_start(). */
	return smp_load_acquire(&ctx->space);
}

/*
 * Does the context belong to the caller's address space? That includes children made by vfork() or
 * with CLONE_VM.
 */
static inline bool mrw_context_is_callers(const struct mrw_context *ctx)
{
	return current->mm == ctx->mm;
}

/* A token's form in a 32-bit word. It is always odd, so it never equals a dead word's zero. */
static inline u32 mrw_narrow_token(u64 token)
{
	return token << 1 | 1;
}

int mrw_context_init(struct mrw_context *ctx, const struct mrw_front_end *front_end);
void mrw_context_start(struct mrw_context *ctx, struct mrw_space *space, struct mrw_pages *pages,
		       pgoff_t first_word_page);
void mrw_context_stop(struct mrw_context *ctx);
void mrw_context_destroy(struct mrw_context *ctx);
void mrw_context_show(struct mrw_context *ctx, struct seq_file *seq);

#endif /* MRW_CONTEXT_H */
