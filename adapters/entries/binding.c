// SPDX-License-Identifier: MIT
/*
 * Puts our thunks into the global offset table of each object as it is loaded (see entries.h). If
 * we cannot be sure which function a slot will lead to, we leave the slot alone, and that call runs
 * as it would without mrwatch.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "entries/entries.h"

/* The relocations that fill a slot: for a call through the PLT, and for any other use. */
#if defined(__x86_64__)
#define CALL_SLOT R_X86_64_JUMP_SLOT
#define ADDRESS_SLOT R_X86_64_GLOB_DAT
#elif defined(__aarch64__)
#define CALL_SLOT R_AARCH64_JUMP_SLOT
#define ADDRESS_SLOT R_AARCH64_GLOB_DAT
#else
#define CALL_SLOT R_PPC64_JMP_SLOT
#define ADDRESS_SLOT R_PPC64_GLOB_DAT
#endif

_Static_assert(sizeof(struct entry) == ENTRY_SIZE && offsetof(struct entry, stub) == ENTRY_STUB &&
		       offsetof(struct entry, wrapper) == ENTRY_WRAPPER &&
		       !offsetof(struct thread, entry) && !offsetof(struct process, changes),
	       "thunks.S knows the layout");

/* Weak, because the linker defines these symbols only if the section is not empty. */
#define SECTION(type, name)                                              \
	extern const type __start_##name[] HIDDEN __attribute__((weak)); \
	extern const type __stop_##name[] HIDDEN __attribute__((weak))
SECTION(struct wrapped, mrw_wrapped);
SECTION(struct family, mrw_families);

/* From thunks.S. */
extern const char thunks[] HIDDEN;
void catch_up_stub(void) HIDDEN;
void wrapper_stub(void) HIDDEN;

/*
 * These need no lock. They change only while an object is being initialised, and the dynamic linker
 * initialises one object at a time.
 */
struct entry entries[MAX_ENTRIES];
static size_t nr_entries;

/* One slot of an object's table. */
struct slot {
	const struct object *caller;
	const char *name;
	const char *version;
	void **address;
	void *target;
	int definitions;
};

