// SPDX-License-Identifier: MIT
/*
 * Warns when a program may post requests that the audit cannot see.
 *
 * mlx5 and EFA have direct interfaces that give a program the memory of a queue. It can then post
 * by writing to that memory, with no call for us to intercept. So we wrap the functions that hand
 * the memory out.
 */
#include <endian.h>
#include <stdint.h>
#include <string.h>

#include "audit/report.h"
#include "entries/entries.h"

/* mlx5dv_init_obj()'s bits for a queue pair, a shared receive queue and a receive work queue. */
#define MLX5_QUEUES (1 << 0 | 1 << 2 | 1 << 3)
/* The opcode that creates a queue pair. A command for the firmware begins with its opcode. */
#define MLX5_CREATE_QP 0x500

static int init_objects(void *objects, uint64_t types)
{
	typeof(init_objects) *real = THIS_ENTRY->real;

	if (types & MLX5_QUEUES)
		report_blind_spot(BLIND_TO_MLX5);
	return real(objects, types);
}
WRAP(mlx5dv_init_obj, init_objects);

static void *create_object(void *context, const void *in, size_t in_len, void *out, size_t out_len)
{
	typeof(create_object) *real = THIS_ENTRY->real;
	uint16_t opcode = 0;

	if (in && in_len >= sizeof(opcode))
		memcpy(&opcode, in, sizeof(opcode));
	if (be16toh(opcode) == MLX5_CREATE_QP)
		report_blind_spot(BLIND_TO_MLX5);
	return real(context, in, in_len, out, out_len);
}
WRAP(mlx5dv_devx_obj_create, create_object);

static int query_queues(WORDS)
{
	typeof(query_queues) *real = THIS_ENTRY->real;

	report_blind_spot(BLIND_TO_EFA);
	return real(PASS_WORDS);
}
WRAP(efadv_query_qp_wqs, query_queues);
