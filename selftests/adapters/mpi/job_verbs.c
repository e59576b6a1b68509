// SPDX-License-Identifier: GPL-2.0-only
/* The plug-in of job.c for a library that calls libibverbs itself, and caches nothing. */
#include <stdlib.h>

#include "support/wire.h"
#include "job.h"
#include "scenarios.h"

static void *open_context(void)
{
	struct wire *wire = calloc(1, sizeof(*wire));

	need(wire && !wire_open(wire, NULL));
	return wire;
}

static void *get(void *wire, void *addr, size_t len)
{
	struct ibv_mr *mr = ibv_reg_mr(((struct wire *)wire)->pd, addr, len, WIRE_ACCESS);

	need(mr);
	return mr;
}

static void put(void *wire, void *mr)
{
	need(!ibv_dereg_mr(mr));
}

static bool arrives(void *wire, void *addr, size_t len, enum route route)
{
	struct ibv_mr *mr = get(wire, addr, len);
	int result = wire_check(wire, mr, addr, len);

	need(result >= 0);
	put(wire, mr);
	return !result;
}

const struct job_stack job_stack = { open_context, get, put, arrives };
