// SPDX-License-Identifier: MIT
/*
 * The wrappers for libibverbs, which watch and count registrations and explain their failures.
 *
 * A program that binds by dlvsym(), as NCCL and MVAPICH2 do, bypasses our wrappers of the public
 * functions. But every provider calls the ibv_cmd_ functions, which are private to rdma-core, so we
 * wrap those too. The outermost wrapper does the work, and any inner one only passes the call on.
 */
#include "registrations/registrations.h"
#include "registrations/room.h"
#include "verbs/callers.h"
#include "verbs/failures.h"
#include "verbs/repeats.h"
#include "verbs/rules.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* For ibv_reg_mr_ex(), which is newer than the oldest headers. */
#define MR_ATTR_HAS_IOVA (1 << 0)
#define MR_ATTR_HAS_FD (1 << 2)
struct mr_init_attr {
	size_t length;
	int access;
	uint64_t comp_mask;
	uint64_t iova;
	void *addr;
};

/* One call that registers. */
struct call {
	struct request request;
	bool is_private;
	struct caller *caller; /* NULL if the call is only passed on */
	struct cache *cache;
	struct registration *registration;
	bool has_split;
};

/* NULL if the call is only to be passed on. If not, the wrapper must call leave(). */
static struct caller *enter(struct entry *entry)
{
	struct caller *caller = this_thread.in_verbs ? NULL : find_caller(entry);

	if (caller)
		this_thread.in_verbs = true;
	return caller;
}

static void leave(void)
{
	this_thread.in_verbs = false;
}

/*
 * Arm the watch before the registration. A pinned watch faults the pages in first, so that the
 * registration's own page faults do not look like changes. We use a plain watch, which faults
 * nothing in, if the registration is going to fail before it faults or if the module can record no
 * more frames.
 */
static void watch(struct registration *registration)
{
	unsigned int access = registration->request.access;
	uint32_t flags = MRWATCH_WATCH_PINNED | (access & WRITE_ACCESS ? MRWATCH_WATCH_WRITE : 0);
	int err = -EFBIG;

	if (!lacks_local_write(access) && memlock_allows(registration->pinned))
		err = registration_watch(registration,
					 flags | (&observer ? MRWATCH_WATCH_TRACED : 0));
	if (err == -EFBIG || err == -EDQUOT)
		registration_watch(registration, 0);
}

static bool enter_call(struct call *call, struct entry *entry)
{
	call->caller = enter(entry);
	if (!call->caller || !call->is_private || call->caller->is_known_interface)
		return call->caller;
	leave();
	call->caller = NULL;
	lock_process();
	figures_of(MRW_STACK_VERBS)->counters.unseen++;
	unlock_process();
	stack_warn_node(VERBS,
			"some registrations go unseen: the program binds to libibverbs by dlvsym, "
			"and this release's private interface is not known");
	return false;
}

/*
 * In fork-safe mode libibverbs splits the mapping as it registers, which the watch would see as a
 * change. So we call ibv_dontfork_range() before arming the watch. libibverbs counts the users of
 * each range, and then has nothing left to split. Outside that mode the call does nothing, so we
 * need not know whether the mode is on.
 */
static void begin(struct call *call)
{
	const struct request *request = &call->request;
	bool is_pinned = !request->dmabuf && !(request->access & IBV_ACCESS_ON_DEMAND);
	int saved = errno;

	call->has_split = is_pinned && !call->is_private &&
			  !call->caller->dontfork((void *)request->addr, request->len);
	call->cache = cache_of_caller(call->caller);
	call->registration = registration_new(request, call->cache);
	if (call->registration && is_pinned)
		watch(call->registration);
	errno = saved;
}

static void note_device(struct ibv_context *device)
{
	struct ibv_device_attr attr;

	if (!room_knows_device(device->device))
		room_add_device(device->device,
				!ibv_query_device(device, &attr) && attr.max_mr > 0 ?
					(uint64_t)attr.max_mr :
					MRW_UNLIMITED);
}

/* @mr is NULL if the real call failed, and errno then says why. */
static struct ibv_mr *end(struct call *call, struct ibv_mr *mr)
{
	const struct request *request = &call->request;
	int error = errno, unwatched;

