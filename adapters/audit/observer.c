// SPDX-License-Identifier: MIT
/*
 * The audit's callbacks for the records of registrations (struct observer in registrations.h). They
 * keep the table of keys up to date, and note the call stack of each registration.
 */
#include "audit/posts.h"
#include "audit/verdict.h"
#include "entries/entries.h"
#include "verbs/rules.h"

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

const enum role library_role = ROLE_AUDIT;

/*
 * Replace a watch that has no frames, or that stopped being valid during the registration. The
 * range has just been registered, so a new watch records the pages that the device has.
 */
static void watch_again(struct registration *registration)
{
	uint32_t flags = MRWATCH_WATCH_PINNED | MRWATCH_WATCH_TRACED;

	registration_watch(registration, flags | (registration->request.access & WRITE_ACCESS ?
							  MRWATCH_WATCH_WRITE :
							  0));
}

static void made(struct registration *registration)
{
	const struct request *request = &registration->request;
	struct key *key = (struct key *)registration;

	if (!this_audit() || !has_module())
		return;
	intercept_context(request->pd->context);
	grow_table_if_full();
	if (registration->watch &&
	    (!registration->has_frames || !mrw_proof_holds(&registration->proof)))
		watch_again(registration);
	/* On-demand-paging memory needs no watch, because the device follows its changes. */
	if (!registration->watch && request->len && !(request->access & IBV_ACCESS_ON_DEMAND))
		add_relaxed(&the_process->audit->tally.unwatched, 1);
	key->remote = registration->watch && request->access & REMOTE_ACCESS;
	key->destroy = find_beside(this_thread.libibverbs, "ibv_cmd_dereg_mr");
	capture_site(&key->site);
}

static void entered(struct registration *registration)
{
	if (the_process->audit && has_module())
		link_key((struct key *)registration);
}

static void left(struct registration *registration)
{
	unlink_key((struct key *)registration);
}

static void changed(struct registration *registration)
{
	judge_remote_key((struct key *)registration);
}

const struct observer observer = { sizeof(struct key),	  made, entered, left, changed,
				   note_extended_provider };

/*
 * Unlink @key if it belongs to @verbs_context. New releases of rdma-core add members at the front
 * of that struct, so we find its start from the size that it stores just before the public part.
 */
static void unlink_if_within(struct key *key, void *verbs_context)
{
	const struct verbs_context *ours = verbs_get_ctx((struct ibv_context *)key->context);

	if (ours && (const char *)(ours + 1) - ours->sz == verbs_context)
		unlink_key(key);
}

/*
 * Every provider calls verbs_uninit_context() when a device context is closed. That destroys any
 * keys which the program did not deregister, so they must leave the table.
 */
static void end_context(void *verbs_context)
{
	typeof(end_context) *real = THIS_ENTRY->real;

	if (load_acquire(&the_process->audit)) {
		lock_process();
		for_each_key(unlink_if_within, verbs_context);
		unlock_process();
	}
	real(verbs_context);
}
WRAP(verbs_uninit_context, end_context);
