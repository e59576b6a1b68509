// SPDX-License-Identifier: MIT
/* The ioctls that arm and revalidate a watch, and the check of the tokens that they return. */
#include <errno.h>

#include "device/protocol.h"

/*
 * Checks that @token came from our own context. The program may have closed our descriptor, and the
 * file that now has its number may accept the ioctl without writing a token.
 *
 * That file may also be another context. A module with FOOTPRINT then refuses the request, but an
 * older one answers it, with a token that could equal one of our words. So for an older module we
 * keep the newest token, and accept only a token above that @floor.
 */
static int check_token(struct mrw_device *device, uint64_t token, uint64_t floor)
{
	uint64_t newest;

	if (unlikely(token <= MRWATCH_WORD_SUSPECT || token <= floor))
		return mrw_device_lose(device, -ENOTTY);
	if (likely(device->features & MRWATCH_FEATURE_FOOTPRINT))
		return 0;
	newest = load_relaxed(&device->newest_token);
	while (newest < token && !compare_swap(&device->newest_token, &newest, token))
		;
	return 0;
}

int mrw_arm(struct mrw_device *device, uintptr_t addr, size_t len, uint32_t flags, uint64_t cookie,
	    struct mrw_armed *armed)
{
	bool measures = device->features & MRWATCH_FEATURE_FOOTPRINT;
	uint64_t floor = load_acquire(&device->newest_token);
	struct mrwatch_footprint request = {
		.watch = {
			.size = measures ? sizeof(request) : sizeof(request.watch),
			.flags = flags,
			.addr = addr,
			.length = len,
			.cookie = cookie,
		},
		.context = device->context,
		.bytes = len, /* the best guess, with an older module */
	};
	int err = mrw_device_call(device, measures ? MRWATCH_IOC_FOOTPRINT : MRWATCH_IOC_WATCH,
				  &request);

	if (!err)
		err = check_token(device, request.watch.token, floor);
	armed->id = err ? 0 : request.watch.id;
	armed->proof =
		(struct mrw_proof){ request.watch.token, mrw_device_word(device, armed->id) };
	armed->footprint = (struct mrw_footprint){ request.bytes, request.before, request.after };
	return err;
}

bool mrw_confirm(struct mrw_device *device, uint64_t id, struct mrw_proof *proof)
{
	return mrw_proof_holds(proof);
}

int mrw_revalidate(struct mrw_device *device, uint64_t id, uint32_t flags, uint64_t *token)
{
	struct mrwatch_revalidate revalidate = {
		.size = sizeof(revalidate),
		.flags = flags,
		.id = id,
	};
	int err = mrw_device_call(device, MRWATCH_IOC_REVALIDATE, &revalidate);

	*token = revalidate.token;
	return err ?: check_token(device, *token, 0);
}
