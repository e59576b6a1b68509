// SPDX-License-Identifier: GPL-2.0-only
/* What the audit says of single posts, to the page, and what --revoke does to remote keys. */
#define TH_LOG_STREAM stdout
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <kselftest_harness.h>

#include "support/check.h"
#include "support/device.h"
#include "support/poster.h"
#include "support/process.h"

#define PAGES 4
#define LEN (PAGES * PAGE)

#define EXPECT_REPORTED(text) EXPECT_NE(NULL, strstr(reports(), text)) TH_LOG("%.2000s", reports())

FIXTURE(audit)
{
	struct wire wire;
	struct poster poster;
	struct ibv_mr *mr;
	char *buffer;
	int (*dereg)(struct ibv_mr * mr);
};

FIXTURE_VARIANT(audit)
{
	bool by_dlvsym;
};

FIXTURE_VARIANT_ADD(audit, linked){ false };
FIXTURE_VARIANT_ADD(audit, dlvsym){ true };

static __attribute__((noinline)) void register_the_buffer(FIXTURE_DATA(audit) * self,
							  bool by_dlvsym)
{
	typeof(ibv_reg_mr_iova2) *reg = ibv_reg_mr_iova2;

	self->dereg = ibv_dereg_mr;
	if (by_dlvsym) {
		void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);

		reg = dlvsym(library, "ibv_reg_mr_iova2", "IBVERBS_1.8");
		self->dereg = dlvsym(library, "ibv_dereg_mr", "IBVERBS_1.1");
	}
	self->mr = reg(self->wire.pd, self->buffer, LEN, (uintptr_t)self->buffer, WIRE_ACCESS);
}

FIXTURE_SETUP(audit)
{
	capture_reports();
	ASSERT_EQ(0, wire_open(&self->wire, NULL));
	ASSERT_EQ(0, poster_open(&self->poster, self->wire.pd));
	self->buffer = map_alone(LEN);
	register_the_buffer(self, variant->by_dlvsym);
	ASSERT_NE(NULL, self->mr);
}

FIXTURE_TEARDOWN(audit)
{
	EXPECT_EQ(0, self->dereg(self->mr));
}

static int replace(char *addr, size_t len)
{
	return munmap(addr, len) || map_anonymous(addr, len) != addr;
}

/* Do the CPU and the peer see the same bytes afterwards? */
static bool moves_the_right_bytes(FIXTURE_DATA(audit) * self, int way, size_t offset, size_t len)
{
	char *ours = self->buffer + offset, *theirs = self->poster.peer->addr;

	fill_fresh(ours, len);
	fill_fresh(theirs, len);
	REQUIRE(!poster_move(&self->poster, way, self->mr->lkey, (uintptr_t)ours, len));
	return !memcmp(ours, theirs, len);
}

static void *replace_the_third_page(void *buffer)
{
	REQUIRE(!replace(buffer + 2 * PAGE, PAGE));
	return (void *)syscall(SYS_gettid);
}

TEST_F(audit, judges_to_the_page_in_every_way)
{
	replace_the_third_page(self->buffer);
	for (int way = 0; way < POST_WAYS; way++) {
		EXPECT_TRUE(moves_the_right_bytes(self, way, 0, 2 * PAGE));
		EXPECT_TRUE(moves_the_right_bytes(self, way, 3 * PAGE, PAGE));
	}
	EXPECT_EQ(0, count_reports());
	for (int way = 0; way < POST_WAYS; way++) {
		pid_t child = fork();

		/* A fork in between changes nothing. */
		if (!child)
			_exit(0);
		ASSERT_EQ(0, wait_for_exit(child));
		EXPECT_FALSE(moves_the_right_bytes(self, way, 2 * PAGE - 64, 128));
	}
	EXPECT_REPORTED("in a send or write on rxe0: ");
	EXPECT_REPORTED("in an RDMA read on");
	EXPECT_REPORTED("in a receive on");
	EXPECT_REPORTED("in a shared receive on");
	EXPECT_REPORTED("in an ibv_wr request on");
}

TEST_F(audit, names_the_key_the_pages_the_change_and_both_stacks)
{
	char expected[160];
	pthread_t thread;
	void *tid;

	ASSERT_EQ(0, pthread_create(&thread, NULL, replace_the_third_page, self->buffer));
	ASSERT_EQ(0, pthread_join(thread, &tid));
	EXPECT_FALSE(moves_the_right_bytes(self, POST_WRITE, 0, LEN));

	sprintf(expected, "stale key %#x in a send or write on rxe0: %zu KiB at %p ",
		self->mr->lkey, PAGE >> 10, self->buffer + 2 * PAGE);
	EXPECT_REPORTED(expected);
	sprintf(expected, "at %p were unmapped by munmap() in thread %ld, 0.",
		self->buffer + 2 * PAGE, (long)tid);
	EXPECT_REPORTED(expected);
	EXPECT_REPORTED(" moves_the_right_bytes");
	EXPECT_REPORTED(" register_the_buffer");
	EXPECT_REPORTED("audit_posts.c:");
	EXPECT_EQ(NULL, strstr(reports(), "adapters/"));
}

