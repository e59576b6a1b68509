// SPDX-License-Identifier: GPL-2.0-only
/* ucp_mem_map(), for the catalogue. It looks a range up by the same inline code as a transfer. */
#include <string.h>

#include <ucp/api/ucp.h>

#include "support/check.h"
#include "stack.h"

static ucp_context_h context;
static ucp_mem_h held;

void stack_open(void)
{
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				.features = UCP_FEATURE_RMA };

	REQUIRE(ucp_init(&params, NULL, &context) == UCS_OK);
}

bool stack_get(void *addr, size_t len)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = addr,
		.length = len,
	};

	return ucp_mem_map(context, &params, &held) == UCS_OK;
}

/* UCP gives keys out only in packed form, which has the device's key in it as it is. */
bool stack_has_key(uint32_t rkey)
{
	void *packed;
	size_t size;
	bool found;

	REQUIRE(ucp_rkey_pack(context, held, &packed, &size) == UCS_OK);
	found = memmem(packed, size, &rkey, sizeof(rkey));
	ucp_rkey_buffer_release(packed);
	return found;
}

void stack_put(void)
{
	REQUIRE(ucp_mem_unmap(context, held) == UCS_OK);
}
