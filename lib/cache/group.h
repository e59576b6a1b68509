/* SPDX-License-Identifier: MIT */
/* A group is a list of caches that may evict from each other. */
#ifndef MRW_CACHE_GROUP_H
#define MRW_CACHE_GROUP_H

#include <pthread.h>
#include <stdint.h>
#include <urcu/list.h>

/* All zero is an empty group. */
struct mrw_group {
	pthread_mutex_t lock; /* taken before a cache's lock, and never with another group's */
	struct cds_list_head members;
	uint64_t releases; /* atomic: counts the members' deregistrations */
	uint64_t releasing; /* atomic: threads that are deregistering for a member */
};

struct mrw_membership {
	struct cds_list_head link;
	struct mrw_cache *cache;
};

static inline void mrw_group_lock(struct mrw_group *group)
{
	pthread_mutex_lock(&group->lock);
	if (!group->members.next)
		CDS_INIT_LIST_HEAD(&group->members);
}

static inline void mrw_group_unlock(struct mrw_group *group)
{
	pthread_mutex_unlock(&group->lock);
}

static inline void mrw_group_join(struct mrw_group *group, struct mrw_membership *membership)
{
	mrw_group_lock(group);
	cds_list_add_tail(&membership->link, &group->members);
	mrw_group_unlock(group);
}

static inline void mrw_group_leave(struct mrw_group *group, struct mrw_membership *membership)
{
	mrw_group_lock(group);
	cds_list_del(&membership->link);
	mrw_group_unlock(group);
}

#endif /* MRW_CACHE_GROUP_H */
