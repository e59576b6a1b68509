// SPDX-License-Identifier: MIT
/* Adding an item to a list such as LD_PRELOAD, and removing one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/lists.h"

static char *find_item(const char *list, const char *item, const char *separators)
{
	size_t len = strlen(item);

	for (char *at = strstr(list, item); at; at = strstr(at + 1, item))
		if ((at == list || strchr(separators, at[-1])) && strchr(separators, at[len]))
			return at;
	return NULL;
}

char *mrw_list_with(const char *list, const char *item, const char *separators, bool first)
{
	char *longer;

	if (!list || !*list)
		return strdup(item);
	if (find_item(list, item, separators))
		return strdup(list);
	if (asprintf(&longer, "%s%c%s", first ? item : list, *separators, first ? list : item) < 0)
		return NULL;
	return longer;
}

char *mrw_list_without(const char *list, const char *item, const char *separators)
{
	char *shorter = strdup(list ?: ""), *at;

	while (shorter && (at = find_item(shorter, item, separators))) {
		const char *rest = at + strlen(item);

		if (*rest)
			rest++;
		else if (at != shorter)
			at--;
		memmove(at, rest, strlen(rest) + 1);
	}
	return shorter;
}
