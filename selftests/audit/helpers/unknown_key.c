// SPDX-License-Identifier: GPL-2.0-only
/* Posts one request with a key that it never registered. */
#include "../../../tools/common/loopback.h"

int main(void)
{
	struct ibv_pd *pd = loopback_open_pd();
	struct loopback loop;
	char byte = 0;

	if (!pd || loopback_open(&loop, pd))
		return 2;
	return !loopback_transfer(&loop, IBV_WR_RDMA_WRITE, &byte, 0x123456, &byte, 0x123456, 1);
}
