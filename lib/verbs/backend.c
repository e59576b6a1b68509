// SPDX-License-Identifier: MIT
/* The cache's backend for libibverbs. The backend's context pointer is the protection domain. */
#include <errno.h>
#include <mrwatch/backend.h>
#include <mrwatch/verbs.h>

#include "cache/builtin.h"
#include "verbs/fork_advice.h"
#include "verbs/rules.h"

#define PERMISSION_ACCESS (WRITE_ACCESS | IBV_ACCESS_REMOTE_READ)
#define EXACT_ACCESS (IBV_ACCESS_HUGETLB | IBV_ACCESS_RELAXED_ORDERING)

static int verbs_reg(void *pd, void *addr, size_t len, unsigned int access, void **handle)
{
	int error = 0;

	/*
	 * Try twice, because the device may have been full at the first call and have had room
	 * again by the time of the probe.
	 */
	for (int attempt = 0; attempt < 2; attempt++) {
		*handle = ibv_reg_mr(pd, addr, len, access);
		if (*handle) {
			mrw_fork_registered(*handle, access);
			return 0;
		}
		error = errno ? errno : EIO;
		if (error != EINVAL || lacks_local_write(access))
			break;
		/*
		 * Soft-RoCE gives EINVAL both for a bad request and for a full device. If a plain
		 * one-page registration gets it too, the device is full.
		 */
		if (probe(pd) == EINVAL)
			return -ENOSPC;
	}
	return -error;
}

static int verbs_dereg(void *pd, void *handle)
{
	int error = mrw_fork_deregister(handle);

	(void)pd;
	return error > 0 ? -error : error;
}

static int verbs_explain(void *pd, void *addr, size_t len, unsigned int access, int error,
			 struct mrw_cause *cause)
{
	return mrw_verbs_explain(pd, addr, len, access, error, cause);
}

int mrw_verbs_cache_create(struct ibv_pd *pd, const struct mrw_cache_opts *opts,
			   struct mrw_cache **cache)
{
	struct mrw_backend backend = {
		.size = sizeof(backend),
		.reg = verbs_reg,
		.dereg = verbs_dereg,
		.explain = verbs_explain,
		.permission_access = PERMISSION_ACCESS,
		.exact_access = EXACT_ACCESS,
		.write_access = WRITE_ACCESS,
	};
	static const struct mrw_builtin builtin = { mrw_fork_prepare, mrw_fork_finish };
	struct ibv_device_attr device;

	/*
	 * Let mrw_cache_create() refuse the call, so that it records the cause and returns -EINVAL.
	 */
	if (!pd)
		return mrw_cache_create(NULL, NULL, opts, cache);
	if (!ibv_query_device(pd->context, &device)) {
		backend.max_regions = device.max_mr > 0 ? device.max_mr : 0;
		backend.max_region_bytes = device.max_mr_size;
	}
	return mrw_cache_create_builtin(&backend, &builtin, pd, opts, cache);
}

struct ibv_mr *mrw_verbs_mr(const struct mrw_region *region)
{
	return mrw_region_handle(region);
}
