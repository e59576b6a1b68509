// SPDX-License-Identifier: MIT
/*
 * Our own code asks libibverbs why a registration failed, but is not linked with it. These
 * functions are not exported, and go to the copy that the thread has just called.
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
