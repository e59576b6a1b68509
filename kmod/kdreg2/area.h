/* SPDX-License-Identifier: GPL-2.0-only */
/* The status page and the words, which the client maps. */
#ifndef MRW_KDREG2_AREA_H
#define MRW_KDREG2_AREA_H

#include <linux/fs.h>

#include "core/pages.h"

#define STATUS_PAGE 0
#define FIRST_WORD_PAGE 1

/*
 * The memory that the client maps. It has a file of its own because clients never unmap it. A
 * mapping of the device's file would keep the context alive after close().
 */
struct area {
	struct mrw_pages pages;
	unsigned long length;
};

struct file *kdreg2_area_create(struct mrw_account *account, u32 limit);

#endif /* MRW_KDREG2_AREA_H */
