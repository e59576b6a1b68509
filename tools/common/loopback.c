// SPDX-License-Identifier: MIT
/* Creates and connects a pair of queue pairs on one port, and moves bytes between them. */
#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>
#include <time.h>

#include "loopback.h"

/* This encodes about four seconds, so that a slow emulated machine is not taken for packet loss. */
#define ACK_TIMEOUT 20
/* A lost datagram produces no error, so loopback_send() gives up after this long. */
#define SEND_TIMEOUT_SECONDS 10
#define DATAGRAM_KEY 0x6d7277

/* Some providers fail without setting errno. */
static int last_error(void)
{
	return errno > 0 ? -errno : -EIO;
}

uint8_t loopback_find_port(struct ibv_context *context, struct ibv_port_attr *attr)
{
	struct ibv_device_attr device;

	if (ibv_query_device(context, &device))
		return 0;
	for (int port = 1; port <= device.phys_port_cnt; port++)
		if (!ibv_query_port(context, port, attr) && attr->state == IBV_PORT_ACTIVE)
			return port;
	return 0;
}

struct ibv_pd *loopback_open_pd(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_pd *pd = NULL;

	if (!devices)
		return NULL;
	for (int i = 0; devices[i] && !pd; i++) {
		struct ibv_context *context = ibv_open_device(devices[i]);
		struct ibv_port_attr attr;

		if (!context)
			continue;
		if (devices[i]->transport_type == IBV_TRANSPORT_IB &&
		    loopback_find_port(context, &attr))
			pd = ibv_alloc_pd(context);
		if (!pd)
			ibv_close_device(context);
	}
	ibv_free_device_list(devices);
	return pd;
}

int loopback_close_pd(struct ibv_pd *pd)
{
	struct ibv_context *context = pd->context;
	int err = ibv_dealloc_pd(pd);

	if (!err)
		ibv_close_device(context);
	return -err;
}

/*
 * Choose the GID by which a RoCE or EFA port addresses itself. One that stands for an IPv4 address
 * is preferred, because it is the most likely to have a route.
 */
static int find_gid(struct ibv_context *context, int gids, struct ibv_ah_attr *path)
{
	for (int i = 0; i < gids; i++) {
		struct in6_addr address;
		union ibv_gid gid;

		if (ibv_query_gid(context, path->port_num, i, &gid))
			continue;
		memcpy(&address, &gid, sizeof(address));
		if (IN6_IS_ADDR_UNSPECIFIED(&address))
			continue;
		if (!path->is_global || IN6_IS_ADDR_V4MAPPED(&address)) {
			path->is_global = 1;
			path->grh.dgid = gid;
			path->grh.sgid_index = i;
			path->grh.hop_limit = 1;
		}
		if (IN6_IS_ADDR_V4MAPPED(&address))
			break;
	}
	return path->is_global ? 0 : -EADDRNOTAVAIL;
}

static int find_path(struct loopback *loop)
{
	struct ibv_port_attr port;

	loop->path.port_num = loopback_find_port(loop->pd->context, &port);
	if (!loop->path.port_num)
		return -ENETDOWN;
	loop->path.dlid = port.lid;
	loop->mtu = port.active_mtu;
	if (port.link_layer != IBV_LINK_LAYER_ETHERNET && port.lid &&
	    !(port.flags & IBV_QPF_GRH_REQUIRED))
		return 0;
	return find_gid(loop->pd->context, port.gid_tbl_len, &loop->path);
}

static struct ibv_qp *create_qp(struct loopback *loop)
{
	struct ibv_qp_init_attr init = {
		.send_cq = loop->cq,
		.recv_cq = loop->cq,
		.cap = { .max_send_wr = 2, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = loop->type,
		.sq_sig_all = 1,
	};

	return ibv_create_qp(loop->pd, &init);
}

static int connect_qp(struct loopback *loop, struct ibv_qp *qp, const struct ibv_qp *peer)
{
	static const struct {
		enum ibv_qp_state state;
		int reliable_mask;
		int datagram_mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		  IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY },
		{ IBV_QPS_RTR,
		  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		  0 },
		{ IBV_QPS_RTS,
		  IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			  IBV_QP_RNR_RETRY,
		  IBV_QP_SQ_PSN },
	};
	struct ibv_qp_attr attr = {
		.port_num = loop->path.port_num,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		.qkey = DATAGRAM_KEY,
		.ah_attr = loop->path,
		.path_mtu = loop->mtu,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int err = 0;

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps) && !err; i++) {
		int mask = loop->type == IBV_QPT_RC ? steps[i].reliable_mask :
						      steps[i].datagram_mask;

		attr.qp_state = steps[i].state;
		err = ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask);
	}
	return -err;
}

