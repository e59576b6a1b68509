// SPDX-License-Identifier: MIT
/* Whether the memory of the node's GPUs can be registered, and what may slow or break transfers. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "common/util.h"
#include "diagnosis/gpu.h"
#include "doctor.h"

/* The size that a GPU's BAR has unless the firmware or the driver enlarges it. */
#define SMALL_BAR (256ULL << 20)
#define PCI_CONFIG_WORDS (4096 / 4)
#define PCI_FIRST_EXTENDED_CAPABILITY 0x100

static void report_no_way(struct report *report, const struct mrw_gpu_vendor *vendor,
			  const struct survey *survey)
{
	struct mrw_gpu_way peer, dmabuf;
	bool exports = mrw_gpu_exports_dmabuf(vendor, &dmabuf);
	bool taken = survey->take_dmabuf;

	mrw_gpu_has_peer_memory(vendor, &peer);
	report_add(report, STATUS_WARN, "gpu", "unregistrable",
		   "%s GPU memory cannot be registered: not by peer memory, because %s; and not as "
		   "a dma-buf, because %s%s%s",
		   vendor->name, peer.lack, dmabuf.lack, !exports && !taken ? " and " : "",
		   taken ? "" : "no RDMA device takes one");
	if (*peer.fix)
		report_fix(report, "For peer memory, %s.", peer.fix);
	report_fix(report, "For dma-buf, %s%s%s.", dmabuf.fix, !exports && !taken ? ", and " : "",
		   taken ? "" :
			   "use Linux 5.12 and rdma-core 34 or later, with a device whose driver "
			   "has it (mlx5, efa, irdma, bnxt_re)");
}

static void check_ways(struct report *report, const struct mrw_gpu_vendor *vendor,
		       const struct survey *survey)
{
	struct mrw_gpu_way peer, dmabuf;
	bool by_address = mrw_gpu_has_peer_memory(vendor, &peer);
	bool as_dmabuf = mrw_gpu_exports_dmabuf(vendor, &dmabuf) && survey->take_dmabuf;

	if (by_address)
		report_add(report, STATUS_OK, "gpu", "peer-memory",
			   "%s GPU memory can be registered by peer memory%s", vendor->name,
			   as_dmabuf ? ", and as a dma-buf" : "");
	else if (as_dmabuf)
		report_add(
			report, STATUS_OK, "gpu", "dma-buf",
			"%s GPU memory can be registered as a dma-buf, on %u of %u RDMA devices; "
			"ibv_reg_mr() of its address fails, because %s",
			vendor->name, survey->take_dmabuf, survey->tried, peer.lack);
	else
		report_no_way(report, vendor, survey);
	report_string(report, "vendor", vendor->name);
}

static void check_bar(struct report *report, const struct mrw_gpu *gpu)
{
	if (!gpu->bar_bytes || gpu->bar_bytes > SMALL_BAR)
		return;
	report_add(report, STATUS_WARN, "gpu", "small-bar",
		   "BAR%u of GPU %s is only %s, and all its registered memory must fit in that",
		   gpu->vendor->bar, gpu->address, mrw_size_text(gpu->bar_bytes));
	report_fix(report,
		   "Register less at a time. Or, if the GPU has them, drain the node and turn on "
		   "resizable BARs and decoding above 4 GiB in the firmware.");
	report_string(report, "address", gpu->address);
	report_number(report, "bytes", gpu->bar_bytes);
}

/* Returns true if it added a finding. */
static bool check_iommu(struct report *report, const struct mrw_gpu *gpu)
{
	char path[PATH_MAX], type[16];

	snprintf(path, sizeof(path), MRW_PCI_DEVICES "/%s/iommu_group/type", gpu->address);
	if (!mrw_read_field(path, "", type, sizeof(type)) || !mrw_is_one_of(type, "DMA DMA-FQ"))
		return false;
	report_add(
		report, STATUS_NOTE, "gpu", "iommu",
		"the IOMMU translates addresses for GPU %s, which can break or slow transfers to "
		"memory that was registered without an error",
		gpu->address);
	report_fix(report, "If transfers fail, drain the node and boot the host with iommu=pt.");
	report_string(report, "address", gpu->address);
	return true;
}

