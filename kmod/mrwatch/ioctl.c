// SPDX-License-Identifier: GPL-2.0-only
/* The ioctls of /dev/mrwatch: checks requests and hands them to the core. */
#include <linux/log2.h>
#include <linux/nospec.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "core/params.h"
#include "core/vma.h"
#include "file.h"

#define DEFAULT_RING_EVENTS 1024U
#define STACK_IDS 32

union mrw_request {
	struct mrwatch_query query;
	struct mrwatch_setup setup;
	struct mrwatch_watch watch;
	struct mrwatch_unwatch unwatch;
	struct mrwatch_revalidate revalidate;
	struct mrwatch_footprint footprint;
	struct mrwatch_mapping mapping;
	struct mrwatch_identity identity;
	struct mrwatch_check check;
};

static u32 max_ring_events(void)
{
	return rounddown_pow_of_two(READ_ONCE(mrw_limits.ring_events));
}

static int do_query(struct mrw_file *mf, union mrw_request *req)
{
	req->query.abi_version = MRWATCH_ABI_VERSION;
	req->query.features = MRWATCH_FEATURE_PINNED | MRWATCH_FEATURE_LATE |
			      MRWATCH_FEATURE_FOOTPRINT | MRWATCH_FEATURE_MAPPING |
			      MRWATCH_FEATURE_IDENTITY | MRWATCH_FEATURE_TRACED;
	req->query.max_frame_bytes = READ_ONCE(mrw_limits.frame_bytes);
	req->query.max_watches = mrw_max_watches();
	req->query.max_page_watches = READ_ONCE(mrw_limits.page_watches);
	req->query.max_contexts = READ_ONCE(mrw_limits.contexts);
	req->query.max_ring_events = max_ring_events();
	return 0;
}

static int start(struct mrw_file *mf, const struct mrwatch_setup *setup)
{
	struct mrw_space *space = mrw_space_join();
	int err;

	if (IS_ERR(space))
		return PTR_ERR(space);
	err = mrw_ring_init(&mf->ring, &mf->pages, setup->ring_events);
	if (err) {
		mrw_pages_clear(&mf->pages);
		mrw_space_leave(space);
		return err;
	}
	mrw_context_start(&mf->ctx, space, &mf->pages, setup->words.offset / PAGE_SIZE);

	spin_lock(&mf->ctx.space->lock);
	mrw_slots_set_capacity(&mf->ctx, setup->max_watches);
	spin_unlock(&mf->ctx.space->lock);
	mf->setup = *setup;
	/* Pairs with the acquire in mrw_file_check(). */
	smp_store_release(&mf->ready, true);
	return 0;
}

static int do_setup(struct mrw_file *mf, union mrw_request *req)
{
	u32 max_events = max_ring_events(), max_watches = mrw_max_watches();
	struct mrwatch_setup *setup = &req->setup;
	int err;

	if (setup->flags)
		return -EOPNOTSUPP;
	if (!setup->ring_events)
		setup->ring_events = min(DEFAULT_RING_EVENTS, max_events);
	if (!setup->max_watches)
		setup->max_watches = max_watches;
	if (!is_power_of_2(setup->ring_events) || setup->ring_events > max_events ||
	    setup->max_watches > max_watches)
		return -EINVAL;

	setup->consumer.offset = MRW_CONSUMER_PAGE * PAGE_SIZE;
	setup->consumer.length = PAGE_SIZE;
	setup->ring.offset = MRW_RING_PAGE * PAGE_SIZE;
	setup->ring.length = mrw_ring_bytes(setup->ring_events);
	setup->words.offset = setup->ring.offset + setup->ring.length;
	setup->words.length = PAGE_ALIGN(setup->max_watches * sizeof(u64));

	if (mutex_lock_killable(&mf->mutex))
		return -EINTR;
	err = mf->ready ? -EBADFD : start(mf, setup);
	mutex_unlock(&mf->mutex);
	return err;
}

