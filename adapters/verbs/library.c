// SPDX-License-Identifier: MIT
/*
 * Stand-ins for the functions of libibverbs that our own code calls to explain a failure. The
 * adapters are not linked with libibverbs, so these forward to the copy that the thread has just
 * called. They are not exported.
 */
#include "common/loader.h"
#include "common/process.h"

#undef ibv_reg_mr

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t len, int access)
{
	return BESIDE(this_thread.libibverbs, ibv_reg_mr)(pd, addr, len, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return BESIDE(this_thread.libibverbs, ibv_dereg_mr)(mr);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	return BESIDE(this_thread.libibverbs, ibv_query_device)(context, attr);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}
