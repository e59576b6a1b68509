// SPDX-License-Identifier: MIT
/*
 * Connecting a loopback's queue pairs on an iWARP device.
 *
 * iWARP runs over TCP, so only the kernel's connection manager can connect its queue pairs. We
 * write the few commands that this takes ourselves, so that the command does not need librdmacm.
 */
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <poll.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "iwarp.h"

#define TIMEOUT_MS 10000

/* These numbers are part of the kernel's interface, but only librdmacm's header names them. */
enum event {
	ADDRESS_RESOLVED = 0,
	ROUTE_RESOLVED = 2,
	CONNECT_REQUEST = 4,
	ESTABLISHED = 9,
};

struct command {
	struct rdma_ucm_cmd_hdr header;
	char request[sizeof(struct rdma_ucm_accept)]; /* the longest that we send */
};

/* The kernel writes any response to an address in the request. The header gives only its size. */
#define send_command(fd, name, request, response_size) \
	write_command(fd, RDMA_USER_CM_CMD_##name, &(request), sizeof(request), response_size)

static int write_command(int fd, uint32_t code, const void *request, size_t size,
			 size_t response_size)
{
	struct command command = { .header = { code, size, response_size } };

	memcpy(command.request, request, size);
	return write(fd, &command, sizeof(command.header) + size) < 0 ? -errno : 0;
}

static int await_event(int fd, enum event wanted, struct rdma_ucm_event_resp *event)
{
	struct rdma_ucm_get_event get = { .response = (uintptr_t)event };
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	int err;

	if (poll(&readable, 1, TIMEOUT_MS) <= 0)
		return -ETIMEDOUT;
	err = send_command(fd, GET_EVENT, get, sizeof(*event));
	if (err || event->event == wanted)
		return err;
	return (int)event->status < 0 ? (int)event->status : -ECONNABORTED;
}

static int create_id(int fd, uint32_t *id)
{
	struct rdma_ucm_create_id_resp response = { 0 };
	struct rdma_ucm_create_id create = {
		.uid = 1, /* the kernel holds back the events of an id that has none */
		.response = (uintptr_t)&response,
		.ps = RDMA_PS_TCP,
	};
	int err = send_command(fd, CREATE_ID, create, sizeof(response));

	*id = response.id;
	return err;
}

/*
 * Listen on a free port at @address, if that address belongs to @device. @bound receives the
 * address and the port.
 */
static int listen_at(int fd, struct ibv_device *device, const struct sockaddr *address,
		     struct sockaddr_in6 *bound)
{
	struct rdma_ucm_query_route_resp route = { 0 };
	struct rdma_ucm_query query = { .response = (uintptr_t)&route };
	struct rdma_ucm_listen listen = { .backlog = 1 };
	struct rdma_ucm_bind_ip bind = { 0 };
	int err = create_id(fd, &bind.id);

	query.id = bind.id;
	listen.id = bind.id;
	memcpy(&bind.addr, address,
	       address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(bind.addr));
	err = err ?: send_command(fd, BIND_IP, bind, 0);
	err = err ?: send_command(fd, QUERY_ROUTE, query, sizeof(route));
	if (err || route.node_guid != ibv_get_device_guid(device))
		return -EADDRNOTAVAIL;
	*bound = route.src_addr;
	return send_command(fd, LISTEN, listen, 0);
}

/*
 * Verbs does not say which network interface a device is on, so try each of the node's addresses.
 */
static int listen_on_device(int fd, struct ibv_device *device, struct sockaddr_in6 *bound)
{
	int err = -EADDRNOTAVAIL;
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return -errno;
	for (const struct ifaddrs *at = list; at && err; at = at->ifa_next)
		if (at->ifa_addr &&
		    (at->ifa_addr->sa_family == AF_INET || at->ifa_addr->sa_family == AF_INET6))
			err = listen_at(fd, device, at->ifa_addr, bound);
	freeifaddrs(list);
	return err;
}

static int find_route(int fd, uint32_t id, const struct sockaddr_in6 *to)
{
	struct rdma_ucm_resolve_ip resolve = { *to, *to, id, TIMEOUT_MS };
	struct rdma_ucm_resolve_route route = { id, TIMEOUT_MS };
	struct rdma_ucm_event_resp event;
	int err;

	resolve.src_addr.sin6_port = 0; /* an IPv4 address has its port in the same place */
	err = send_command(fd, RESOLVE_IP, resolve, 0);
	err = err ?: await_event(fd, ADDRESS_RESOLVED, &event);
	err = err ?: send_command(fd, RESOLVE_ROUTE, route, 0);
	return err ?: await_event(fd, ROUTE_RESOLVED, &event);
}

static int shake_hands(int fd, uint32_t id, const struct loopback *loop)
{
	struct rdma_ucm_conn_param terms = { .responder_resources = 1,
					     .initiator_depth = 1,
					     .valid = 1 };
	struct rdma_ucm_connect connect = { .conn_param = terms, .id = id };
	struct rdma_ucm_accept accept = { .uid = 1, .conn_param = terms };
	struct rdma_ucm_event_resp event = { 0 };
	uint8_t *secret = connect.conn_param.private_data;
	const size_t secret_len = 16;
	int err;

	connect.conn_param.qp_num = loop->qp->qp_num;
	connect.conn_param.private_data_len = secret_len;
	accept.conn_param.qp_num = loop->peer->qp_num;
	if (getrandom(secret, secret_len, 0) < 0)
		return -errno;
	err = send_command(fd, CONNECT, connect, 0) ?: await_event(fd, CONNECT_REQUEST, &event);
	if (err)
		return err;
	/* Another node could connect to the port too. Accept only the request with our secret. */
	if (memcmp(event.param.conn.private_data, secret, secret_len) != 0)
		return -ECONNREFUSED;
	accept.id = event.id;
	err = send_command(fd, ACCEPT, accept, 0);
	/* Each end of the connection gets its own ESTABLISHED event. */
	err = err ?: await_event(fd, ESTABLISHED, &event);
	return err ?: await_event(fd, ESTABLISHED, &event);
}

static int initialise(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	return -ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT);
}

int iwarp_connect(struct loopback *loop)
{
	int err, fd = open(CONNECTION_MANAGER, O_RDWR | O_CLOEXEC | O_NOCTTY);
	struct sockaddr_in6 listener;
	uint32_t id;

	if (fd < 0)
		return -errno;
	err = initialise(loop->qp) ?: initialise(loop->peer);
	err = err ?: listen_on_device(fd, loop->pd->context->device, &listener);
	err = err ?: create_id(fd, &id);
	err = err ?: find_route(fd, id, &listener);
	err = err ?: shake_hands(fd, id, loop);
	if (err)
		close(fd);
	return err ?: fd;
}
