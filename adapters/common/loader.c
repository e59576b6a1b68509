// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "adapter.h"
#include "loader.h"

static bool begins_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static struct link_map *library_of(const void *addr)
{
	struct link_map *map;
	Dl_info info;

	return dladdr1(addr, &info, (void **)&map, RTLD_DL_LINKMAP) ? map : NULL;
}

bool same_library(const void *a, const void *b)
{
	return library_of(a) == library_of(b);
}

static void *find_in(const char *path, const char *symbol)
{
	void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	void *found;

	if (!library)
		return NULL;
	found = dlsym(library, symbol);
	dlclose(library);
	return found;
}

void *find_beside(const void *addr, const char *symbol)
{
	struct link_map *map = library_of(addr);

	return map ? find_in(map->l_name, symbol) : NULL;
}

struct cursor {
	unsigned int skip;
	char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct cursor *cursor = arg;

	if (cursor->skip--)
		return 0;
	snprintf(cursor->path, sizeof(cursor->path), "%s", object->dlpi_name);
	return 1;
}

/* One at a time, because dlopen() inside dl_iterate_phdr() inverts the loader's locks. */
static const char *loaded_file(unsigned int index, struct cursor *cursor)
{
	cursor->skip = index;
	return dl_iterate_phdr(copy_path, cursor) ? cursor->path : NULL;
}

void *find_real(const char *symbol)
{
	void *found = dlsym(RTLD_NEXT, symbol);
	struct link_map *map;
	struct cursor cursor;

	/* RTLD_NEXT misses what a plug-in loaded privately. File 0 is the program. */
	for (unsigned int i = 1; !found && loaded_file(i, &cursor); i++) {
		found = find_in(cursor.path, symbol);
		if (found && same_library(found, &stack))
			found = NULL;
	}
	map = found ? library_of(found) : NULL;
	if (map)
		dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
	return found;
}

void *need_real(const char *symbol)
{
	void *found = find_real(symbol);

	if (!found) {
		dprintf(STDERR_FILENO, "mrwatch: %s was called, but no library defines it\n",
			symbol);
		_exit(127);
	}
	return found;
}

bool library_is_loaded(const char *name_prefix)
{
	struct cursor cursor;

	for (unsigned int i = 0; loaded_file(i, &cursor); i++)
		if (begins_with(basename(cursor.path), name_prefix))
			return true;
	return false;
}

static ElfW(Addr) dynamic_value(const ElfW(Dyn) * dynamic, long tag)
{
	for (; dynamic->d_tag != DT_NULL; dynamic++)
		if (dynamic->d_tag == tag)
			return dynamic->d_un.d_val;
	return 0;
}

static const char *string_table(const ElfW(Dyn) * dynamic, ElfW(Addr) base)
{
	ElfW(Addr) table = dynamic_value(dynamic, DT_STRTAB);

	/* The loader relocates this entry only where the section is writable. */
	return (const char *)(table < base ? base + table : table);
}

const char *find_symbol_name(const void *addr, bool (*match)(const char *name))
{
	struct link_map *map = library_of(addr);
	const char *name = string_table(map->l_ld, map->l_addr);
	const char *end = name + dynamic_value(map->l_ld, DT_STRSZ);

	for (; name < end; name += strlen(name) + 1)
		if (match(name))
			return name;
	return NULL;
}

/* A file with a stack inside needs what the stack needs. No other is worth reading. */
static bool needs_rdma_library(const struct dl_phdr_info *object)
{
	static const char *const libraries[] = { "libibverbs.", "libcxi.", "libuct.",
						 "libfabric." };
	const ElfW(Dyn) *dynamic = NULL;
	const char *strings;

	for (int i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
			dynamic = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
	if (!dynamic)
		return false;

	strings = string_table(dynamic, object->dlpi_addr);
	for (; dynamic->d_tag != DT_NULL; dynamic++)
		for (size_t i = 0; dynamic->d_tag == DT_NEEDED && i < ARRAY_SIZE(libraries); i++)
			if (begins_with(strings + dynamic->d_un.d_val, libraries[i]))
				return true;
	return false;
}

static bool has_constant(const struct dl_phdr_info *object, const char *text)
{
	const ElfW(Phdr) *segments = object->dlpi_phdr;
	/* Constants share the code's segment only where they have none of their own. */
	ElfW(Word) flags = PF_R | PF_X;

	for (int i = 0; i < object->dlpi_phnum; i++)
		if (segments[i].p_type == PT_LOAD && segments[i].p_flags == PF_R)
			flags = PF_R;
	for (int i = 0; i < object->dlpi_phnum; i++)
		if (segments[i].p_type == PT_LOAD && segments[i].p_flags == flags &&
		    memmem((const void *)(object->dlpi_addr + segments[i].p_vaddr),
			   segments[i].p_filesz, text, strlen(text)))
			return true;
	return false;
}

struct search {
	const char *library;
	const char *fingerprint;
	const char *found;
};

static int search_object(struct dl_phdr_info *object, size_t size, void *arg)
{
	const char *name = *object->dlpi_name ? basename(object->dlpi_name) :
						program_invocation_short_name;
	struct search *search = arg;

	if (begins_with(name, search->library) || !needs_rdma_library(object) ||
	    !has_constant(object, search->fingerprint))
		return 0;
	search->found = name;
	return 1;
}

const char *find_static_copy(const char *library, const char *fingerprint)
{
	struct search search = { .library = library, .fingerprint = fingerprint };

	dl_iterate_phdr(search_object, &search);
	return search.found;
}
