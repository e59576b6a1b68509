/* SPDX-License-Identifier: MIT */
/*
 * Listing the process's mappings in order of address, through the module or through /proc. The
 * module finds a mapping at once, while the list in /proc has to be read from its beginning.
 */
#ifndef MRW_MAPS_H
#define MRW_MAPS_H

#include "base/proc.h"
#include "device/device.h"

struct mrw_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	unsigned int major;
	unsigned int minor;
	uint64_t traits; /* MRWATCH_TRAIT_* */
	bool io_unknown; /* @traits may lack MRWATCH_TRAIT_IO; ask mrw_mapping_is_io() */
	const char *name; /* lasts until the next mapping is read */
};

/* A mapping, with what only smaps tells of it. */
struct mrw_details {
	struct mrw_mapping map;
	char name[256]; /* where map.name points */
	uint64_t page_size;
	int key; /* the protection key, or 0 */
	bool io;
	bool hugetlb;
	bool userfault; /* a userfaultfd supplies missing pages */
};

struct mrw_maps {
	struct mrw_device *device;
	struct mrw_lines lines; /* with @device, only its buffer is used */
};

/*
 * Starts reading from the module, or from /proc if @device is NULL. Returns false if that source is
 * not available.
 */
bool mrw_maps_open(struct mrw_maps *maps, struct mrw_device *device);
void mrw_maps_close(struct mrw_maps *maps);

/* The first mapping that ends above @from. -ENOENT means that there is none below @to. */
int mrw_maps_next(struct mrw_maps *maps, uint64_t from, uint64_t to, struct mrw_mapping *map);

/* The next mapping in an open smaps that ends above @from. */
bool mrw_next_details(struct mrw_lines *smaps, uint64_t from, struct mrw_details *details);

bool mrw_mapping_is_io(const struct mrw_mapping *map);

#endif /* MRW_MAPS_H */