TEST_F(audit, reports_a_place_once)
{
	ASSERT_EQ(0, madvise(self->buffer, PAGE, MADV_DONTNEED));
	for (volatile int i = 0; i < 5; i++)
		EXPECT_FALSE(moves_the_right_bytes(self, POST_WRITE, 0, PAGE));
	EXPECT_EQ(1, count_reports());
	EXPECT_REPORTED("were discarded or replaced by madvise()");
	EXPECT_FALSE(moves_the_right_bytes(self, POST_WRITE, 0, 64));
	EXPECT_EQ(2, count_reports());
}

TEST_F(audit, spares_what_the_device_does_not_read)
{
	struct ibv_sge sge = { (uintptr_t)self->buffer, 16, self->mr->lkey };
	struct ibv_qp_ex *batch = ibv_qp_to_qp_ex(self->poster.loop.qp);
	struct ibv_mr *peer = self->poster.peer;
	struct ibv_send_wr *refused, request = {
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_INLINE,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { (uintptr_t)peer->addr, peer->rkey },
	};

	replace_the_third_page(self->buffer);
	sge.addr += 2 * PAGE;
	fill_fresh((void *)sge.addr, sge.length);
	ASSERT_EQ(0, ibv_post_send(self->poster.loop.qp, &request, &refused));
	ASSERT_EQ(0, poster_wait(&self->poster, 1));
	EXPECT_EQ(0, memcmp((void *)sge.addr, peer->addr, sge.length));

	ibv_wr_start(batch);
	ibv_wr_rdma_write(batch, peer->rkey, (uintptr_t)peer->addr);
	ibv_wr_set_sge(batch, sge.lkey, sge.addr, sge.length);
	ibv_wr_abort(batch);
	EXPECT_TRUE(moves_the_right_bytes(self, POST_WR_SGE, 0, PAGE));
	EXPECT_EQ(0, count_reports());

	/* The control, and the second request of a list. */
	request.next = &(struct ibv_send_wr){ 0 };
	*request.next = request;
	request.next->next = NULL;
	request.next->send_flags = 0;
	ASSERT_EQ(0, ibv_post_send(self->poster.loop.qp, &request, &refused));
	ASSERT_EQ(0, poster_wait(&self->poster, 2));
	EXPECT_EQ(1, count_reports());
}

/* mlx5 sets this pointer anew at each change of state. */
TEST_F(audit, sees_a_batch_end_whatever_the_provider_resets)
{
	struct ibv_qp_ex *batch = ibv_qp_to_qp_ex(self->poster.loop.qp);
	typeof(batch->wr_complete) providers = batch->wr_complete;

	replace_the_third_page(self->buffer);
	EXPECT_FALSE(moves_the_right_bytes(self, POST_WR_SGE, 0, LEN));
	batch->wr_complete = providers;
	EXPECT_FALSE(moves_the_right_bytes(self, POST_WR_SGE, PAGE, 2 * PAGE));
	EXPECT_EQ(2, count_reports());
}

TEST_F(audit, follows_a_key_with_addresses_of_its_own)
{
	struct ibv_mr *mr = ibv_reg_mr_iova(self->wire.pd, self->buffer, LEN, 1 << 20, WIRE_ACCESS);

	ASSERT_NE(NULL, mr);
	replace_the_third_page(self->buffer);
	EXPECT_EQ(0, poster_move(&self->poster, POST_WRITE, mr->lkey, (1 << 20) + PAGE, PAGE));
	EXPECT_EQ(0, count_reports());
	EXPECT_EQ(0, poster_move(&self->poster, POST_WRITE, mr->lkey, (1 << 20) + 2 * PAGE, 1));
	EXPECT_EQ(1, count_reports());
}

TEST_F(audit, finds_each_of_many_keys_and_keeps_nothing_of_the_dead)
{
	static struct ibv_mr *mrs[600];
	char *pages = map_alone(ARRAY_SIZE(mrs) * PAGE);
	size_t heap = 0;

	for (int round = 0; round < 3; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(mrs); i++)
			ASSERT_NE(NULL,
				  mrs[i] = ibv_reg_mr(self->wire.pd, pages + i * PAGE, PAGE, 0));
		for (size_t i = 0; i < ARRAY_SIZE(mrs) - 1 || (round < 2 && i < ARRAY_SIZE(mrs));
		     i++)
			ASSERT_EQ(0, ibv_dereg_mr(mrs[i]));
		heap = heap ?: mallinfo2().uordblks;
	}
	EXPECT_LE(mallinfo2().uordblks, heap + PAGE);

	ASSERT_EQ(0, replace(pages, ARRAY_SIZE(mrs) * PAGE));
	EXPECT_EQ(0, poster_move(&self->poster, POST_WRITE, mrs[599]->lkey,
				 (uintptr_t)mrs[599]->addr, PAGE));
	EXPECT_EQ(1, count_reports());
}

