// SPDX-License-Identifier: MIT
/*
 * The wrappers for opening a device and creating queues. Queues are pinned too, so they use up room
 * and can fail at the same limits as registrations.
 */
#include "registrations/registrations.h"
#include "registrations/room.h"
#include "verbs/callers.h"
#include "verbs/failures.h"

#define COMPLETIONS "create a completion queue"

/* The soft limit must be lifted before the first queue, and before a stack reads it. */
static struct ibv_context *open_device(struct ibv_device *device)
{
	typeof(ibv_open_device) *real = THIS_ENTRY->real;
	int saved = errno;

	room_start();
	errno = saved;
	return real(device);
}
WRAP(ibv_open_device, open_device);

/* @size is the number of entries for a completion queue, and 0 for any other queue. */
static void note_queue(struct entry *entry, const char *action, void *device, int size, int error)
{
	const struct caller *caller = find_caller(entry);
	int saved = errno;

	if (caller && error && !(size && explain_queue_size(caller->stack, device, size)))
		explain_queue(caller->stack, action, error);
	room_note_queue();
	errno = saved;
}

static int note_extended(const struct ibv_context *context, int error)
{
	if (&observer)
		observer.extended(context);
	return error;
}

/* The private functions are wrapped too, since inline verbs and providers' own calls use them. */
#define QUEUE(type, function, action, size, error)                    \
	static type wrap_##function(WORDS)                            \
	{                                                             \
		struct entry *entry = THIS_ENTRY;                     \
		bool nested = this_thread.in_verbs;                   \
		type result;                                          \
		int failure;                                          \
                                                                      \
		this_thread.in_verbs = true;                          \
		result = REAL(entry, wrap_##function)(PASS_WORDS);    \
		failure = error;                                      \
		if (!nested)                                          \
			note_queue(entry, action, w1, size, failure); \
		this_thread.in_verbs = nested;                        \
		return result;                                        \
	}                                                             \
	WRAP(function, wrap_##function)

#define SIZE_IN_ATTRIBUTES (((const struct ibv_cq_init_attr_ex *)w2)->cqe)

QUEUE(void *, ibv_create_cq, COMPLETIONS, (intptr_t)w2, result ? 0 : errno);
QUEUE(void *, ibv_create_qp, "create a queue pair", 0, result ? 0 : errno);
QUEUE(void *, ibv_create_srq, "create a shared receive queue", 0, result ? 0 : errno);
QUEUE(void *, mlx5dv_devx_umem_reg, "pin the memory of a queue", 0, result ? 0 : errno);
QUEUE(int, ibv_cmd_create_cq_ex, COMPLETIONS, SIZE_IN_ATTRIBUTES, result);
QUEUE(int, ibv_cmd_create_cq_ex2, COMPLETIONS, SIZE_IN_ATTRIBUTES, result);
QUEUE(int, ibv_cmd_create_qp_ex, "create a queue pair", 0, note_extended(w1, result));
QUEUE(int, ibv_cmd_create_qp_ex2, "create a queue pair", 0, note_extended(w1, result));
QUEUE(int, ibv_cmd_create_srq_ex, "create a shared receive queue", 0, result);
