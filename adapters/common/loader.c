// SPDX-License-Identifier: MIT
/* Reading the symbol tables of loaded objects. */
#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <stdint.h>
#include <string.h>

#include "common/loader.h"

#define VERSION_HIDDEN 0x8000
#define OUR_LIBRARIES "libmrwatch"

struct visit {
	bool (*function)(const struct object *object, void *arg);
	void *arg;
};

static int visit_object(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct object object = { info->dlpi_name, info->dlpi_addr, info->dlpi_phdr,
				 info->dlpi_phnum, NULL };
	const struct visit *visit = arg;

	for (int i = 0; i < object.nr_segments; i++)
		if (object.segments[i].p_type == PT_DYNAMIC)
			object.dynamic = (const void *)(object.base + object.segments[i].p_vaddr);
	return object.dynamic && visit->function(&object, visit->arg);
}

bool find_object(bool (*visit)(const struct object *object, void *arg), void *arg)
{
	return dl_iterate_phdr(visit_object, &(struct visit){ visit, arg });
}

bool object_holds(const struct object *object, const void *addr)
{
	for (int i = 0; i < object->nr_segments; i++)
		if (object->segments[i].p_type == PT_LOAD &&
		    (uintptr_t)addr - object->base - object->segments[i].p_vaddr <
			    object->segments[i].p_memsz)
			return true;
	return false;
}

struct search {
	const char *name;
	const void *addr;
	struct object *found;
};

static bool search_address(const struct object *object, void *arg)
{
	struct search *search = arg;

	*search->found = *object;
	return object_holds(object, search->addr);
}

bool find_object_holding(const void *addr, struct object *object)
{
	return find_object(search_address, &(struct search){ .addr = addr, .found = object });
}

bool object_is_ours(const struct object *object)
{
	return !strncmp(basename(object->path), OUR_LIBRARIES, strlen(OUR_LIBRARIES));
}

ElfW(Addr) dynamic_value(const struct object *object, long tag)
{
	for (const ElfW(Dyn) *entry = object->dynamic; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

const void *dynamic_table(const struct object *object, long tag)
{
	ElfW(Addr) table = dynamic_value(object, tag);

	/* The dynamic linker adds the base to some of these entries, and not to others. */
	return (const void *)(table && table < object->base ? object->base + table : table);
}

bool object_needs(const struct object *user, const struct object *library)
{
	const char *strings = dynamic_table(user, DT_STRTAB);
	const char *soname =
		(const char *)dynamic_table(library, DT_STRTAB) + dynamic_value(library, DT_SONAME);

	for (const ElfW(Dyn) *entry = user->dynamic; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_NEEDED &&
		    (!strcmp(strings + entry->d_un.d_val, soname) ||
		     !strcmp(strings + entry->d_un.d_val, basename(library->path))))
			return true;
	return false;
}

bool object_contains(const struct object *object, const char *text)
{
	const ElfW(Phdr) *segments = object->segments;
	/* Search the read-only segments, or the code segment if the object has none. */
	ElfW(Word) flags = PF_R | PF_X;
	/* Use libc's own memmem(). AddressSanitizer's would trip on the red zones of constants. */
	typeof(memmem) *search = BESIDE(gnu_get_libc_version, memmem);

	for (int i = 0; i < object->nr_segments; i++)
		if (segments[i].p_type == PT_LOAD && segments[i].p_flags == PF_R)
			flags = PF_R;
	for (int i = 0; search && i < object->nr_segments; i++)
		if (segments[i].p_type == PT_LOAD && segments[i].p_flags == flags &&
		    search((const void *)(object->base + segments[i].p_vaddr), segments[i].p_filesz,
			   text, strlen(text)))
			return true;
	return false;
}

/* Step along one of ELF's version lists. Each member holds the offset of the next, or 0. */
static const void *follow(const void *member, size_t distance)
{
	return distance ? (const char *)member + distance : NULL;
}

const char *symbol_version(const struct object *object, size_t index)
{
	const ElfW(Half) *versions = dynamic_table(object, DT_VERSYM);
	const ElfW(Verneed) *library = dynamic_table(object, DT_VERNEED);
	const ElfW(Verdef) *defined = dynamic_table(object, DT_VERDEF);
	const char *strings = dynamic_table(object, DT_STRTAB);
	ElfW(Half) number = versions ? versions[index] & ~VERSION_HIDDEN : 0;

	if (number <= VER_NDX_GLOBAL)
		return "";
	for (; defined; defined = follow(defined, defined->vd_next))
		if (defined->vd_ndx == number)
			return strings +
			       ((const ElfW(Verdaux) *)follow(defined, defined->vd_aux))->vda_name;
	for (; library; library = follow(library, library->vn_next))
		for (const ElfW(Vernaux) *needed = follow(library, library->vn_aux); needed;
		     needed = follow(needed, needed->vna_next))
			if (needed->vna_other == number)
				return strings + needed->vna_name;
	return "";
}

/*
 * Set [@first, @end) to the symbols that could be @name: its chain in the GNU hash table, or all
 * symbols if the object has only a System V table.
 */
static void find_candidates(const struct object *object, const char *name, uint32_t *first,
			    uint32_t *end)
{
	const uint32_t *gnu = dynamic_table(object, DT_GNU_HASH);
	const uint32_t *sysv = gnu ? NULL : dynamic_table(object, DT_HASH);
	const uint32_t *buckets;
	uint32_t hash = 5381;

	*first = 0;
	*end = sysv ? sysv[1] : 0;
	if (!gnu || !gnu[0])
		return;
	for (; *name; name++)
		hash = hash * 33 + (unsigned char)*name;
	buckets = (const uint32_t *)((const ElfW(Addr) *)&gnu[4] + gnu[2]);
	*first = *end = buckets[hash % gnu[0]];
	while (*first && !(buckets[gnu[0] + (*end)++ - gnu[1]] & 1))
		;
}

size_t find_definition(const struct object *object, const char *name)
{
	const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
	const ElfW(Half) *versions = dynamic_table(object, DT_VERSYM);
	const char *strings = dynamic_table(object, DT_STRTAB);
	uint32_t i, end;

	for (find_candidates(object, name, &i, &end); i < end; i++)
		if (symbols[i].st_shndx != SHN_UNDEF &&
		    !strcmp(strings + symbols[i].st_name, name) &&
		    !(versions && versions[i] & VERSION_HIDDEN))
			return i;
	return 0;
}

static void *find_in(const struct object *object, const char *name)
{
	const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
	size_t index = find_definition(object, name);

	return index ? (void *)(object->base + symbols[index].st_value) : NULL;
}

void *find_beside(const void *addr, const char *name)
{
	struct object object;

	return find_object_holding(addr, &object) ? find_in(&object, name) : NULL;
}

static bool search_name(const struct object *object, void *arg)
{
	struct search *search = arg;

	search->addr = object_is_ours(object) ? NULL : find_in(object, search->name);
	return search->addr;
}

void *find_loaded(const char *name)
{
	struct search search = { .name = name };

	find_object(search_name, &search);
	return (void *)search.addr;
}

const char *file_holding(const void *addr)
{
	struct object object;

	if (!find_object_holding(addr, &object))
		return "";
	return *object.path ? basename(object.path) : program_invocation_short_name;
}

bool same_library(const void *a, const void *b)
{
	struct object object;

	return find_object_holding(a, &object) && object_holds(&object, b);
}

void keep_loaded(const void *addr)
{
	struct object object;

	if (find_object_holding(addr, &object) && *object.path)
		dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}
