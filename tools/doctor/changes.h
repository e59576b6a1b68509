/* SPDX-License-Identifier: MIT */
/* The kinds of mapping change that --verify makes. None needs a privilege or a system setting. */
#ifndef TOOLS_CHANGES_H
#define TOOLS_CHANGES_H

#include <stdbool.h>
#include <stddef.h>

struct buffer {
	char *addr;
	size_t len;
	int fd; /* of the shared memory behind it, or -1 */
};

struct change {
	const char *name;
	bool shared;
	/*
	 * Make the change, leaving the buffer mapped and writable at the same address. Returns
	 * false and sets errno on failure.
	 */
	bool (*make)(const struct buffer *buffer);
};

/* Ends with an entry that has no name. */
extern const struct change changes[];

/* Map a buffer and fill it. Returns false and sets errno on failure. */
bool buffer_map(struct buffer *buffer, bool shared);
void buffer_unmap(const struct buffer *buffer);

#endif /* TOOLS_CHANGES_H */
