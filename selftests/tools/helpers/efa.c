// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded, this makes soft-RoCE refuse what an EFA device without remote write does:
 * see efa_alloc_mr() and efa_qp_validate_attr() in the kernel's driver.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>

#define REAL(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	device->transport_type = IBV_TRANSPORT_UNSPECIFIED;
	return REAL(ibv_open_device)(device);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t len, uint64_t iova,
				unsigned int access)
{
	if (!(access & IBV_ACCESS_REMOTE_WRITE))
		return REAL(ibv_reg_mr_iova2)(pd, addr, len, iova, access);
	errno = EOPNOTSUPP;
	return NULL;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	if (attr->qp_type == IBV_QPT_UD)
		return REAL(ibv_create_qp)(pd, attr);
	errno = EOPNOTSUPP;
	return NULL;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	errno = fd < 0 ? EBADF : EINVAL;
	return NULL;
}
