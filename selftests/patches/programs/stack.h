/* SPDX-License-Identifier: GPL-2.0-only */
/* What the catalogue needs of a stack. Each of the other programs here implements it. */
#ifndef PATCHES_STACK_H
#define PATCHES_STACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void stack_open(void);
/* Holds a registration of the range until stack_put(). False if the stack refuses. */
bool stack_get(void *addr, size_t len);
/* Whether this is the key that the stack would give a peer for what is held. */
bool stack_has_key(uint32_t rkey);
void stack_put(void);

#endif /* PATCHES_STACK_H */
