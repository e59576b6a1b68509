/* SPDX-License-Identifier: MIT */
/* Lists in the value of a variable, such as LD_PRELOAD. A @list of NULL is empty. */
#ifndef MRW_LISTS_H
#define MRW_LISTS_H

#include <stdbool.h>

/*
 * Return a copy of @list with @item added, or removed. Any character of @separators divides items,
 * and the first is used to join them. The caller frees the result, which is NULL without memory.
 */
char *mrw_list_with(const char *list, const char *item, const char *separators, bool first);
char *mrw_list_without(const char *list, const char *item, const char *separators);

#endif /* MRW_LISTS_H */
