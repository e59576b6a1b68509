/* SPDX-License-Identifier: MIT */
/* Finding the application's own copy of a stack. An adapter never loads one itself. */
#ifndef ADAPTERS_LOADER_H
#define ADAPTERS_LOADER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* The definition that ours hides, or any other. Its library then stays loaded. Or NULL. */
void *find_real(const char *symbol);
/* As find_real(), but it ends the process as the dynamic linker would have. */
void *need_real(const char *symbol);

/* The stack's own @function, looked up at the first call. */
#define REAL(function)                                                             \
	({                                                                         \
		static void *_Atomic cached;                                       \
		void *found = atomic_load_explicit(&cached, memory_order_acquire); \
		if (__builtin_expect(!found, 0))                                   \
			cached = found = need_real(#function);                     \
		(typeof(function) *)found;                                         \
	})

/* A symbol of the library that holds @addr, or of one that it needs. Or NULL. */
void *find_beside(const void *addr, const char *symbol);
bool same_library(const void *a, const void *b);
bool library_is_loaded(const char *name_prefix);

/* The first dynamic symbol name of the library that holds @addr for which @match is true. */
const char *find_symbol_name(const void *addr, bool (*match)(const char *name));

/* The name of a loaded file, other than the stack's library, with @fingerprint in it. */
const char *find_static_copy(const char *library, const char *fingerprint);

#endif /* ADAPTERS_LOADER_H */