/* The address of a symbol that find_definition() gave, if it is a function. Else NULL. */
static void *function_in(const struct object *object, size_t index)
{
	const ElfW(Sym) *symbol = (const ElfW(Sym) *)dynamic_table(object, DT_SYMTAB) + index;

	if (!index || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
		return NULL;
	return (void *)(object->base + symbol->st_value);
}

static bool count_definition(const struct object *object, void *arg)
{
	struct slot *slot = arg;
	size_t index = find_definition(object, slot->name);

	slot->definitions += index != 0;
	if (index && !strcmp(symbol_version(object, index), slot->version) &&
	    (object->dynamic == slot->caller->dynamic || object_needs(slot->caller, object)))
		slot->target = function_in(object, index);
	return false;
}

/*
 * The function that a slot leads to, or NULL. With lazy binding the slot still points into its own
 * object, at code that will ask the dynamic linker. Its answer is certain only if there is one
 * definition in the process, in a library that the caller itself needs.
 */
static void *find_target(struct slot *slot)
{
	void *bound = *slot->address;
	struct object holder;

	if (!find_object_holding(bound, &holder))
		return NULL;
	/* The slot may already lead to our other library: both can intercept one function. */
	if (object_is_ours(&holder) && holder.dynamic != slot->caller->dynamic)
		return object_holds(&holder, thunks) ? NULL : bound;
	if (function_in(&holder, find_definition(&holder, slot->name)) == bound)
		return bound;
	if (holder.dynamic != slot->caller->dynamic)
		return NULL;
	find_object(count_definition, slot);
	return slot->definitions == 1 ? slot->target : NULL;
}

static const void *find_thunk(const struct slot *slot, void *real, void *wrapper)
{
	const void *caller = wrapper ? slot->caller->dynamic : NULL;
	size_t i = 0;

	while (i < nr_entries && (entries[i].real != real || entries[i].wrapper != wrapper ||
				  entries[i].caller != caller))
		i++;
	if (i == MAX_ENTRIES)
		return NULL;
	/* An entry with a wrapper is found again only if its caller has been loaded anew. */
	if (i == nr_entries || wrapper)
		entries[i] = (struct entry){ real,	    wrapper ? wrapper_stub : catch_up_stub,
					     wrapper,	    caller,
					     slot->version, NULL };
	nr_entries += i == nr_entries;
	return thunks + i * THUNK_SIZE;
}

/* Whether @page is one that the dynamic linker made read-only after relocation (RELRO). */
static bool is_read_only(const struct object *object, uintptr_t page)
{
	for (int i = 0; i < object->nr_segments; i++) {
		uintptr_t start = object->base + object->segments[i].p_vaddr;
		uintptr_t end = start + object->segments[i].p_memsz;

		if (object->segments[i].p_type == PT_GNU_RELRO)
			return page + getpagesize() > start && page + getpagesize() <= end;
	}
	return false;
}

static void write_slot(const struct slot *slot, const void *thunk)
{
	void *page = (void *)((uintptr_t)slot->address & -(uintptr_t)getpagesize());
	bool read_only = is_read_only(slot->caller, (uintptr_t)page);

	if (read_only && mprotect(page, 1, PROT_READ | PROT_WRITE))
		return;
	store_release(slot->address, (void *)thunk);
	if (read_only)
		mprotect(page, 1, PROT_READ);
}

static void *find_wrapper(const char *name)
{
	for (const struct wrapped *at = __start_mrw_wrapped; at != __stop_mrw_wrapped; at++)
		if (*at->name == *name && !strcmp(at->name, name))
			return at->wrapper;
	return NULL;
}

static const struct family *find_family(const char *name)
{
	for (const struct family *at = __start_mrw_families; at != __stop_mrw_families; at++)
		if (at->matches(name))
			return at;
	return NULL;
}

static void bind_slot(const struct object *caller, size_t index, const char *name, void **address)
{
	void *wrapper = find_wrapper(name), *real;
	const struct family *family = wrapper ? NULL : find_family(name);
	struct slot slot = { .caller = caller, .name = name, .address = address };
	const void *thunk;

	if (!wrapper && !family)
		return;
	slot.version = symbol_version(caller, index);
	real = find_target(&slot);
	thunk = real ? find_thunk(&slot, real, wrapper) : NULL;
	if (!thunk)
		return;
	write_slot(&slot, thunk);
	if (family && family->found)
		family->found();
}

static void bind_table(const struct object *object, const ElfW(Rela) * table, size_t first,
		       size_t size)
{
	const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
	const char *strings = dynamic_table(object, DT_STRTAB);

	for (size_t i = first; table && i < size / sizeof(*table); i++) {
		size_t type = ELF64_R_TYPE(table[i].r_info), index = ELF64_R_SYM(table[i].r_info);
		const char *name = strings + symbols[index].st_name;

		/*
		 * Code built with -fno-plt calls through address slots, so we bind those too. But a
		 * library may take the address of one of its own functions to find out where it is
		 * loaded. So an address slot for the object's own function is bound only if we have
		 * a wrapper for it.
		 */
		if (type == CALL_SLOT ||
		    (type == ADDRESS_SLOT &&
		     (symbols[index].st_shndx == SHN_UNDEF || find_wrapper(name))))
			bind_slot(object, index, name, (void **)(object->base + table[i].r_offset));
	}
}

static bool bind_object(const struct object *object, void *unused)
{
	if (object_holds(object, thunks))
		return false;
	bind_table(object, dynamic_table(object, DT_JMPREL), 0, dynamic_value(object, DT_PLTRELSZ));
	/* Skip the relative relocations, which come first and name no symbol. */
	bind_table(object, dynamic_table(object, DT_RELA), dynamic_value(object, DT_RELACOUNT),
		   dynamic_value(object, DT_RELASZ));
	return false;
}

static enum {
	NOT_YET,
	BINDING,
	STANDING_ASIDE
} progress;

/* Bind every object loaded so far. All are relocated by now, even if not yet initialised. */
__attribute__((constructor)) static void bind_loaded_objects(void)
{
	int saved = errno;

	if (progress == NOT_YET) {
		progress = stands_aside() ? STANDING_ASIDE : BINDING;
		if (progress == BINDING)
			find_object(bind_object, NULL);
	}
	errno = saved;
}

struct news {
	const void *addr; /* in the object that has been loaded */
	bool is_after_us;
};

/*
 * Tell the next mrwatch library in the process about the new object. The dynamic linker calls only
 * the first __gmon_start__, so that library would not hear of it otherwise.
 */
static bool pass_on(const struct object *object, void *arg)
{
	struct news *news = arg;
	void (*next)(const void *addr) = NULL;

	if (news->is_after_us && object_is_ours(object))
		next = function_in(object, find_definition(object, "mrw_bind_object"));
	news->is_after_us |= object_holds(object, thunks);
	if (next)
		next(news->addr);
	return next;
}

static void note_loaded(const void *addr)
{
	struct object object;
	int saved = errno;

	if (progress == NOT_YET)
		bind_loaded_objects();
	else if (progress == BINDING && find_object_holding(addr, &object))
		bind_object(&object, NULL);
	find_object(pass_on, &(struct news){ .addr = addr });
	errno = saved;
}

MRW_API void mrw_bind_object(const void *addr) __attribute__((alias("note_loaded")));

/*
 * This is how we learn of each dlopen() without wrapping it. Every object's start-up code calls
 * __gmon_start__, if it is defined, after the object is relocated and before its constructors run.
 * The symbol is meant for gprof, and libc does not define it.
 */
MRW_API void __gmon_start__(void);

__attribute__((no_sanitize("address", "thread", "undefined"))) void __gmon_start__(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	/* Instrumented code cannot run until our constructors have started the sanitizer. */
	if (progress == NOT_YET)
		return;
#endif
	/* Until libc has started there is no environment, and so no MRWATCH_OFF to read. */
	if (environ)
		note_loaded(__builtin_return_address(0));
}