TEST_F(audit, revokes_a_key_once_its_last_page_has_gone)
{
	uint32_t rkey = self->mr->rkey;
	long pinned = pinned_bytes();
	struct ibv_mr *later;

	ASSERT_EQ(0, replace(self->buffer, PAGE));
	ASSERT_EQ(0, replace(self->buffer + 2 * PAGE, 2 * PAGE));
	EXPECT_EQ(0, wire_peer_write(&self->wire, rkey, self->buffer + PAGE, PAGE));
	ASSERT_EQ(0, replace(self->buffer + PAGE, PAGE));
	EXPECT_EQ(-EACCES, wire_peer_write(&self->wire, rkey, self->buffer + PAGE, PAGE));
	EXPECT_EQ(pinned - LEN, pinned_bytes());
	EXPECT_EQ(rkey, self->mr->rkey);

	/* This gets the handle that was freed, and must outlive the program's own deregistration. */
	later = ibv_reg_mr(self->wire.pd, self->buffer, LEN, WIRE_ACCESS);
	ASSERT_NE(NULL, later);
	EXPECT_EQ(0, self->dereg(self->mr));
	self->mr = later;
	EXPECT_EQ(0, wire_check(&self->wire, later, self->buffer, LEN));
	EXPECT_EQ(0, count_reports());
}

TEST_F(audit, reports_the_local_use_of_a_revoked_key)
{
	ASSERT_EQ(0, replace(self->buffer, LEN));
	EXPECT_EQ(-1, poster_move(&self->poster, POST_WRITE, self->mr->lkey,
				  (uintptr_t)self->buffer, PAGE));
	EXPECT_EQ(1, count_reports());
}

TEST_F(audit, says_so_if_a_window_prevents_revoking)
{
	struct ibv_mr *mr =
		ibv_reg_mr(self->wire.pd, self->buffer, LEN, WIRE_ACCESS | IBV_ACCESS_MW_BIND);
	struct ibv_mw *window = ibv_alloc_mw(self->wire.pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = {
		.bind_info = { mr, (uintptr_t)self->buffer, LEN, IBV_ACCESS_REMOTE_WRITE },
	};

	ASSERT_TRUE(mr && window);
	ASSERT_EQ(0, ibv_bind_mw(self->poster.loop.qp, window, &bind));
	ASSERT_EQ(0, poster_wait(&self->poster, 1));
	ASSERT_EQ(0, replace(self->buffer, LEN));
	EXPECT_EQ(0, wire_peer_write(&self->wire, mr->rkey, self->buffer, PAGE));
	EXPECT_REPORTED("cannot revoke a remote key");
	EXPECT_EQ(0, ibv_dealloc_mw(window));
	EXPECT_EQ(0, ibv_dereg_mr(mr));
}

TEST_F(audit, forgets_the_keys_of_a_closed_device)
{
	struct ibv_pd *pd = loopback_open_pd();
	char *page = map_alone(PAGE);

	ASSERT_NE(NULL, ibv_reg_mr(pd, page, PAGE, WIRE_ACCESS));
	ASSERT_EQ(0, ibv_close_device(pd->context));
	ASSERT_EQ(0, munmap(page, PAGE));
	EXPECT_TRUE(moves_the_right_bytes(self, POST_WRITE, 0, PAGE));
	EXPECT_STREQ("", reports());
}

TEST_F(audit, starts_afresh_in_a_forked_child)
{
	pid_t child = fork();

	if (!child) {
		REQUIRE(!wire_open(&self->wire, NULL) &&
			!poster_open(&self->poster, self->wire.pd));
		self->mr = ibv_reg_mr(self->wire.pd, self->buffer, LEN, WIRE_ACCESS);
		REQUIRE(self->mr && moves_the_right_bytes(self, POST_WRITE, 0, LEN));
		replace_the_third_page(self->buffer);
		_exit(moves_the_right_bytes(self, POST_WRITE, 0, LEN));
	}
	EXPECT_EQ(0, wait_for_exit(child));
	EXPECT_TRUE(moves_the_right_bytes(self, POST_WRITE, 0, LEN));
	EXPECT_EQ(1, count_reports());
}

int main(int argc, char **argv)
{
	run_under_audit(argv, "--revoke");
	setenv("MRWATCH_AUDIT_STATUS", "0", 1);
	wire_preload();
	return test_harness_run(argc, argv);
}
