/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel memory that one user holds through the module, and the cap on it. */
#ifndef MRW_ACCOUNT_H
#define MRW_ACCOUNT_H

#include <linux/log2.h>
#include <linux/types.h>

struct mrw_account;

struct mrw_account *mrw_account_open(void);
struct mrw_account *mrw_account_get(struct mrw_account *account);
void mrw_account_put(struct mrw_account *account);
bool mrw_account_is_visible(const struct mrw_account *account);
unsigned long mrw_account_bytes(const struct mrw_account *account);
bool mrw_account_has_room(const struct mrw_account *account, size_t bytes);

int mrw_account_charge(struct mrw_account *account, size_t bytes);
void mrw_account_refund(struct mrw_account *account, size_t bytes);

void *mrw_account_zalloc(struct mrw_account *account, size_t size);
void mrw_account_free(struct mrw_account *account, void *object, size_t size);

/*
 * The most that an allocation of @size bytes can take. The allocator rounds sizes up, and a
 * memory cgroup keeps a pointer for each object.
 */
static inline size_t mrw_allocation_cost(size_t size)
{
	return roundup_pow_of_two(size) + sizeof(void *);
}

#endif /* MRW_ACCOUNT_H */
