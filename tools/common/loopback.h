/* SPDX-License-Identifier: MIT */
/*
 * A loopback: two queue pairs on one port, connected to each other, for moving bytes without a
 * second node. They are reliable (RC) queue pairs, or datagram (UD) ones on a device that has no
 * RC. Only one thread may use a loopback at a time.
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

/*
 * Allocate a protection domain on the first InfiniBand or RoCE device that has an active port.
 * Returns NULL if there is none.
 */
struct ibv_pd *loopback_open_pd(void);
int loopback_close_pd(struct ibv_pd *pd);

/*
 * Create the queues without connecting them. Returns -EOPNOTSUPP if the device has neither RC nor
 * UD queue pairs. The caller must call loopback_close() even after a failure.
 */
int loopback_create(struct loopback *loop, struct ibv_pd *pd);
int loopback_connect(struct loopback *loop);
/* Create and connect in one call. After a failure there is nothing to close. */
int loopback_open(struct loopback *loop, struct ibv_pd *pd);
void loopback_close(struct loopback *loop);

/*
 * Post one RDMA read or write and wait for it to complete. It needs RC queue pairs. Returns 0,
 * -EACCES if @rkey is refused, -EFAULT if @lkey is, or another -errno. @loop stays usable after an
 * error.
 */
int loopback_transfer(struct loopback *loop, enum ibv_wr_opcode opcode, const void *local,
		      uint32_t lkey, const void *remote, uint32_t rkey, uint32_t len);

/*
 * The device writes a datagram's header just before the target buffer. The target's key must
 * therefore also cover this many bytes in front of it.
 */
#define LOOPBACK_HEADROOM 64

/*
 * Send one short message and wait until it has been received. It works on RC and UD queue pairs.
 * After an error, @loop can only be closed.
 */
int loopback_send(struct loopback *loop, const void *from, uint32_t from_key, void *to,
		  uint32_t to_key, uint32_t len);

#endif /* LOOPBACK_H */
