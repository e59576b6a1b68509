// SPDX-License-Identifier: GPL-2.0-only
#include <dlfcn.h>
#include <err.h>
#include <stdatomic.h>

#include "registrations.h"

struct registration_hooks registration_hooks;

static typeof(ibv_reg_mr_iova2) *real_reg_mr;
static typeof(ibv_dereg_mr) *real_dereg_mr;
static atomic_ulong registered, deregistered;

static void __attribute__((constructor(101))) find_real_functions(void)
{
	real_reg_mr = dlvsym(RTLD_NEXT, "ibv_reg_mr_iova2", "IBVERBS_1.8");
	real_dereg_mr = dlvsym(RTLD_NEXT, "ibv_dereg_mr", "IBVERBS_1.1");
	if (!real_reg_mr || !real_dereg_mr)
		errx(1, "counting registrations needs a shared libibverbs");
}

unsigned long registrations(void)
{
	return atomic_load(&registered);
}

unsigned long deregistrations(void)
{
	return atomic_load(&deregistered);
}

/* Weak, for a test that brings its own. */
__attribute__((weak)) struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
						      uint64_t iova, unsigned int access)
{
	struct ibv_mr *mr;

	if (registration_hooks.before_reg)
		registration_hooks.before_reg(addr, length);
	mr = real_reg_mr(pd, addr, length, iova, access);
	if (!mr)
		return NULL;
	atomic_fetch_add_explicit(&registered, 1, memory_order_relaxed);
	if (registration_hooks.after_reg)
		registration_hooks.after_reg(mr);
	return mr;
}

#undef ibv_reg_mr
__attribute__((weak)) struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
						int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

__attribute__((weak)) int ibv_dereg_mr(struct ibv_mr *mr)
{
	int err;

	if (registration_hooks.before_dereg)
		registration_hooks.before_dereg(mr);
	err = real_dereg_mr(mr);
	if (!err)
		atomic_fetch_add_explicit(&deregistered, 1, memory_order_relaxed);
	return err;
}