/*
 * Whether Access Control Services (ACS) make @bridge send peer-to-peer traffic up to the CPU. Only
 * root can read that part of the configuration space, so for other users this is false.
 */
static bool redirects(const char *bridge)
{
	uint32_t config[PCI_CONFIG_WORDS] = { 0 };
	unsigned int at = PCI_FIRST_EXTENDED_CAPABILITY / 4;
	char *path = plain_text("%s/config", bridge);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool readable = fd >= 0 && read(fd, config, sizeof(config)) > 0;

	free(path);
	if (fd >= 0)
		close(fd);
	/* The loop is bounded in case the device's list of capabilities is circular. */
	for (int i = 0; readable && at && at + 1 < PCI_CONFIG_WORDS && i < PCI_CONFIG_WORDS; i++) {
		uint32_t header = le32toh(config[at]), control = le32toh(config[at + 1]) >> 16;

		if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS)
			return control & (PCI_ACS_RR | PCI_ACS_CR);
		at = PCI_EXT_CAP_NEXT(header) / 4;
	}
	return false;
}

/* Cut the last name off @path. False once what is left names the root bus, "pci0000:00". */
static bool go_to_bridge(char *path)
{
	char *slash = strrchr(path, '/');

	if (!slash)
		return false;
	*slash = '\0';
	return !mrw_after_key(basename(path), "pci");
}

/*
 * Look for ACS on the bridges above the GPU. The root port is skipped, because traffic that gets
 * there goes through the CPU anyway.
 */
static void check_switches(struct report *report, const struct mrw_gpu *gpu)
{
	char path[PATH_MAX], port[PATH_MAX], above[PATH_MAX];

	snprintf(path, sizeof(path), MRW_PCI_DEVICES "/%s", gpu->address);
	if (!realpath(path, port))
		return;
	while (go_to_bridge(port) && go_to_bridge(strcpy(above, port))) {
		if (!redirects(port))
			continue;
		report_add(
			report, STATUS_NOTE, "gpu", "acs",
			"the PCI switch above GPU %s sends its transfers through the CPU (ACS is "
			"on at %s), which can break or slow them",
			gpu->address, basename(port));
		report_fix(
			report,
			"Unless virtual machines need it, drain the node and turn ACS off in the firmware.");
		report_string(report, "address", gpu->address);
		return;
	}
}

static int compare_gpus(const void *a, const void *b)
{
	const struct mrw_gpu *left = a, *right = b;

	return ORDER(left->vendor, right->vendor) ?: strcmp(left->address, right->address);
}

static void report_driverless(struct report *report, const struct mrw_gpu *gpu)
{
	report_add(report, STATUS_NOTE, "gpu", "no-driver",
		   "GPU %s is not run by %s's driver, so programs get no memory from it",
		   gpu->address, gpu->vendor->name);
	report_fix(report, "If jobs should use it, install and load that driver on the host.");
	report_string(report, "address", gpu->address);
}

void check_gpus(struct report *report, const struct survey *survey)
{
	const struct mrw_gpu_vendor *checked = NULL;
	DIR *devices = opendir(MRW_PCI_DEVICES);
	struct mrw_gpu gpu, *gpus = NULL;
	bool iommu_noted = false;
	size_t count = 0;

	if (!devices)
		return;
	while (mrw_next_gpu(devices, &gpu))
		*append(gpus, count) = gpu;
	closedir(devices);
	if (count)
		qsort(gpus, count, sizeof(*gpus), compare_gpus);

	for (size_t i = 0; i < count; i++) {
		if (!gpus[i].driven) {
			report_driverless(report, &gpus[i]);
			continue;
		}
		if (!checked || gpus[i].vendor != checked)
			check_ways(report, gpus[i].vendor, survey);
		checked = gpus[i].vendor;
		check_bar(report, &gpus[i]);
		iommu_noted = iommu_noted || check_iommu(report, &gpus[i]);
		check_switches(report, &gpus[i]);
	}
	free(gpus);
}
