// SPDX-License-Identifier: GPL-2.0-only
/*
 * The patched libfabric watches other providers' entries only after they are registered. None of
 * them runs on soft-RoCE, so this makes a verbs domain do the same. It needs the private headers.
 */
#include "verbs_ofi.h"

void watch_late(struct fid_domain *domain)
{
	container_of(domain, struct vrb_domain, util_domain.domain_fid)->cache.pins_exact_range =
		false;
}