static int add_watch(struct mrw_file *mf, struct mrwatch_watch *watch, struct mrw_survey *survey)
{
	u32 needs_pinned = MRWATCH_WATCH_WRITE | MRWATCH_WATCH_TRACED, flags = watch->flags;

	if (flags & ~(MRWATCH_WATCH_PINNED | MRWATCH_WATCH_LATE | needs_pinned))
		return -EOPNOTSUPP;
	if (flags & (flags & MRWATCH_WATCH_PINNED ? MRWATCH_WATCH_LATE : needs_pinned))
		return -EINVAL;
	return mrw_watch_arm(&mf->ctx, watch, survey);
}

static int do_watch(struct mrw_file *mf, union mrw_request *req)
{
	struct mrw_survey survey __uninitialized;

	return add_watch(mf, &req->watch, &survey);
}

static int do_footprint(struct mrw_file *mf, union mrw_request *req)
{
	struct mrwatch_footprint *footprint = &req->footprint;
	struct mrw_survey survey __uninitialized;
	int err;

	if (footprint->context && footprint->context != mf->ctx.number)
		return -EBADF;
	err = add_watch(mf, &footprint->watch, &survey);
	if (err)
		return err;
	footprint->bytes = survey.held << PAGE_SHIFT;
	footprint->before = survey.before << PAGE_SHIFT;
	footprint->after = survey.after << PAGE_SHIFT;
	return 0;
}

static void undo_watch(struct mrw_file *mf, union mrw_request *req)
{
	mrw_watch_end_all(&mf->ctx, &req->watch.id, 1);
}

static int do_unwatch(struct mrw_file *mf, union mrw_request *req)
{
	u64 stack_ids[STACK_IDS] __uninitialized;
	u32 count = req->unwatch.count;
	u64 *ids = stack_ids;
	int err = -EFAULT;

	if (!count || count > MRWATCH_UNWATCH_MAX)
		return -EINVAL;
	if (count > STACK_IDS) {
		ids = kmalloc_array(count, sizeof(*ids), GFP_KERNEL_ACCOUNT);
		if (!ids)
			return -ENOMEM;
	}
	if (!copy_from_user(ids, u64_to_user_ptr(req->unwatch.ids), count * sizeof(*ids)))
		err = mrw_watch_end_all(&mf->ctx, ids, count);
	if (ids != stack_ids)
		kfree(ids);
	return err;
}

static int do_revalidate(struct mrw_file *mf, union mrw_request *req)
{
	if (req->revalidate.flags & ~MRWATCH_REVALIDATE_NOFAULT)
		return -EOPNOTSUPP;
	return mrw_watch_revalidate(&mf->ctx, &req->revalidate);
}

static int do_mapping(struct mrw_file *mf, union mrw_request *req)
{
	return req->mapping.flags ? -EOPNOTSUPP : mrw_vma_describe(&req->mapping);
}

static int do_identity(struct mrw_file *mf, union mrw_request *req)
{
	if (req->identity.reserved)
		return -EOPNOTSUPP;
	req->identity.context = mf->ctx.number;
	return 0;
}

static int do_check(struct mrw_file *mf, union mrw_request *req)
{
	return req->check.flags ? -EOPNOTSUPP : mrw_watch_check(&mf->ctx, &req->check);
}

/**
 * struct command - one ioctl
 * @run: does it
 * @undo: takes it back if the answer cannot be written; without one, the request
 *	is first checked to be writable
 * @size: of the request in this version
 * @min_size: of the request in the first version
 * @answer_from: where the copy back starts; what lies before it is only input
 * @needs_setup: refused before SETUP
 * @answers: the request is copied back
 */
struct command {
	int (*run)(struct mrw_file *mf, union mrw_request *req);
	void (*undo)(struct mrw_file *mf, union mrw_request *req);
	u32 size;
	u32 min_size;
	u32 answer_from;
	bool needs_setup;
	bool answers;
};

#define INDEX(name) (_IOC_NR(MRWATCH_IOC_##name) - _IOC_NR(MRWATCH_IOC_QUERY))

