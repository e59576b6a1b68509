/* SPDX-License-Identifier: MIT */
/* What the checks of "mrwatch doctor" share. */
#ifndef TOOLS_DOCTOR_H
#define TOOLS_DOCTOR_H

#include <sys/utsname.h>

#include "base/process.h"
#include "base/settings.h"
#include "limits_conf.h"
#include "report.h"
#include "view.h"

/* The room that is required without --need. Under a lower limit not even a job's queues fit. */
#define DEFAULT_NEED (1ULL << 20)

struct doctor {
	struct report report;
	struct utsname node;
	uint64_t need; /* --need, or 0 */
	bool verify;
	/* The process under examination, then its ancestors as far as they can be seen. */
	struct mrw_process *chain;
	size_t chain_length;
	struct limits_conf conf;
	struct view view;

	/* From check_settings(). */
	struct mrw_settings settings;
	/* From check_limits(). */
	unsigned int devices; /* how many devices --need must fit on; at least 1 */
	bool exempt;
	uint64_t usable_memory;
	struct mrw_process origin; /* where a limit that is too low came from; else pid is 0 */
};

/* Totals over all of the node's RDMA devices. */
struct survey {
	unsigned int devices;
	unsigned int unopened; /* devices whose ports could not be seen */
	unsigned int active; /* ports */
	unsigned int unaddressed; /* active RoCE ports that have no IP address */
	unsigned int tried; /* devices on which a registration was tried */
	unsigned int take_dmabuf; /* those of them that can register a dma-buf */
	unsigned int verified; /* devices that --verify was run on */
	bool uses_manager; /* an active port is InfiniBand, RoCE or iWARP, and not EFA */
};

void check_module(struct doctor *doctor);
/* Report why the module is not loaded. */
void check_module_file(struct doctor *doctor);
void check_module_is_current(struct doctor *doctor, const char *version);
void check_limits(struct doctor *doctor);
/* Trace the soft or the hard limit to where it was set. */
void check_origin(struct doctor *doctor, enum status status, bool soft_only);
void check_job(struct doctor *doctor);
void check_ways_in(struct doctor *doctor);
/* Call this last. It changes our own limit and capability to match the examined process. */
void check_rdma(struct doctor *doctor);
/* Count the verbs devices that the process can open and that have an active port. */
unsigned int count_active_devices(const struct doctor *doctor);
void check_slingshot(struct doctor *doctor, struct survey *survey);
void check_gpus(struct report *report, const struct survey *survey);

#endif /* TOOLS_DOCTOR_H */
