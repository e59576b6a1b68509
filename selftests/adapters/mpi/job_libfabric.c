// SPDX-License-Identifier: GPL-2.0-only
/* The plug-in of job.c for libfabric. A context is a domain of the verbs provider. */
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_domain.h>

#include "support/wire.h"
#include "job.h"
#include "scenarios.h"

struct context {
	struct fid_domain *domain;
	struct wire wire;
};

/* How the provider's record of a registration begins. Nothing else leads to its key's domain. */
struct verbs_region {
	struct fid_mr fid;
	struct ibv_mr *mr;
};

static void *open_context(void)
{
	struct context *context = calloc(1, sizeof(*context));
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;

	hints->ep_attr->type = FI_EP_MSG;
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_CONTEXT | FI_RX_CQ_DATA;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->fabric_attr->prov_name = strdup("verbs");
	need(!fi_getinfo(FI_VERSION(1, 14), NULL, NULL, 0, hints, &info));
	need(!fi_fabric(info->fabric_attr, &fabric, NULL));
	need(context && !fi_domain(fabric, info, &context->domain, NULL));
	return context;
}

static void *get(void *context, void *addr, size_t len)
{
	struct fid_mr *mr;

	need(!fi_mr_reg(((struct context *)context)->domain, addr, len,
			FI_SEND | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0, &mr, NULL));
	return mr;
}

static void put(void *context, void *handle)
{
	need(!fi_close(handle));
}

static bool arrives(void *opened, void *addr, size_t len, enum route route)
{
	struct verbs_region *region = get(opened, addr, len);
	struct wire *wire = &((struct context *)opened)->wire;
	int result;

	need(region->mr->rkey == fi_mr_key(&region->fid));
	need(wire->pd || !wire_open(wire, region->mr->pd));
	result = wire_check(wire, region->mr, addr, len);
	need(result >= 0);
	put(opened, region);
	return !result;
}

const struct job_stack job_stack = { open_context, get, put, arrives };
