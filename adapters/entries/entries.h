/* SPDX-License-Identifier: MIT */
/*
 * How we intercept calls to a stack or to libibverbs.
 *
 * We do not export functions of the same names, as most preloads do. The dynamic linker first
 * decides, as it would without us, which function each caller reaches, and writes its address into
 * the caller's global offset table. We then replace that address with a thunk, which runs our code
 * and goes on to the original address.
 *
 * So each call reaches its own copy of a library, and a program that looks for a function finds
 * only what it really has. A call that goes through no such table, as through a pointer from
 * dlsym(), is not intercepted.
 */
#ifndef ADAPTERS_ENTRIES_H
#define ADAPTERS_ENTRIES_H

/* These are also for thunks.S. */
#define MAX_ENTRIES 2048
#define ENTRY_SIZE 48
#define ENTRY_REAL 0
#define ENTRY_STUB 8
#define ENTRY_WRAPPER 16
#define THUNK_SIZE 32

#ifndef __ASSEMBLER__
#include "common/loader.h"
#include "common/process.h"

/* An intercepted function. Each entry has a thunk of its own, and is never freed. */
struct entry {
	void *real; /* the function that the caller was bound to */
	void (*stub)(void); /* where the thunk goes: one of the two in thunks.S */
	void *wrapper; /* or NULL, if we only catch up */
	/* The rest is only for wrappers, whose entries each serve one caller. */
	const void *caller; /* an address in the calling object */
	const char *version; /* of the symbol, or "" */
	void *memo; /* for the wrapper to remember what it has looked up */
};

/* Calls of the function @name go to @wrapper, which takes the same arguments. */
struct wrapped {
	const char *name;
	void *wrapper;
};

#define WRAP(name, wrapper)                        \
	static const struct wrapped wrapped_##name \
		__attribute__((used, section("mrw_wrapped"))) = { #name, wrapper }

/* A wrapper must read this before it calls anything, since a nested wrapper overwrites it. */
#define THIS_ENTRY (this_thread.entry)
#define REAL(entry, function) ((typeof(function) *)(entry)->real)

/*
 * A family of functions that need no wrapper. The thunk only calls catch_up() before each function
 * whose name @matches, which costs a dozen instructions if nothing has changed.
 */
struct family {
	bool (*matches)(const char *name);
	void (*found)(void); /* optional; called when an object is found to use one of them */
};

#define CATCH_UP_BEFORE(name, ...)               \
	static const struct family family_##name \
		__attribute__((used, section("mrw_families"))) = { __VA_ARGS__ }

/*
 * For a function whose parameters differ between releases, and are all integers or pointers.
 * Passing on more words than the caller gave is harmless.
 */
#define WORDS                                                                                     \
	void *w1, void *w2, void *w3, void *w4, void *w5, void *w6, void *w7, void *w8, void *w9, \
		void *w10, void *w11, void *w12
#define PASS_WORDS w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12

#endif /* __ASSEMBLER__ */
#endif /* ADAPTERS_ENTRIES_H */
