// SPDX-License-Identifier: MIT
/* Only libmrwatch-preload has this file. All else that it does begins in entries/binding.c. */
#include "common/process.h"

const enum role library_role = ROLE_PRELOAD;
