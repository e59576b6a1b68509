/* SPDX-License-Identifier: MIT */
/*
 * Two queue pairs on one port, connected to each other: reliable ones, or datagram ones on a
 * device that has no others. For one thread at a time.
 */
#ifndef LOOPBACK_H
#define LOOPBACK_H

#include <infiniband/verbs.h>

struct loopback {
	struct ibv_pd *pd;
	enum ibv_qp_type type;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_qp *peer;
	struct ibv_ah *ah; /* for datagrams */
	struct ibv_ah_attr path;
	enum ibv_mtu mtu;
};

/* The number of the device's first active port, or 0. */
uint8_t loopback_find_port(struct ibv_context *context, struct ibv_port_attr *attr);

/* On the first InfiniBand or RoCE device with an active port. NULL if there is none. */
struct ibv_pd *loopback_open_pd(void);
int loopback_close_pd(struct ibv_pd *pd);

/*
 * Only makes the queues. -EOPNOTSUPP if the device has neither type. Call loopback_close()
 * after a failure too.
 */
int loopback_create(struct loopback *loop, struct ibv_pd *pd);
int loopback_connect(struct loopback *loop);
/* Both. */
int loopback_open(struct loopback *loop, struct ibv_pd *pd);
void loopback_close(struct loopback *loop);

/*
 * One RDMA read or write on reliable queue pairs, to its completion. Returns 0, -EACCES if
 * @rkey is refused, -EFAULT if @lkey is, or another -errno. The queue pair stays usable.
 */
int loopback_transfer(struct loopback *loop, enum ibv_wr_opcode opcode, const void *local,
		      uint32_t lkey, const void *remote, uint32_t rkey, uint32_t len);

/* A datagram's header lands in the bytes before its target, which the key must cover too. */
#define LOOPBACK_HEADROOM 64

/* One short message, on either type, to its completion. After an error, only close @loop. */
int loopback_send(struct loopback *loop, const void *from, uint32_t from_key, void *to,
		  uint32_t to_key, uint32_t len);

#endif /* LOOPBACK_H */