#define REQUEST(name, last_field)                                \
	.run = do_##name, .size = sizeof(struct mrwatch_##name), \
	.min_size = offsetofend(struct mrwatch_##name, last_field)

static const struct command commands[] = {
	[INDEX(QUERY)] = { REQUEST(query, max_ring_events), .answers = true },
	[INDEX(SETUP)] = { REQUEST(setup, consumer), .answers = true },
	[INDEX(WATCH)] = { REQUEST(watch, token), .needs_setup = true, .answers = true,
			   .answer_from = offsetof(struct mrwatch_watch, id), .undo = undo_watch },
	[INDEX(UNWATCH)] = { REQUEST(unwatch, ids), .needs_setup = true },
	[INDEX(REVALIDATE)] = { REQUEST(revalidate, token), .needs_setup = true, .answers = true },
	[INDEX(FOOTPRINT)] = { REQUEST(footprint, after), .needs_setup = true, .answers = true,
			       .answer_from = offsetof(struct mrwatch_footprint, watch.id),
			       .undo = undo_watch },
	[INDEX(MAPPING)] = { REQUEST(mapping, minor), .answers = true },
	[INDEX(IDENTIFY)] = { REQUEST(identity, context), .answers = true },
	[INDEX(CHECK)] = { REQUEST(check, change), .needs_setup = true, .answers = true },
};

/*
 * Copies a request from user space, a 64-bit word at a time. Every cache miss makes a request, so
 * this is worth keeping cheap. The size is not a compile-time constant, so on a hardened kernel
 * copy_from_user() would look up the stack's bounds each time, which costs more than the copy.
 */
static int get_words(u64 *to, const u64 __user *from, u32 bytes)
{
	u32 i;

	if (should_fail_usercopy() || !user_read_access_begin(from, bytes))
		return -EFAULT;
	for (i = 0; i < bytes / sizeof(u64); i++)
		unsafe_get_user(to[i], &from[i], fault);
	user_read_access_end();
	return 0;
fault:
	user_read_access_end();
	return -EFAULT;
}

static int put_words(u64 __user *to, const u64 *from, u32 bytes)
{
	u32 i;

	if (should_fail_usercopy() || !user_write_access_begin(to, bytes))
		return -EFAULT;
	for (i = 0; i < bytes / sizeof(u64); i++)
		unsafe_put_user(from[i], &to[i], fault);
	user_write_access_end();
	return 0;
fault:
	user_write_access_end();
	return -EFAULT;
}

/* Returns how many bytes of the request both sides know, or an error. */
static int read_request(const struct command *command, union mrw_request *req, void __user *user)
{
	u32 size;

	if (get_user(size, (u32 __user *)user))
		return -EFAULT;
	if (likely(size == command->size))
		return get_words((u64 *)req, user, size) ?: size;
	if (size < command->min_size)
		return -EINVAL;
	if (size > PAGE_SIZE)
		return -E2BIG;
	return copy_struct_from_user(req, command->size, user, size) ?: min(size, command->size);
}

static int write_answer(const struct command *command, const union mrw_request *req,
			void __user *user, u32 size)
{
	u32 from = command->answer_from;

	return put_words(user + from, (const void *)req + from, size - from);
}

long mrw_file_ioctl(struct file *file, unsigned int number, unsigned long arg)
{
	unsigned int index = number - MRWATCH_IOC_QUERY;
	struct mrw_file *mf = file->private_data;
	void __user *user = (void __user *)arg;
	union mrw_request req __uninitialized;
	const struct command *command;
	int size, err;

	if (index >= ARRAY_SIZE(commands))
		return -ENOTTY;
	command = &commands[array_index_nospec(index, ARRAY_SIZE(commands))];

	size = mrw_file_check(mf, command->needs_setup) ?: read_request(command, &req, user);
	if (size < 0)
		return size;
	if (command->answers && !command->undo && write_answer(command, &req, user, size))
		return -EFAULT;

	err = command->run(mf, &req);
	if (err || !command->answers)
		return err;

	err = write_answer(command, &req, user, size);
	if (err && command->undo)
		command->undo(mf, &req);
	return err;
}
