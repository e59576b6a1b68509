// SPDX-License-Identifier: MIT
/*
 * The node's GPUs, from /sys and /proc alone.
 *
 * GPU memory has no pages that the kernel could pin. It is registered in one of two ways: by its
 * address, if the GPU's driver is a peer-memory client of the RDMA core, or as a dma-buf. Mainline
 * Linux has only the second.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "diagnosis/gpu.h"

#define PCI_CLASS_DISPLAY 0x03
#define PCI_CLASS_ACCELERATOR 0x12
#define PCI_VENDOR_INTEL 0x8086
/* A mapping without access that is no longer than this is taken for a guard page. */
#define LONGEST_GUARD (64 << 10)
#define PATH_SIZE 128

static const struct mrw_gpu_vendor vendors[] = {
	{
		.name = "NVIDIA",
		.id = 0x10de,
		.drivers = "nvidia",
		.loaded = "/proc/driver/nvidia/version",
		.bar = 1,
		.peer_module = "nvidia_peermem",
		.peer_names = { "nvidia_peermem", "nv_peer_mem", "nv_mem", "nv_mem_nc" },
		.peer_fix = "run 'modprobe nvidia_peermem' as root on the host",
		.version_file = "/proc/driver/nvidia/version",
	},
	{
		.name = "AMD",
		.id = 0x1002,
		.drivers = "amdgpu",
		.loaded = "/sys/module/amdgpu",
		.bar = 0,
		.peer_module = "amdkfd",
		.peer_names = { "amdkfd" },
		.peer_fix = "install AMD's own amdgpu driver on the host",
	},
	{
		.name = "Intel",
		.id = PCI_VENDOR_INTEL,
		.drivers = "xe i915",
		.loaded = "/sys/module/xe",
		.bar = 2,
	},
};

#define attribute_of(gpu, name) format_attribute(gpu, name, (char[PATH_SIZE]){ 0 })
static const char *format_attribute(const struct mrw_gpu *gpu, const char *name, char *path)
{
	snprintf(path, PATH_SIZE, MRW_PCI_DEVICES "/%s/%s", gpu->address, name);
	return path;
}

static unsigned long read_hex(const char *path)
{
	char text[32];

	return mrw_read_field(path, "", text, sizeof(text)) ? strtoul(text, NULL, 16) : 0;
}

static const struct mrw_gpu_vendor *find_vendor(const struct mrw_gpu *gpu)
{
	unsigned long class = read_hex(attribute_of(gpu, "class")) >> 16, id;

	if (class != PCI_CLASS_DISPLAY && class != PCI_CLASS_ACCELERATOR)
		return NULL;
	id = read_hex(attribute_of(gpu, "vendor"));
	/* Intel's integrated graphics, on the first bus, has no memory of its own. */
	if (id == PCI_VENDOR_INTEL &&
	    (class != PCI_CLASS_DISPLAY || mrw_after_key(gpu->address, "0000:00:")))
		return NULL;
	for (size_t i = 0; i < sizeof(vendors) / sizeof(vendors[0]); i++)
		if (vendors[i].id == id)
			return &vendors[i];
	return NULL;
}

static bool is_driven(const struct mrw_gpu *gpu)
{
	char driver[PATH_SIZE] = "";

	if (readlink(attribute_of(gpu, "driver"), driver, sizeof(driver) - 1) <= 0)
		return !access(gpu->vendor->loaded, F_OK);
	return mrw_is_one_of(basename(driver), gpu->vendor->drivers);
}

/* Line N of "resource" has the first and the last address of region N. */
static uint64_t read_bar_bytes(const struct mrw_gpu *gpu)
{
	uint64_t first = 0, last = 0;
	const char *line = NULL;
	struct mrw_lines lines;

	if (!mrw_lines_open(&lines, attribute_of(gpu, "resource")))
		return 0;
	for (unsigned int i = 0; i <= gpu->vendor->bar; i++)
		line = mrw_lines_next(&lines);
	if (!line || sscanf(line, "%" SCNx64 " %" SCNx64, &first, &last) != 2)
		last = 0;
	mrw_lines_close(&lines);
	return last > first ? last - first + 1 : 0;
}

bool mrw_next_gpu(DIR *devices, struct mrw_gpu *gpu)
{
	const struct dirent *entry;

	while ((entry = readdir(devices))) {
		snprintf(gpu->address, sizeof(gpu->address), "%.31s", entry->d_name);
		gpu->vendor = find_vendor(gpu);
		if (gpu->vendor) {
			gpu->driven = is_driven(gpu);
			gpu->bar_bytes = read_bar_bytes(gpu);
			return true;
		}
	}
	return false;
}

static bool peer_is_loaded(const char *name)
{
	/* The RDMA stacks that have the interface differ in where they list its clients. */
	static const char *const folders[] = { "module", "kernel/mm/memory_peers",
					       "kernel/memory_peers", "memory_peers" };
	char path[PATH_SIZE];

	for (size_t i = 0; i < sizeof(folders) / sizeof(folders[0]); i++) {
		snprintf(path, sizeof(path), "/sys/%s/%s", folders[i], name);
		if (!access(path, F_OK))
			return true;
	}
	return false;
}

/*
 * True if the kernel's symbols show that its RDMA core has no peer-memory interface. False if it
 * has one, or if they are hidden.
 */