int loopback_create(struct loopback *loop, struct ibv_pd *pd)
{
	*loop = (struct loopback){ .pd = pd, .type = IBV_QPT_RC };
	loop->cq = ibv_create_cq(pd->context, 4, NULL, NULL, 0);
	if (!loop->cq)
		return last_error();
	loop->qp = create_qp(loop);
	if (!loop->qp && (errno == EOPNOTSUPP || errno == EINVAL)) {
		loop->type = IBV_QPT_UD;
		loop->qp = create_qp(loop);
		if (!loop->qp && errno == EINVAL)
			return -EOPNOTSUPP;
	}
	if (!loop->qp)
		return last_error();
	loop->peer = create_qp(loop);
	return loop->peer ? 0 : last_error();
}

int loopback_connect(struct loopback *loop)
{
	int err = loop->qp && loop->peer ? find_path(loop) : -EINVAL;

	if (err)
		return err;
	if (loop->type == IBV_QPT_UD) {
		loop->ah = ibv_create_ah(loop->pd, &loop->path);
		if (!loop->ah)
			return last_error();
	}
	return connect_qp(loop, loop->qp, loop->peer) ?: connect_qp(loop, loop->peer, loop->qp);
}

int loopback_open(struct loopback *loop, struct ibv_pd *pd)
{
	int err = loopback_create(loop, pd) ?: loopback_connect(loop);

	if (err)
		loopback_close(loop);
	return err;
}

void loopback_close(struct loopback *loop)
{
	if (loop->qp)
		ibv_destroy_qp(loop->qp);
	if (loop->peer)
		ibv_destroy_qp(loop->peer);
	if (loop->ah)
		ibv_destroy_ah(loop->ah);
	if (loop->cq)
		ibv_destroy_cq(loop->cq);
	*loop = (struct loopback){ .pd = loop->pd };
}

int loopback_transfer(struct loopback *loop, enum ibv_wr_opcode opcode, const void *local,
		      uint32_t lkey, const void *remote, uint32_t rkey, uint32_t len)
{
	struct ibv_sge sge = { .addr = (uintptr_t)local, .length = len, .lkey = lkey };
	struct ibv_send_wr request = {
		.opcode = opcode,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { .remote_addr = (uintptr_t)remote, .rkey = rkey },
	};
	struct ibv_send_wr *refused;
	struct ibv_wc completion;
	int err, count;

	err = loop->qp ? 0 : loopback_open(loop, loop->pd);
	if (!err)
		err = loop->qp ? -ibv_post_send(loop->qp, &request, &refused) : -EIO;
	if (err)
		return err;
	/* Yield while waiting, because soft-RoCE needs a CPU to carry out the transfer. */
	while (!(count = ibv_poll_cq(loop->cq, 1, &completion)))
		sched_yield();
	if (count > 0 && completion.status == IBV_WC_SUCCESS)
		return 0;

	/* A queue pair is unusable after an error. Close it; the next transfer opens a new one. */
	loopback_close(loop);
	if (count > 0 && completion.status == IBV_WC_REM_ACCESS_ERR)
		return -EACCES;
	return count > 0 && completion.status == IBV_WC_LOC_PROT_ERR ? -EFAULT : -EIO;
}

static int await_completions(struct loopback *loop, int wanted)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	while (wanted) {
		struct ibv_wc completion;
		int count = ibv_poll_cq(loop->cq, 1, &completion);

		if (count < 0 || (count && completion.status != IBV_WC_SUCCESS))
			return -EIO;
		wanted -= count;
		if (count)
			continue;
		clock_gettime(CLOCK_MONOTONIC, &now);
		if (now.tv_sec - start.tv_sec > SEND_TIMEOUT_SECONDS)
			return -ETIMEDOUT;
		sched_yield();
	}
	return 0;
}

int loopback_send(struct loopback *loop, const void *from, uint32_t from_key, void *to,
		  uint32_t to_key, uint32_t len)
{
	uint32_t header = loop->type == IBV_QPT_UD ? sizeof(struct ibv_grh) : 0;
	struct ibv_sge source = { (uintptr_t)from, len, from_key };
	struct ibv_sge target = { (uintptr_t)to - header, len + header, to_key };
	struct ibv_recv_wr receive = { .sg_list = &target, .num_sge = 1 }, *refused_receive;
	struct ibv_send_wr *refused_send, send = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &source,
		.num_sge = 1,
		.wr.ud = { loop->ah, loop->peer->qp_num, DATAGRAM_KEY },
	};
	int err = ibv_post_recv(loop->peer, &receive, &refused_receive) ?:
			  ibv_post_send(loop->qp, &send, &refused_send);

	return err ? -err : await_completions(loop, 2);
}
