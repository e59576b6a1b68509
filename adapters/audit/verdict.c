// SPDX-License-Identifier: MIT
/*
 * The audit's slow path: asks the module whether the pages that a request uses have changed, and
 * finds and revokes remote keys that have lost all their pages.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "audit/posts.h"
#include "audit/report.h"
#include "audit/verdict.h"
#include "base/cause.h"
#include "base/log.h"
#include "registrations/telling.h"

/*
 * Ask the module which pages of the range differ from those that were registered. The caller holds
 * the process's lock, so the key cannot be deregistered and its pages unpinned meanwhile.
 */
static int find_changed(const struct key *key, uintptr_t addr, size_t len,
			struct mrwatch_check *check)
{
	*check = (struct mrwatch_check){
		.size = sizeof(*check),
		.id = key->registration.watch,
		.addr = addr,
		.length = len,
	};
	return mrw_device_call(&the_process->device, MRWATCH_IOC_CHECK, check);
}

static bool has_changed_throughout(const struct key *key, uintptr_t addr, size_t len)
{
	struct mrwatch_check check;

	return !find_changed(key, addr, len, &check) && check.length && check.addr <= addr &&
	       check.addr + check.length >= addr + len;
}

static bool has_lost_all_pages(const struct key *key)
{
	uintptr_t addr = (uintptr_t)key->registration.request.addr;
	size_t len = key->registration.request.len;

	/* Check the first and the last page before the whole range, which can take long. */
	return has_changed_throughout(key, addr, 1) &&
	       has_changed_throughout(key, addr + len - 1, 1) &&
	       has_changed_throughout(key, addr, len);
}

/*
 * Destroy the key in the kernel, but leave the program its struct ibv_mr. The kernel may give the
 * handle to another object, so we overwrite it with DESTROYED_EARLY. When the program deregisters
 * the key, cmd_dereg_mr() sees that mark and reports success without calling the kernel.
 */
static void revoke_key(struct audit *audit, struct key *key)
{
	int err = key->destroy(key->registration.mr);

	if (err) {
		audit->refusal = err;
		return;
	}
	key->registration.mr->handle = DESTROYED_EARLY;
	audit->tally.revoked++;
}

void judge_remote_key(struct key *key)
{
	if (!key->context || !key->remote || !has_lost_all_pages(key))
		return;
	key->remote = false;
	the_process->audit->tally.abandoned++;
	if (the_process->settings.audit_revoke)
		revoke_key(the_process->audit, key);
}

struct buckets *catch_up_with_changes(void)
{
	int saved = errno, refusal;
	struct audit *audit = this_audit();

	errno = saved;
	if (!audit || !has_module())
		return NULL;
	catch_up();
	lock_process();
	refusal = audit->refusal;
	audit->refusal = 0;
	unlock_process();
	if (refusal)
		mrw_log(MRW_LOG_WARN,
			"audit: cannot revoke a remote key (%s), so peers still reach its old pages; "
			"a memory window may be bound to it",
			mrw_error_text(refusal));
	return load_acquire(&audit->buckets);
}

/*
 * Returns true, and fills in @finding, if @sge uses pages of @key that have changed. Bytes outside
 * the registration are ignored, since the device refuses those itself. The caller holds the
 * process's lock.
 */
static bool find_stale_pages(struct key *key, const struct ibv_sge *sge, struct finding *finding)
{
	const struct request *request = &key->registration.request;
	uint64_t offset = sge->addr - (request->access & IBV_ACCESS_ZERO_BASED ? 0 : request->iova);

	if (mrw_proof_holds(&key->registration.proof) || offset >= request->len)
		return false;
	finding->addr = (uintptr_t)request->addr + offset;
	finding->len = MIN(sge->length, request->len - offset);
	if (find_changed(key, finding->addr, finding->len, &finding->changed)) {
		the_process->audit->tally.unknown++;
		the_process->audit->tally.unjudged++;
		return false;
	}
	/*
	 * A revoked key pins nothing, so its old frames may have been reused at the same address.
	 * The pages then compare equal, but the use is still stale.
	 */
	if (!finding->changed.length && key->registration.mr->handle == DESTROYED_EARLY) {
		finding->changed.addr = finding->addr;
		finding->changed.length = finding->len;
	}
	finding->origin =
		(struct origin){ (uintptr_t)request->addr, request->len, key->lkey, "", key->site };
	snprintf(finding->origin.device, sizeof(finding->origin.device), "%s",
		 key->context->device->name);
	return finding->changed.length;
}

static void keep_for_batch(const struct finding *finding)
{
	struct finding **link = &this_thread.findings_in_batches;

	intercept_end_of_batch((struct ibv_qp_ex *)finding->queue);
	while (*link)
		link = &(*link)->next;
	*link = malloc(sizeof(**link));
	if (*link)
		**link = *finding;
	else
		report_finding(finding);
}

void judge_use(enum way way, const void *queue, const struct ibv_context *context,
	       const struct ibv_sge *sge)
{
	struct finding finding = { .way = way, .queue = queue };
	int saved = errno;
	struct audit *audit;
	struct key *key;
	bool stale;

	if (!sge->length)
		return;
	audit = lock_process()->audit;
	key = find_key(audit->buckets, context, sge->lkey);
	audit->tally.unknown += !key;
	stale = key && find_stale_pages(key, sge, &finding);
	unlock_process();

	if (stale) {
		capture_site(&finding.site);
		(way == WAY_BATCH ? keep_for_batch : report_finding)(&finding);
	}
	errno = saved;
}

void end_batch(const void *queue, bool posted)
{
	int saved = errno;

	for (struct finding **link = &this_thread.findings_in_batches, *finding;
	     (finding = *link);) {
		if (finding->queue != queue) {
			link = &finding->next;
			continue;
		}
		*link = finding->next;
		if (posted)
			report_finding(finding);
		free(finding);
	}
	errno = saved;
}
