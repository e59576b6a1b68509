// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each user's account of kernel memory. Everything that the module allocates is charged to the
 * caller's memory cgroup too, but a node may have no such cgroups, and the OOM killer does not
 * count this memory against any process. Accounts are independent of each other, so one user
 * can never cause a refusal for another.
 */
#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/refcount.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "account.h"
#include "compat.h"
#include "params.h"

/**
 * struct mrw_account - what one user holds
 * @bytes: charged and not yet refunded
 * @refs: one for each object that may still refund something
 * @user: whose it is
 * @node: in the table of accounts
 */
struct mrw_account {
	atomic_long_t bytes;
	refcount_t refs;
	kuid_t user;
	struct hlist_node node;
};

/* An SRCU callback may put the last reference, so the lock is taken with softirqs off. */
static DEFINE_HASHTABLE(accounts, 8);
static DEFINE_SPINLOCK(accounts_lock);

/*
 * Whoever owns a user namespace can run as each of the ids that it maps, so all of those share
 * the owner's account. The exception is root, who makes namespaces on behalf of other users.
 */
static kuid_t paying_user(void)
{
	const struct user_namespace *ns;
	kuid_t user = current_uid();

	for (ns = current_user_ns(); ns->parent; ns = ns->parent)
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			user = ns->owner;
	return user;
}

/* Returns a reference to the caller's account, or NULL when out of memory. */
struct mrw_account *mrw_account_open(void)
{
	struct mrw_account *account, *fresh = kzalloc(sizeof(*fresh), GFP_KERNEL_ACCOUNT);
	kuid_t user = paying_user();

	if (!fresh)
		return NULL;
	fresh->user = user;
	refcount_set(&fresh->refs, 1);

	spin_lock_bh(&accounts_lock);
	hash_for_each_possible(accounts, account, node, __kuid_val(user))
		if (uid_eq(account->user, user) && refcount_inc_not_zero(&account->refs))
			break;
	if (!account)
		hash_add(accounts, &fresh->node, __kuid_val(user));
	spin_unlock_bh(&accounts_lock);

	if (!account)
		return fresh;
	kfree(fresh);
	return account;
}

struct mrw_account *mrw_account_get(struct mrw_account *account)
{
	refcount_inc(&account->refs);
	return account;
}

void mrw_account_put(struct mrw_account *account)
{
	if (!refcount_dec_and_test(&account->refs))
		return;
	WARN_ON_ONCE(mrw_account_bytes(account));
	spin_lock_bh(&accounts_lock);
	hash_del(&account->node);
	spin_unlock_bh(&accounts_lock);
	kfree(account);
}

/*
 * May the caller see this account's total? A descriptor can be passed to another user, who must not
 * learn the sender's total from its fdinfo.
 */
bool mrw_account_is_visible(const struct mrw_account *account)
{
	return uid_eq(paying_user(), account->user) || uid_eq(current_euid(), GLOBAL_ROOT_UID);
}

unsigned long mrw_account_bytes(const struct mrw_account *account)
{
	return atomic_long_read(&account->bytes);
}

/* Reserves nothing. It lets a caller refuse a large request before it has allocated a part. */
bool mrw_account_has_room(const struct mrw_account *account, size_t bytes)
{
	return mrw_account_bytes(account) + bytes <= READ_ONCE(mrw_limits.user_bytes);
}

int mrw_account_charge(struct mrw_account *account, size_t bytes)
{
	long held = atomic_long_read(&account->bytes);

	do {
		if (held + bytes > READ_ONCE(mrw_limits.user_bytes))
			return -EDQUOT;
	} while (!atomic_long_try_cmpxchg(&account->bytes, &held, held + bytes));
	return 0;
}
MRW_EXPORT(mrw_account_charge);

void mrw_account_refund(struct mrw_account *account, size_t bytes)
{
	atomic_long_sub(bytes, &account->bytes);
}
MRW_EXPORT(mrw_account_refund);

/* A charged kzalloc(). Returns the object, -EDQUOT or -ENOMEM. */
void *mrw_account_zalloc(struct mrw_account *account, size_t size)
{
	int err = mrw_account_charge(account, mrw_allocation_cost(size));
	void *object;

	if (err)
		return ERR_PTR(err);
	object = kzalloc(size, GFP_KERNEL_ACCOUNT);
	if (object)
		return object;
	mrw_account_refund(account, mrw_allocation_cost(size));
	return ERR_PTR(-ENOMEM);
}
MRW_EXPORT(mrw_account_zalloc);

/* Does not sleep. @object may be NULL. */
void mrw_account_free(struct mrw_account *account, void *object, size_t size)
{
	if (!object)
		return;
	kfree(object);
	mrw_account_refund(account, mrw_allocation_cost(size));
}
MRW_EXPORT(mrw_account_free);
