// SPDX-License-Identifier: MIT
/* The cache's use of watches, in kernel mode and in manual mode. */
#include <errno.h>
#include <string.h>

#include "base/cause.h"
#include "base/log.h"
#include "cache/watches.h"

static int arm_entry(struct mrw_watches *watches, struct mrw_entry *entry, bool write,
		     struct mrw_armed *armed)
{
	return mrw_arm(&watches->device, entry->start, mrw_entry_len(entry),
		       MRWATCH_WATCH_PINNED | (write ? MRWATCH_WATCH_WRITE : 0), (uintptr_t)entry,
		       armed);
}

int mrw_watches_arm(struct mrw_watches *watches, struct mrw_entry *entry, bool write,
		    struct mrw_armed *armed)
{
	int err;

	if (!mrw_watches_use_module(watches))
		return 0;
	err = arm_entry(watches, entry, write, armed);
	if (mrw_device_cap_text(err)) {
		/*
		 * Watches in the batch still count against the module's caps, so remove them and
		 * try again.
		 */
		mrw_lock(watches->lock);
		mrw_watches_flush(watches);
		mrw_unlock(watches->lock);
		err = arm_entry(watches, entry, write, armed);
	}
	if (err)
		mrw_log(MRW_LOG_DEBUG, "cannot watch %zu bytes at %p: %s", mrw_entry_len(entry),
			(void *)entry->start, mrw_error_text(err));
	entry->watch = armed->id;
	return err;
}

bool mrw_watches_confirm(struct mrw_watches *watches, struct mrw_entry *entry,
			 struct mrw_armed *armed)
{
	if (mrw_watches_use_module(watches))
		return mrw_confirm(&watches->device, armed->id, &armed->proof);
	armed->proof.token = MRWATCH_WORD_SUSPECT + ++watches->last_manual_token;
	armed->proof.word = &entry->watch;
	store_release(&entry->watch, armed->proof.token);
	return true;
}

void mrw_watches_flush(struct mrw_watches *watches)
{
	uint32_t count = watches->nr_ended;
	uint64_t ids[MRW_UNWATCH_BATCH];

	if (!count)
		return;
	memcpy(ids, watches->ended, count * sizeof(*ids));
	watches->nr_ended = 0;
	mrw_lock_pause(watches->lock);
	mrw_device_unwatch(&watches->device, ids, count);
	mrw_lock_resume(watches->lock);
}

void mrw_watches_end(struct mrw_watches *watches, struct mrw_entry *entry)
{
	if (!mrw_watches_use_module(watches) || !entry->watch)
		return;
	watches->ended[watches->nr_ended++] = entry->watch;
	entry->watch = 0;
	if (watches->nr_ended == MRW_UNWATCH_BATCH)
		mrw_watches_flush(watches);
}