static bool core_lacks_peer_interface(void)
{
	/*
	 * Remember the answer. /proc/kallsyms takes a tenth of a second to read, and a stack may
	 * fail again and again.
	 */
	static _Atomic enum {
		UNREAD,
		PRESENT,
		ABSENT
	} state;
	bool any = false, found = false;
	struct mrw_lines lines;
	const char *line;

	if (state == UNREAD && mrw_lines_open(&lines, "/proc/kallsyms")) {
		for (; !found && (line = mrw_lines_next(&lines)); any = true)
			found = strstr(line, " ib_register_peer_memory_client");
		mrw_lines_close(&lines);
		state = any && !found ? ABSENT : PRESENT;
	}
	return state == ABSENT;
}

bool mrw_gpu_has_peer_memory(const struct mrw_gpu_vendor *vendor, struct mrw_gpu_way *way)
{
	*way = (struct mrw_gpu_way){ .fix = "" };
	for (const char *const *name = vendor->peer_names; *name; name++)
		if (peer_is_loaded(*name))
			return true;

	if (!vendor->peer_module) {
		snprintf(way->lack, sizeof(way->lack), "%s's driver is no peer-memory client",
			 vendor->name);
	} else if (core_lacks_peer_interface()) {
		strcpy(way->lack, "the kernel's RDMA core has no peer-memory interface");
		way->fix = "install DOCA-OFED on the host and then rebuild the GPU's driver";
	} else {
		snprintf(way->lack, sizeof(way->lack), "the peer-memory client %s is not loaded",
			 vendor->peer_module);
		way->fix = vendor->peer_fix;
	}
	return false;
}

bool mrw_gpu_exports_dmabuf(const struct mrw_gpu_vendor *vendor, struct mrw_gpu_way *way)
{
	char version[160];

	*way = (struct mrw_gpu_way){ .fix = "" };
	if (!vendor->version_file ||
	    !mrw_read_field(vendor->version_file, "NVRM version:", version, sizeof(version)) ||
	    strstr(version, "Open Kernel Module"))
		return true;
	strcpy(way->lack, "NVIDIA's closed kernel module exports no dma-buf");
	way->fix = "install NVIDIA's open kernel module on the host";
	return false;
}

/*
 * Finds a GPU whose driver is loaded. If the node has GPUs of two makes, the earlier make in
 * vendors[] is assumed to be the one used for computing.
 */
static bool find_driven_gpu(struct mrw_gpu *chosen)
{
	DIR *devices = opendir(MRW_PCI_DEVICES);
	struct mrw_gpu gpu;

	chosen->vendor = NULL;
	if (!devices)
		return false;
	while (mrw_next_gpu(devices, &gpu))
		if (gpu.driven && (!chosen->vendor || gpu.vendor < chosen->vendor))
			*chosen = gpu;
	closedir(devices);
	return chosen->vendor;
}

static void blame_gpu(struct mrw_cause *cause, const struct mrw_failure *failure,
		      const struct mrw_culprit *culprit, const struct mrw_gpu *gpu)
{
	const char *subject = *culprit->name ?
				      "is GPU memory" :
				      "has no access from the CPU, so is probably GPU memory";
	struct mrw_gpu_way peer, dmabuf;

	if (!mrw_gpu_has_peer_memory(gpu->vendor, &peer)) {
		mrw_gpu_exports_dmabuf(gpu->vendor, &dmabuf);
		mrw_blame(cause, failure, MRW_CAUSE_GPU_MEMORY, culprit,
			  "%s, which cannot be registered by its address because %s; "
			  "%s%s%s%sregister it as a dma-buf",
			  subject, peer.lack, peer.fix, *peer.fix ? ", or " : "", dmabuf.fix,
			  *dmabuf.fix ? " and " : "");
		return;
	}
	mrw_blame(cause, failure, MRW_CAUSE_GPU_MEMORY, culprit,
		  "%s, but the peer-memory client refuses it; check that it has not been freed, "
		  "and that all that is registered fits in the GPU's BAR%u of %s",
		  subject, gpu->vendor->bar, mrw_size_text(gpu->bar_bytes));
	cause->limit = gpu->bar_bytes;
}

bool mrw_explain_gpu(struct mrw_cause *cause, const struct mrw_failure *failure,
		     const struct mrw_culprit *culprit, bool accessible)
{
	const char *name = culprit->name;
	bool named = mrw_after_key(name, "/dev/nvidia") || mrw_after_key(name, "/dev/dri/") ||
		     mrw_after_key(name, "/dev/kfd");
	/*
	 * CUDA reserves the addresses of GPU memory with a nameless mapping that has no access. The
	 * request must start in that mapping. One that only runs on into it has overrun some other
	 * buffer.
	 */
	bool reserved = !*name && !accessible && culprit->start <= failure->addr &&
			culprit->end - culprit->start > LONGEST_GUARD;
	struct mrw_gpu gpu;

	if ((!named && !reserved) || !find_driven_gpu(&gpu))
		return false;
	/* Of all that can go wrong with GPU memory, only a full BAR gives ENOMEM. */
	if (failure->error == ENOMEM && (!gpu.bar_bytes || failure->len <= gpu.bar_bytes))
		return false;

	if (mrw_after_key(name, "/dev/nvidia-uvm"))
		mrw_blame(cause, failure, MRW_CAUSE_GPU_MEMORY, culprit,
			  "is CUDA managed memory, which moves and so cannot be pinned; "
			  "allocate it with cudaMalloc() or cudaMallocHost()");
	else
		blame_gpu(cause, failure, culprit, &gpu);
	cause->flags |= named ? 0 : MRW_CAUSE_UNCERTAIN;
	return true;
}
