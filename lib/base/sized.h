/* SPDX-License-Identifier: MIT */
/*
 * Copying public structs that start with their size. The size lets a later release add fields and
 * still work with programs that were built for an earlier one.
 */
#ifndef MRW_SIZED_H
#define MRW_SIZED_H

#include <errno.h>
#include <stddef.h>
#include <string.h>

/* The size that a struct had in the release in which @member was its last field. */
#define mrw_size_through(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/* A size beyond this is an uninitialised field, not a newer caller. */
#define MRW_SIZED_MAX 4096

/* Read a caller's struct. NULL and missing fields read as zero. */
static inline int mrw_sized_in(void *ours, size_t our_size, const void *theirs, size_t first_size)
{
	size_t size;

	memset(ours, 0, our_size);
	if (!theirs)
		return 0;
	size = *(const size_t *)theirs;
	if (size < first_size)
		return -EINVAL;
	if (size > MRW_SIZED_MAX)
		return -E2BIG;
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return -E2BIG;
	memcpy(ours, theirs, size < our_size ? size : our_size);
	return 0;
}

/* Fill a caller's struct, keeping its size. Fields that we lack become zero. */
static inline int mrw_sized_out(void *theirs, const void *ours, size_t our_size, size_t first_size)
{
	size_t size = theirs ? *(size_t *)theirs : 0;

	if (size < first_size || size > MRW_SIZED_MAX)
		return -EINVAL;
	memset(theirs, 0, size);
	memcpy(theirs, ours, size < our_size ? size : our_size);
	*(size_t *)theirs = size;
	return 0;
}

#endif /* MRW_SIZED_H */
