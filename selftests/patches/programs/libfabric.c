// SPDX-License-Identifier: GPL-2.0-only
/* fi_mr_reg() on the verbs provider, for the catalogue. */
#include <string.h>

#include <rdma/fi_domain.h>

#include "support/check.h"
#include "stack.h"

/* From late.c, in the program that has it. */
__attribute__((weak)) void watch_late(struct fid_domain *domain);

static struct fid_domain *domain;
static struct fid_mr *held;

void stack_open(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;

	REQUIRE(hints);
	hints->ep_attr->type = FI_EP_MSG;
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_CONTEXT | FI_RX_CQ_DATA;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs");
	REQUIRE(!fi_getinfo(FI_VERSION(1, 14), NULL, NULL, 0, hints, &info));
	REQUIRE(!fi_fabric(info->fabric_attr, &fabric, NULL));
	REQUIRE(!fi_domain(fabric, info, &domain, NULL));
	if (watch_late)
		watch_late(domain);
}

bool stack_get(void *addr, size_t len)
{
	return !fi_mr_reg(domain, addr, len, FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0,
			  &held, NULL);
}

bool stack_has_key(uint32_t rkey)
{
	return fi_mr_key(held) == rkey;
}

void stack_put(void)
{
	REQUIRE(!fi_close(&held->fid));
}
