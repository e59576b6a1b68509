/* SPDX-License-Identifier: MIT */
/* The node's GPUs, and what their memory needs before an RDMA device can register it. */
#ifndef MRW_GPU_H
#define MRW_GPU_H

#include <dirent.h>

#include "diagnosis/blame.h"

#define MRW_PCI_DEVICES "/sys/bus/pci/devices"

/**
 * struct mrw_gpu_vendor - one make of GPU
 * @name: for people
 * @id: the PCI vendor
 * @drivers: those that let programs allocate its memory
 * @loaded: a file that exists while such a driver is loaded
 * @bar: the number of the PCI region through which other devices reach its memory
 * @peer_module: the module that is its peer-memory client, or NULL if it has none
 * @peer_names: the names that such clients have in sysfs, ending with NULL
 * @peer_fix: how to get that client, where the RDMA core has the interface for one
 * @version_file: tells the open driver from a closed one that exports no dma-buf, or NULL
 */
struct mrw_gpu_vendor {
	const char *name;
	unsigned int id;
	const char *drivers;
	const char *loaded;
	unsigned int bar;
	const char *peer_module;
	const char *peer_names[5];
	const char *peer_fix;
	const char *version_file;
};

struct mrw_gpu {
	const struct mrw_gpu_vendor *vendor;
	char address[32];
	bool driven; /* by one of the vendor's drivers */
	uint64_t bar_bytes; /* 0 if it cannot be read */
};

/*
 * Whether one way of registering GPU memory works. @lack says what is missing, and @fix how to get
 * it. Both are empty if it works.
 */
struct mrw_gpu_way {
	char lack[96];
	const char *fix; /* also empty if nothing can make it work */
};

/* The next GPU in @devices, which is MRW_PCI_DEVICES as opendir() gave it. */
bool mrw_next_gpu(DIR *devices, struct mrw_gpu *gpu);

/* True if ibv_reg_mr() can take the memory. */
bool mrw_gpu_has_peer_memory(const struct mrw_gpu_vendor *vendor, struct mrw_gpu_way *way);
/* True if the GPU's side of ibv_reg_dmabuf_mr() is there. */
bool mrw_gpu_exports_dmabuf(const struct mrw_gpu_vendor *vendor, struct mrw_gpu_way *way);

/* Set @cause if the mapping @culprit looks like the memory of a GPU that this node has. */
bool mrw_explain_gpu(struct mrw_cause *cause, const struct mrw_failure *failure,
		     const struct mrw_culprit *culprit, bool accessible);

#endif /* MRW_GPU_H */
