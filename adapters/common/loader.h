/* SPDX-License-Identifier: MIT */
/*
 * Reading the program and the libraries that the dynamic linker has loaded. Unlike dlopen() and
 * dlsym(), nothing here runs a constructor, so it is safe while a library is being loaded.
 */
#ifndef ADAPTERS_LOADER_H
#define ADAPTERS_LOADER_H

#include <link.h>
#include <stdbool.h>

/* The program, or one of its libraries. */
struct object {
	const char *path; /* empty for the program */
	ElfW(Addr) base;
	const ElfW(Phdr) * segments;
	int nr_segments;
	const ElfW(Dyn) * dynamic;
};

/* Calls @visit for each object in the order of loading, until it returns true. */
bool find_object(bool (*visit)(const struct object *object, void *arg), void *arg);
bool find_object_holding(const void *addr, struct object *object);
bool object_holds(const struct object *object, const void *addr);
/* Is it the preload, the audit or another library of mrwatch's? */
bool object_is_ours(const struct object *object);
/* Does @user name @library among those that it needs? */
bool object_needs(const struct object *user, const struct object *library);
/* Is @text among its constants? */
bool object_contains(const struct object *object, const char *text);

/* An entry of the dynamic section, as a number or as an address. 0 or NULL if it is absent. */
ElfW(Addr) dynamic_value(const struct object *object, long tag);
const void *dynamic_table(const struct object *object, long tag);

/* The name of the version of the symbol with this index, or "". */
const char *symbol_version(const struct object *object, size_t index);
/* The index of the default version of a symbol that @object defines, or 0. */
size_t find_definition(const struct object *object, const char *name);

/* The definition of @name in the object that holds @addr, or NULL. */
void *find_beside(const void *addr, const char *name);
/* The first definition of @name in any library but ours, or NULL. */
void *find_loaded(const char *name);
#define BESIDE(addr, function) ((typeof(function) *)find_beside(addr, #function))

/* The file name of the object that holds @addr, without its folder. Or "". */
const char *file_holding(const void *addr);
bool same_library(const void *a, const void *b);
/* From now on dlclose() leaves the library that holds @addr in place. It may run constructors. */
void keep_loaded(const void *addr);

#endif /* ADAPTERS_LOADER_H */
