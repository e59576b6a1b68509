/* SPDX-License-Identifier: MIT */
/* Calling the backend's reg for an entry, with the cache unlocked. */
#ifndef MRW_CACHE_REGISTER_H
#define MRW_CACHE_REGISTER_H

#include "cache/request.h"

/* Calls the backend once, and returns its error. */
int mrw_try_register(struct mrw_cache *cache, struct mrw_entry *entry);

/*
 * Calls the backend, and evicts and retries for as long as it is short of room. Returns the error
 * that the get should return, and fills in the request's cause.
 */
int mrw_register(struct mrw_cache *cache, struct mrw_entry *entry, struct mrw_request *request);

#endif /* MRW_CACHE_REGISTER_H */
