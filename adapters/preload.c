// SPDX-License-Identifier: MIT
/* Marks the library as libmrwatch-preload. Its work starts in entries/binding.c. */
#include "common/process.h"

const enum role library_role = ROLE_PRELOAD;
