// SPDX-License-Identifier: GPL-2.0-only
/* Posts one request with another key than the one that it registered. */
#include "../../../tools/common/loopback.h"

int main(void)
{
	struct ibv_pd *pd = loopback_open_pd();
	struct loopback loop;
	char byte = 0;

	if (!pd || loopback_open(&loop, pd) || !ibv_reg_mr(pd, &byte, 1, 0))
		return 2;
	return !loopback_transfer(&loop, IBV_WR_RDMA_WRITE, &byte, 0x123456, &byte, 0x123456, 1);
}
