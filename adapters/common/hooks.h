/* SPDX-License-Identifier: MIT */
/*
 * The settings that turn each stack's own hooks off. With them a stack that nobody adapts
 * has no monitor, and so caches nothing. Only a working adapter turns its cache back on.
 */
#ifndef ADAPTERS_HOOKS_H
#define ADAPTERS_HOOKS_H

struct hooks_off {
	const char *variable;
	const char *value;
};

/* clang-format off */
#define LIBFABRIC_HOOKS_OFF { "FI_MR_CACHE_MONITOR", "disabled" }
#define UCX_HOOKS_OFF { "UCX_MEM_MMAP_HOOK_MODE", "none" }
#define OPENMPI_HOOKS_OFF { "OMPI_MCA_memory", "^patcher" }
/* clang-format on */

#endif /* ADAPTERS_HOOKS_H */