	if (!call->caller)
		return mr;
	if (call->has_split)
		call->caller->dofork((void *)request->addr, request->len);
	if (!mr) {
		if (call->registration)
			registration_free(call->registration);
		explain_registration(&stacks[call->cache->stack], request, error);
		/*
		 * A full RDMA cgroup gives EAGAIN, at which libfabric's cache tries again for ever.
		 * At any other error it evicts. See LOOK_UP().
		 */
		if (error == EAGAIN && this_thread.in_look_up &&
		    call->cache->stack == MRW_STACK_LIBFABRIC)
			error = ENOMEM;
	} else if (call->registration) {
		judge_caller(call->caller, call->cache, request->len);
		unwatched = registration_enter(call->registration, mr);
		if (unwatched && has_module())
			stack_cannot_watch(&stacks[call->cache->stack], request->addr, request->len,
					   unwatched);
		note_device(request->pd->context);
		room_update();
	}
	this_thread.latest = mr;
	leave();
	errno = error;
	return mr;
}

/* The body of a public function that registers. The rest of its arguments describe the request. */
#define REGISTER(function, arguments, ...)                 \
	struct call call = { .request = { __VA_ARGS__ } }; \
	struct entry *entry = THIS_ENTRY;                  \
	if (enter_call(&call, entry))                      \
		begin(&call);                              \
	return end(&call, REAL(entry, function) arguments)

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t len, int access)
{
	REGISTER(ibv_reg_mr, (pd, addr, len, access), pd, addr, len, access,
		 .iova = (uintptr_t)addr);
}
WRAP(ibv_reg_mr, reg_mr);

static struct ibv_mr *reg_mr_iova(struct ibv_pd *pd, void *addr, size_t len, uint64_t iova,
				  int access)
{
	REGISTER(ibv_reg_mr_iova, (pd, addr, len, iova, access), pd, addr, len, access,
		 .iova = iova);
}
WRAP(ibv_reg_mr_iova, reg_mr_iova);
WRAP(ibv_reg_mr_iova2, reg_mr_iova);

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t len, uint64_t iova,
				    int fd, int access)
{
	REGISTER(reg_dmabuf_mr, (pd, offset, len, iova, fd, access), pd, (void *)iova, len, access,
		 .dmabuf = true);
}
WRAP(ibv_reg_dmabuf_mr, reg_dmabuf_mr);

static struct request request_of(struct ibv_pd *pd, const struct mr_init_attr *attr)
{
	bool dmabuf = attr->comp_mask & MR_ATTR_HAS_FD;

	return (struct request){
		.pd = pd,
		.addr = dmabuf ? (void *)attr->iova : attr->addr,
		.len = attr->length,
		.access = attr->access,
		.iova = attr->comp_mask & MR_ATTR_HAS_IOVA ? attr->iova : (uintptr_t)attr->addr,
		.dmabuf = dmabuf,
	};
}

static struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, struct mr_init_attr *attr)
{
	struct call call = { .request = request_of(pd, attr) };
	struct entry *entry = THIS_ENTRY;

	if (enter_call(&call, entry))
		begin(&call);
	return end(&call, REAL(entry, reg_mr_ex)(pd, attr));
}
WRAP(ibv_reg_mr_ex, reg_mr_ex);

/* A provider's record of a registration, @mr, begins with the struct ibv_mr. */
static int end_private(struct call *call, void *mr, int error)
{
	if (error && call->caller)
		errno = error;
	end(call, error ? NULL : mr);
	return error;
}

static int cmd_reg_mr(WORDS)
{
	struct call call = { .request = { w1, w2, (size_t)w3, (uintptr_t)w5,
					  .iova = (uintptr_t)w4 },
			     .is_private = true };
	struct entry *entry = THIS_ENTRY;

	if (enter_call(&call, entry))
		begin(&call);
	return end_private(&call, w6, REAL(entry, cmd_reg_mr)(PASS_WORDS));
}
WRAP(ibv_cmd_reg_mr, cmd_reg_mr);

