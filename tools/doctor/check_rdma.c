// SPDX-License-Identifier: MIT
/* Checks the verbs devices, their ports and the connection manager, and runs the trials on each. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cause.h"
#include "common/util.h"
#include "doctor.h"
#include "iwarp.h"
#include "trial.h"

#define NODE_PATH_SIZE (sizeof("/dev/infiniband/") + IBV_SYSFS_NAME_MAX)

#define node_of(device) format_node(device, (char[NODE_PATH_SIZE]){ 0 })
static const char *format_node(const struct ibv_device *device, char *path)
{
	snprintf(path, NODE_PATH_SIZE, "/dev/infiniband/%s", device->dev_name);
	return path;
}

static void report_no_devices(struct report *report)
{
	if (!any_file("/sys/class/infiniband/*")) {
		report_add(report, STATUS_FAIL, "rdma", "no-device",
			   "the kernel has no RDMA device");
		report_fix(report,
			   "Load the device's driver. Without a device, soft-RoCE will do:");
		report_fix_line(report, "rdma link add rxe0 type rxe netdev INTERFACE");
	} else if (!any_file("/sys/class/infiniband_verbs/uverbs*")) {
		report_add(report, STATUS_FAIL, "rdma", "no-uverbs",
			   "the kernel has an RDMA device, but does not offer it to programs");
		report_fix(report, "As root:");
		report_fix_line(report, "modprobe ib_uverbs");
	} else if (!any_file("/dev/infiniband/uverbs*")) {
		report_add(report, STATUS_FAIL, "rdma", "no-node",
			   "the kernel has an RDMA device, but /dev/infiniband has no node for it");
		report_fix(report, "Pass it into the container (--device /dev/infiniband).");
	} else {
		report_add(report, STATUS_FAIL, "rdma", "no-provider",
			   "the kernel has an RDMA device, but libibverbs has no provider for it");
		report_fix(report, "Install ibverbs-providers, or the vendor's own library.");
	}
}

static void report_all_unseen(struct doctor *doctor)
{
	report_add(&doctor->report, STATUS_FAIL, "rdma", "no-node",
		   "the node has an RDMA device, but the process sees none in /dev/infiniband");
	view_fix_node(&doctor->view, &doctor->report, "/dev/infiniband", ENOENT);
}

static void report_unusable(struct doctor *doctor, struct ibv_device *device, const char *step,
			    int error)
{
	struct report *report = &doctor->report;
	const char *name = ibv_get_device_name(device);
	bool denied = error == EACCES || error == EPERM;

	report_add(report, STATUS_FAIL, "rdma", denied ? "no-permission" : "unusable",
		   "%s: cannot %s (%s)", name, step, mrw_error_text(error));
	report_string(report, "device", name);
	if (denied)
		view_fix_node(&doctor->view, report, node_of(device), error);
	else if (error == EAGAIN)
		report_fix(report, "Raise hca_handle and hca_object in the cgroup's rdma.max.");
	else
		report_fix(report, "See the kernel log.");
}

static const char *link_name(struct ibv_context *context, const struct ibv_port_attr *port)
{
	if (port->link_layer == IBV_LINK_LAYER_ETHERNET)
		return "Ethernet";
	return context->device->transport_type == IBV_TRANSPORT_IB ? "InfiniBand" : "other";
}

/*
 * Whether this is a RoCE port without an IP address. Such a port has one GID for each address of
 * its interface. A link-local GID is always there, and so does not count.
 */
static bool lacks_address(struct ibv_context *context, int number, const struct ibv_port_attr *port)
{
	if (context->device->transport_type != IBV_TRANSPORT_IB ||
	    port->link_layer != IBV_LINK_LAYER_ETHERNET)
		return false;
	for (int i = 0; i < port->gid_tbl_len; i++) {
		struct in6_addr address;
		union ibv_gid gid;

		if (ibv_query_gid(context, number, i, &gid))
			continue;
		memcpy(&address, &gid, sizeof(address));
		if (!IN6_IS_ADDR_UNSPECIFIED(&address) && !IN6_IS_ADDR_LINKLOCAL(&address))
			return false;
	}
	return true;
}

/* Report the state of one port. Returns true if it is active. */
static bool check_port(struct report *report, struct ibv_context *context, int number,
		       int max_regions, struct survey *survey)
{
	enum ibv_transport_type transport = context->device->transport_type;
	const char *name = ibv_get_device_name(context->device);
	struct ibv_port_attr port = { 0 };
	bool up = !ibv_query_port(context, number, &port) && port.state == IBV_PORT_ACTIVE;

	/* A port that is down gets only a note: nodes often have a second port without a cable. */
	report_add(report, up ? STATUS_OK : STATUS_NOTE, "rdma", up ? "active" : "port-down",
		   "%s port %d is %s (%s); the device holds up to %d regions", name, number,
		   up ? "active" : ibv_port_state_str(port.state), link_name(context, &port),
		   max_regions);
	report_string(report, "device", name);
	report_number(report, "port", number);
	report_string(report, "link_layer", link_name(context, &port));
	report_number(report, "max_regions", max_regions);
	if (port.state == IBV_PORT_INIT)
		report_fix(report, "The link is up, but no subnet manager has configured it.");
	if (!up)
		return false;

	survey->active++;
	survey->unaddressed += lacks_address(context, number, &port);
	survey->uses_manager |= transport == IBV_TRANSPORT_IB || transport == IBV_TRANSPORT_IWARP;
	return true;
}

