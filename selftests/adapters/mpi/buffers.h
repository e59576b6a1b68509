/* SPDX-License-Identifier: GPL-2.0-only */
/* Buffers whose pages change where memory hooks cannot see it. Failures end the program. */
#ifndef MPI_BUFFERS_H
#define MPI_BUFFERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void *new_buffer(size_t len);

/*
 * Puts new pages at the same address. @round picks one of several ways. With THROUGH_LIBC in the
 * environment it calls munmap(), which hooks do see.
 */
void replace_pages(void *buffer, size_t len, unsigned int round);

/* Unmaps a page soon after the range, and forks. */
void disturb_neighbours(void *buffer, size_t len);

void fill_pattern(void *buffer, size_t len, uint64_t seed);
bool has_pattern(const void *buffer, size_t len, uint64_t seed);

/* Bytes of libc's code that differ from the file. */
long patched_libc_bytes(void);

#endif /* MPI_BUFFERS_H */
