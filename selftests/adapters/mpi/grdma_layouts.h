/* SPDX-License-Identifier: GPL-2.0-only */
/* The private parts of Open MPI that a transport uses, to drive its cache. */
#ifndef MPI_GRDMA_LAYOUTS_H
#define MPI_GRDMA_LAYOUTS_H

#include <stddef.h>
#include <stdint.h>

struct opal_registration;

/* mca_rcache_base_resources_t */
struct resources {
	char *cache_name;
	void *reg_data;
	size_t sizeof_reg;
	int (*register_mem)(void *reg_data, void *base, size_t size, struct opal_registration *reg);
	int (*deregister_mem)(void *reg_data, struct opal_registration *reg);
};

/* The beginning of mca_rcache_base_module_t */
struct module {
	void *component;
	int (*get)(struct module *module, void *addr, size_t size, uint32_t flags, int32_t access,
		   struct opal_registration **reg);
	int (*put)(struct module *module, struct opal_registration *reg);
	int (*find)(struct module *module, void *addr, size_t size, struct opal_registration **reg);
	int (*invalidate_range)(struct module *module, void *addr, size_t size);
	void (*finalize)(struct module *module);
};

/* opal_class_t */
struct object_class {
	void *name_parent_and_methods[4];
	int initialized_and_depth[2];
	void *method_arrays[2];
	size_t size;
};

#endif /* MPI_GRDMA_LAYOUTS_H */
