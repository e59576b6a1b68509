// SPDX-License-Identifier: MIT
/*
 * The plug-in, libmrwatch-fi.so. libfabric loads it like any provider, and all it does is load the
 * preload into the running process. The preload then imports our monitor when the program opens its
 * first fabric.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <mrwatch/base.h>

#include "preload.h"

/* RTLD_GLOBAL lets the preload hear of the libraries that are loaded after it. */
#define FLAGS (RTLD_NOW | RTLD_GLOBAL)

/*
 * Make the other stacks drop all that they have cached so far, since none of it has a watch. Their
 * hooks report the range of this mremap(), and the kernel then refuses it: see tell_hooks().
 */
static void empty_the_caches(void)
{
	mremap((void *)1, PTRDIFF_MAX, 0, 0);
}

MRW_API void *fi_prov_ini(void);

void *fi_prov_ini(void)
{
	char own[PATH_MAX], preload[PATH_MAX + sizeof("/../../" PRELOAD_FILE)];
	Dl_info self;

	/* A site may have linked this file into libfabric's folder. */
	if (!dlopen(PRELOAD_FILE, FLAGS | RTLD_NOLOAD) && dladdr(fi_prov_ini, &self) &&
	    realpath(self.dli_fname, own)) {
		*strrchr(own, '/') = '\0';
		snprintf(preload, sizeof(preload), "%s/../../" PRELOAD_FILE, own);
		if (dlopen(preload, FLAGS))
			empty_the_caches();
		else
			fprintf(stderr, "mrwatch: warning: libfabric: not protected: %s\n",
				dlerror());
	}
	/* No provider: libfabric lists nothing, and unloads this file. The preload stays. */
	return NULL;
}
