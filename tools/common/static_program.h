/* SPDX-License-Identifier: MIT */
/* Recognising programs that a preload cannot reach, so that the user can be warned. */
#ifndef TOOLS_STATIC_PROGRAM_H
#define TOOLS_STATIC_PROGRAM_H

#include <stdbool.h>

/* Whether @command is statically linked, and so ignores LD_PRELOAD, and contains libibverbs. */
bool is_static_rdma_program(const char *command);

#endif /* TOOLS_STATIC_PROGRAM_H */
