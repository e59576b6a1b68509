// SPDX-License-Identifier: MIT
/* What doctor tries on each RDMA device: a registration, queues, and a dma-buf. */
#include <errno.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mrwatch/verbs.h>

#include "base/cause.h"
#include "base/cgroup.h"
#include "base/text.h"
#include "common/loopback.h"
#include "trial.h"

/* A trial registers at most this much, whatever --need says, to spare running jobs' memory. */
#define MAX_TRIAL (64ULL << 20)

/* The access flags to try, widest first. Only some EFA devices allow remote read or write. */
static const struct {
	unsigned int access;
	const char *lack;
} grants[] = {
	{ IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE, "" },
	{ IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ, "; it offers no remote write" },
	{ IBV_ACCESS_LOCAL_WRITE, "; it offers no remote access" },
};

void imitate_process(const struct doctor *doctor)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };
	const struct mrw_process *process = doctor->chain;
	struct rlimit64 limit = { process->soft, process->hard }, own;

	if (doctor->exempt)
		limit = (struct rlimit64){ RLIM64_INFINITY, RLIM64_INFINITY };
	if (setrlimit64(RLIMIT_MEMLOCK, &limit) && !getrlimit64(RLIMIT_MEMLOCK, &own)) {
		own.rlim_cur = MIN(limit.rlim_cur, own.rlim_max);
		setrlimit64(RLIMIT_MEMLOCK, &own);
	}
	if (!doctor->exempt && !syscall(SYS_capget, &header, data)) {
		data[CAP_TO_INDEX(CAP_IPC_LOCK)].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
		syscall(SYS_capset, &header, data);
	}
}

static size_t trial_size(const struct doctor *doctor)
{
	uint64_t size = MIN(doctor->need ?: DEFAULT_NEED, MAX_TRIAL);
	struct rlimit64 own;

	/* If we could not raise our limit to the examined process's, stay within our own. */
	if (!getrlimit64(RLIMIT_MEMLOCK, &own) && own.rlim_cur < doctor->chain->soft)
		size = MIN(size, own.rlim_cur & -(uint64_t)getpagesize());
	return MAX(MIN(size, doctor->usable_memory / 16), 1);
}

/*
 * Try to register @len bytes with each entry of grants[]. Returns the index of the first that
 * works, or -1 with @cause saying why the last one failed.
 */
static int register_once(struct ibv_pd *pd, size_t len, struct mrw_cause *cause)
{
	void *buffer = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const int count = sizeof(grants) / sizeof(grants[0]);
	struct ibv_mr *mr = NULL;
	int grant;

	if (buffer == MAP_FAILED) {
		mrw_cause_set(cause, MRW_CAUSE_NO_MEMORY, errno,
			      "no buffer could be mapped; raise 'ulimit -v'");
		return -1;
	}
	for (grant = 0; !mr && grant < count; grant++)
		mr = ibv_reg_mr(pd, buffer, len, grants[grant].access);
	if (mr)
		ibv_dereg_mr(mr);
	else
		mrw_verbs_explain(pd, buffer, len, grants[count - 1].access, errno, cause);
	munmap(buffer, len);
	return mr ? grant - 1 : -1;
}

bool try_registration(struct doctor *doctor, struct ibv_pd *pd, unsigned int *access)
{
	const char *name = ibv_get_device_name(pd->context->device);
	struct mrw_cause cause = { .size = sizeof(cause) };
	size_t len = trial_size(doctor);
	int grant = register_once(pd, len, &cause);

	if (grant >= 0) {
		*access = grants[grant].access;
		report_add(&doctor->report, STATUS_OK, "trial", "registered", "%s registered %s%s",
			   name, mrw_size_text(len), grants[grant].lack);
	} else {
		report_add(&doctor->report, STATUS_FAIL, "trial", mrw_cause_name(cause.code),
			   "%s: %s", name, cause.text);
	}
	report_string(&doctor->report, "device", name);
	report_number(&doctor->report, "bytes", len);
	return grant >= 0;
}

/* Call this before destroying the queues that were created, so the cgroup still counts them. */
static void fix_queues(struct doctor *doctor)
{
	struct mrw_rdma_quota quota;

	if (mrw_cgroup_rdma_quota(0, &quota) && quota.used >= quota.limit)
		report_fix(&doctor->report, "Raise hca_object in %s.", quota.file);
	else if (!doctor->exempt && doctor->chain->soft < doctor->usable_memory)
		report_fix(&doctor->report,
			   "Queues count against the locked-memory limit, so "
			   "raise that. If it is not the cause, see the kernel log.");
	else
		report_fix(&doctor->report, "See the kernel log.");
}

bool try_queues(struct doctor *doctor, struct ibv_pd *pd)
{
	const char *name = ibv_get_device_name(pd->context->device);
	struct report *report = &doctor->report;
	struct loopback loop;
	int err = loopback_create(&loop, pd);

	if (!err) {
		report_add(report, STATUS_OK, "queues", "created", "%s made %s queue pairs", name,
			   loop.type == IBV_QPT_RC ? "reliable" : "datagram");
	} else if (err == -EOPNOTSUPP) {
		report_add(report, STATUS_NOTE, "queues", "unsupported",
			   "%s has only queue pairs of its own kind, which were not tried", name);
	} else {
		report_add(report, STATUS_FAIL, "queues", "refused",
			   "%s cannot make queues (%s), so no MPI job can start on it", name,
			   mrw_error_text(err));
		fix_queues(doctor);
	}
	report_string(report, "device", name);
	loopback_close(&loop);
	return !err;
}

/* Weak, and declared here, because rdma-core has it only from release 34. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access) __attribute__((weak));

/*
 * Try to register descriptor -1 as a dma-buf. A driver that supports dma-bufs fails with EBADF. Any
 * other fails before it looks at the descriptor.
 */
bool takes_dmabuf(struct ibv_pd *pd)
{
	return ibv_reg_dmabuf_mr &&
	       !ibv_reg_dmabuf_mr(pd, 0, getpagesize(), 0, -1, IBV_ACCESS_LOCAL_WRITE) &&
	       errno == EBADF;
}
