// SPDX-License-Identifier: MIT
/* Captures call stacks, and turns them into function names and source lines with libdw. */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <execinfo.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "audit/site.h"
#include "base/text.h"
#include "common/loader.h"

/*
 * libdw is loaded with dlopen(). If we linked it, the system's libz and its other dependencies
 * would be loaded ahead of any copies that the program brings.
 */
#define DW(function) ((typeof(function) *)dlsym(libdw, #function))

static void *libdw;

void capture_site(struct site *site)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	site->time = now.tv_sec * 1000000000ULL + now.tv_nsec;
	site->thread = (pid_t)syscall(SYS_gettid);
	site->depth = backtrace(site->callers, SITE_DEPTH);
}

bool same_callers(const struct site *a, const struct site *b)
{
	return a->depth == b->depth && !memcmp(a->callers, b->callers, a->depth * sizeof(void *));
}

/*
 * Returns libdw's session, updated with the libraries that are loaded now, or NULL without libdw.
 * The session is kept between calls, because reading a library's debug information is slow.
 */
static Dwfl *update_symbols(void)
{
	static Dwfl_Callbacks callbacks;
	static Dwfl *symbols;

	libdw = libdw ?: dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
	if (!libdw)
		return NULL;
	callbacks.find_elf = DW(dwfl_linux_proc_find_elf);
	callbacks.find_debuginfo = DW(dwfl_standard_find_debuginfo);
	symbols = symbols ?: DW(dwfl_begin)(&callbacks);
	if (symbols) {
		DW(dwfl_report_begin)(symbols);
		DW(dwfl_linux_proc_report)(symbols, getpid());
		DW(dwfl_report_end)(symbols, NULL, NULL);
	}
	return symbols;
}

static char *copy_plain(const char *text)
{
	char *copy = text ? strdup(text) : NULL;

	if (copy)
		mrw_make_plain(copy);
	return copy;
}

static char *readable_name(const char *name)
{
	char *(*cxa_demangle)(const char *name, char *buffer, size_t *size, int *status) =
		name && !strncmp(name, "_Z", 2) ? find_loaded("__cxa_demangle") : NULL;
	char *readable = cxa_demangle ? cxa_demangle(name, NULL, NULL, &(int){ 0 }) : NULL;
	char *copy = copy_plain(readable ?: name);

	free(readable);
	/* Cut off the symbol's version, as in "name@@VERSION". */
	if (copy)
		copy[strcspn(copy, "@")] = '\0';
	return copy;
}

static Dwarf_Word attribute(Dwarf_Die *scope, unsigned int name)
{
	Dwarf_Word value = 0;

	DW(dwarf_formudata)(DW(dwarf_attr)(scope, name, &(Dwarf_Attribute){ 0 }), &value);
	return value;
}

/*
 * Add a frame for each function that is inlined at @addr, and leave in @frame the source line of
 * the outermost inlined call. Most verbs are inline, so without this a report would often point
 * into verbs.h and not into the program.
 */
static void add_inlined(Dwfl_Module *module, uintptr_t addr, struct frame *frame,
			struct frames *frames)
{
	Dwarf_Die *innermost = NULL, *scopes = NULL;
	Dwarf_Addr bias;
	Dwarf_Die *unit = DW(dwfl_module_addrdie)(module, addr, &bias);
	Dwarf_Files *files;
	int count = 0;

	if (unit && !DW(dwarf_getsrcfiles)(unit, &files, NULL) &&
	    DW(dwarf_getscopes)(unit, addr - bias, &innermost) > 0)
		count = DW(dwarf_getscopes_die)(innermost, &scopes);
	for (int i = 0; i < count && frames->count < MAX_FRAMES - 1; i++) {
		if (DW(dwarf_tag)(&scopes[i]) != DW_TAG_inlined_subroutine)
			continue;
		frame->function = readable_name(DW(dwarf_diename)(&scopes[i]));
		frames->frame[frames->count++] = *frame;
		frame->source = copy_plain(DW(
			dwarf_filesrc)(files, attribute(&scopes[i], DW_AT_call_file), NULL, NULL));
		frame->line = (int)attribute(&scopes[i], DW_AT_call_line);
	}
	free(scopes);
	free(innermost);
}

static void add_frames(Dwfl *symbols, const char *call, struct frames *frames)
{
	Dwfl_Module *module = symbols ? DW(dwfl_addrmodule)(symbols, (uintptr_t)call) : NULL;
	Dwfl_Line *line = module ? DW(dwfl_module_getsrc)(module, (uintptr_t)call) : NULL;
	const char *name = module ? DW(dwfl_module_addrname)(module, (uintptr_t)call) : NULL;
	struct frame frame = { .file = copy_plain(file_holding(call)) };
	struct link_map *map = NULL;
	Dl_info info = { 0 };

	dladdr1(call, &info, (void **)&map, RTLD_DL_LINKMAP);
	frame.offset = (uintptr_t)call - (map ? map->l_addr : 0);
	if (line) {
		frame.source =
			copy_plain(DW(dwfl_lineinfo)(line, NULL, &frame.line, NULL, NULL, NULL));
		add_inlined(module, (uintptr_t)call, &frame, frames);
	}
	frame.function = readable_name(name ?: info.dli_sname);
	frames->frame[frames->count++] = frame;
}

static bool ends_in_main(const struct frames *frames)
{
	return frames->count && !strcmp(frames->frame[frames->count - 1].function ?: "", "main");
}

void name_callers(const struct site *site, struct frames *frames)
{
	Dwfl *symbols = update_symbols();

	frames->count = 0;
	for (int i = 0; i < site->depth && frames->count < MAX_FRAMES && !ends_in_main(frames);
	     i++) {
		/*
		 * Step back into the call: the return address may be in the next line or function.
		 */
		const char *call = (char *)site->callers[i] - 1;

		if (!same_library(call, &libdw))
			add_frames(symbols, call, frames);
	}
}