/*
 * Open @device if the examined process could. Access to the device node is tested first, because
 * libibverbs would go on to try other paths and return a misleading errno.
 */
static struct ibv_context *open_device(const struct doctor *doctor, struct ibv_device *device)
{
	errno = view_access(&doctor->view, node_of(device), R_OK | W_OK);
	if (errno && (errno != ENOENT || doctor->view.foreign))
		return NULL;
	return ibv_open_device(device);
}

unsigned int count_active_devices(const struct doctor *doctor)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	unsigned int count = 0;

	if (!devices)
		return 0;
	for (struct ibv_device **device = devices; *device; device++) {
		struct ibv_context *context = open_device(doctor, *device);
		struct ibv_port_attr port;

		if (!context)
			continue;
		count += loopback_find_port(context, &port) != 0;
		ibv_close_device(context);
	}
	ibv_free_device_list(devices);
	return count;
}

static void try_device(struct doctor *doctor, struct ibv_context *context, bool active,
		       struct survey *survey)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);
	unsigned int access;
	bool usable;

	if (!pd) {
		report_unusable(doctor, context->device, "make a protection domain", errno);
		return;
	}
	usable = try_registration(doctor, pd, &access);
	usable = active && try_queues(doctor, pd) && usable;
	survey->tried++;
	survey->take_dmabuf += takes_dmabuf(pd);
	if (doctor->verify && usable) {
		verify_device(doctor, pd, access);
		survey->verified++;
	}
	ibv_dealloc_pd(pd);
}

static void check_device(struct doctor *doctor, struct ibv_device *device, struct survey *survey)
{
	struct ibv_context *context = open_device(doctor, device);
	struct ibv_device_attr attr;
	bool active = false;
	int err;

	/* A container is often given only some of the node's devices. */
	if (!context && errno == ENOENT && doctor->view.foreign) {
		report_add(&doctor->report, STATUS_NOTE, "rdma", "unseen",
			   "the process does not see %s, the node of %s", node_of(device),
			   ibv_get_device_name(device));
		report_string(&doctor->report, "device", ibv_get_device_name(device));
		return;
	}
	survey->devices++;
	if (!context) {
		report_unusable(doctor, device, "open it", errno);
		survey->unopened++;
		return;
	}
	err = ibv_query_device(context, &attr);
	if (err) {
		report_unusable(doctor, device, "query it", err);
		survey->unopened++;
	} else {
		for (int port = 1; port <= attr.phys_port_cnt; port++)
			active |= check_port(&doctor->report, context, port, attr.max_mr, survey);
		try_device(doctor, context, active, survey);
	}
	ibv_close_device(context);
}

static int try_to_open(const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return errno;
	close(fd);
	return 0;
}

static void check_connection_manager(struct doctor *doctor)
{
	int error = view_access(&doctor->view, CONNECTION_MANAGER, R_OK | W_OK) ?:
			    try_to_open(CONNECTION_MANAGER);
	bool denied = error == EACCES || error == EPERM;
	struct report *report = &doctor->report;

	if (!error) {
		report_add(report, STATUS_OK, "rdma-cm", "works", CONNECTION_MANAGER " opens");
		return;
	}
	report_add(report, STATUS_WARN, "rdma-cm", denied ? "no-permission" : "missing",
		   CONNECTION_MANAGER " cannot be opened (%s), so libfabric finds no verbs "
				      "provider, and an MPI job over it cannot start",
		   mrw_error_text(error));
	if (denied || any_file("/sys/class/misc/rdma_cm")) {
		view_fix_node(&doctor->view, report, CONNECTION_MANAGER, denied ? error : ENOENT);
	} else {
		report_fix(report, "As root:");
		report_fix_line(report, "modprobe rdma_ucm");
	}
}

static void judge_ports(struct report *report, const struct survey *survey)
{
	if (!survey->active && !survey->unopened) {
		report_add(report, STATUS_FAIL, "rdma", "no-active-port", "no RDMA port is active");
		report_fix(report,
			   "Check the cable and the subnet manager, or bring the interface up.");
	} else if (survey->active && survey->unaddressed == survey->active) {
		report_add(
			report, STATUS_WARN, "rdma", "no-address",
			"no active RoCE port has an IP address, so peers may not reach this node");
		report_fix(report, "Give one to the interface that 'rdma link' names.");
	}
}

void check_rdma(struct doctor *doctor)
{
	struct survey survey = { 0 };
	int count = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);

	imitate_process(doctor);
	for (int i = 0; devices && i < count; i++)
		check_device(doctor, devices[i], &survey);
	check_slingshot(doctor, &survey);

	if (survey.devices)
		judge_ports(&doctor->report, &survey);
	else if (count > 0)
		report_all_unseen(doctor);
	else
		report_no_devices(&doctor->report);
	if (survey.uses_manager)
		check_connection_manager(doctor);
	if (survey.tried)
		check_gpus(&doctor->report, &survey);
	if (doctor->verify && !survey.verified)
		report_add(&doctor->report, STATUS_FAIL, "verify", "not-run",
			   "--verify needs a verbs device that passes the checks above");
	if (devices)
		ibv_free_device_list(devices);
}