static int cmd_reg_mr_ex(WORDS)
{
	struct call call = { .is_private = true };
	struct entry *entry = THIS_ENTRY;

	if (enter_call(&call, entry)) {
		call.request = request_of(w1, w3);
		begin(&call);
	}
	return end_private(&call, w2, REAL(entry, cmd_reg_mr_ex)(PASS_WORDS));
}
WRAP(ibv_cmd_reg_mr_ex, cmd_reg_mr_ex);

/* @registration was taken off the record before the real call, which gave @error. */
static void end_old(struct registration *registration, int error)
{
	int saved = errno;

	if (error) {
		registration_put_back(registration);
	} else {
		if (!&observer)
			note_repeat(registration);
		registration_free(registration);
		room_update();
	}
	errno = saved;
}

static int deregister(struct entry *entry, struct ibv_mr *mr, int (*real)(struct ibv_mr *mr))
{
	struct registration *registration;
	int err = 0;

	if (!enter(entry))
		return real(mr);
	registration = registration_take(mr);
	/*
	 * Do not let a forked child deregister its parent's memory. The child starts with no
	 * records, so an ibv_mr without one is the parent's. We make the child's caches drop all
	 * that they inherited, and since the child shares the parent's device descriptor, the
	 * kernel would destroy the parent's keys.
	 */
	if (registration || !the_process->forked || !any_stack_is_served() || !mr->addr)
		err = real(mr);
	if (registration)
		end_old(registration, err);
	leave();
	return err;
}

static int dereg_mr(struct ibv_mr *mr)
{
	return deregister(THIS_ENTRY, mr, THIS_ENTRY->real);
}
WRAP(ibv_dereg_mr, dereg_mr);

static int destroy_nothing(struct ibv_mr *mr)
{
	return 0;
}

/* ibv_cmd_dereg_mr() has this one parameter in every release, so no version check is needed. */
static int cmd_dereg_mr(struct ibv_mr *mr)
{
	bool is_gone = &observer && mr->handle == DESTROYED_EARLY;

	return deregister(THIS_ENTRY, mr,
			  is_gone ? destroy_nothing : REAL(THIS_ENTRY, cmd_dereg_mr));
}
WRAP(ibv_cmd_dereg_mr, cmd_dereg_mr);

/*
 * Start a re-registration. One with a new address gets a new record. Returns the old record, or
 * NULL.
 */
static struct registration *begin_change(struct call *call, struct entry *entry, struct ibv_mr *mr,
					 int flags)
{
	struct registration *old = enter_call(call, entry) ? registration_take(mr) : NULL;

	if (old && &observer && mr->handle == DESTROYED_EARLY)
		stack_warn(&stacks[old->cache->stack],
			   "ibv_rereg_mr will fail, because --revoke has ended its key");
	if (old && flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		if (!(flags & IBV_REREG_MR_CHANGE_PD))
			call->request.pd = old->request.pd;
		if (!(flags & IBV_REREG_MR_CHANGE_ACCESS))
			call->request.access = old->request.access;
		call->request.again = true;
		begin(call);
	}
	return old;
}

static int end_change(struct call *call, struct registration *old, struct ibv_mr *mr, int result)
{
	if (old)
		end_old(old, result || !call->request.again);
	if (call->request.again)
		end(call, result ? NULL : mr);
	else if (call->caller)
		leave();
	return result;
}

static int rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t len,
		    int access)
{
	struct call call = { .request = { pd, addr, len, access, .iova = (uintptr_t)addr } };
	struct entry *entry = THIS_ENTRY;
	struct registration *old = begin_change(&call, entry, mr, flags);

	return end_change(&call, old, mr,
			  REAL(entry, ibv_rereg_mr)(mr, flags, pd, addr, len, access));
}
WRAP(ibv_rereg_mr, rereg_mr);

static int cmd_rereg_mr(WORDS)
{
	struct call call = { .request = { w7, w3, (size_t)w4, (uintptr_t)w6,
					  .iova = (uintptr_t)w5 },
			     .is_private = true };
	struct entry *entry = THIS_ENTRY;
	struct registration *old = begin_change(&call, entry, w1, (uintptr_t)w2);

	return end_change(&call, old, w1, REAL(entry, cmd_rereg_mr)(PASS_WORDS));
}
WRAP(ibv_cmd_rereg_mr, cmd_rereg_mr);
