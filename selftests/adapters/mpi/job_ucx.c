// SPDX-License-Identifier: GPL-2.0-only
/* The plug-in of job.c for UCP. A context sends from one of its workers to another. */
#include <dlfcn.h>
#include <stdlib.h>

#include <ucp/api/ucp.h>

#include "buffers.h"
#include "job.h"
#include "scenarios.h"

#define INBOX_BYTES (256 * 1024)

struct context {
	ucp_context_h ucp;
	ucp_worker_h sender, receiver;
	ucp_ep_h far, near;
	void *inbox;
	uint64_t seed;
};

static const ucp_request_param_t plain;

static void *open_context(void)
{
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA };
	struct context *context = calloc(1, sizeof(*context));

	need(context && ucp_init_version(1, 12, &params, NULL, &context->ucp) == UCS_OK);
	return context;
}

static void *get(void *context, void *addr, size_t len)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = addr,
		.length = len,
	};
	ucp_mem_h memory;

	need(ucp_mem_map(((struct context *)context)->ucp, &params, &memory) == UCS_OK);
	return memory;
}

static void put(void *context, void *handle)
{
	need(ucp_mem_unmap(((struct context *)context)->ucp, handle) == UCS_OK);
}

static ucp_ep_h connect_workers(struct context *context, unsigned int address_flags)
{
	ucp_worker_attr_t peer = {
		.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
		.address_flags = address_flags,
	};
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	/* The job calls from one thread at a time, but not always from the same. */
	ucp_worker_params_t worker = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
				       .thread_mode = UCS_THREAD_MODE_SERIALIZED };
	ucp_ep_h ep;

	if (!context->sender) {
		need(ucp_worker_create(context->ucp, &worker, &context->sender) == UCS_OK);
		need(ucp_worker_create(context->ucp, &worker, &context->receiver) == UCS_OK);
		context->inbox = aligned_alloc(4096, INBOX_BYTES);
	}
	need(ucp_worker_query(context->receiver, &peer) == UCS_OK);
	params.address = peer.address;
	need(ucp_ep_create(context->sender, &params, &ep) == UCS_OK);
	return ep;
}

static void await(struct context *context, ucs_status_ptr_t request)
{
	need(!UCS_PTR_IS_ERR(request));
	if (!request)
		return;
	while (ucp_request_check_status(request) == UCS_INPROGRESS) {
		ucp_worker_progress(context->sender);
		ucp_worker_progress(context->receiver);
	}
	need(ucp_request_check_status(request) == UCS_OK);
	ucp_request_free(request);
}

static bool arrives(void *opened, void *addr, size_t len, enum route route)
{
	struct context *context = opened;
	ucp_ep_h *ep = route == TO_A_NEIGHBOUR ? &context->near : &context->far;
	ucs_status_ptr_t sent;

	need(len <= INBOX_BYTES);
	if (!*ep) {
		*ep = connect_workers(
			context, route == TO_A_NEIGHBOUR ? 0 : UCP_WORKER_ADDRESS_FLAG_NET_ONLY);
		await(context, ucp_ep_flush_nbx(*ep, &plain));
	}
	fill_pattern(addr, len, ++context->seed);
	if (route == BY_DLSYM)
		sent = ((typeof(ucp_tag_send_nbx) *)dlsym(dlopen("libucp.so.0", RTLD_LAZY),
							  "ucp_tag_send_nbx"))(*ep, addr, len, 0,
									       &plain);
	else
		sent = ucp_tag_send_nbx(*ep, addr, len, 0, &plain);
	need(!UCS_PTR_IS_ERR(sent));
	await(context, ucp_tag_recv_nbx(context->receiver, context->inbox, len, 0, 0, &plain));
	await(context, sent);
	return has_pattern(context->inbox, len, context->seed);
}

const struct job_stack job_stack = { open_context, get, put, arrives };
