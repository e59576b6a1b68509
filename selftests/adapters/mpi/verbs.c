// SPDX-License-Identifier: GPL-2.0-only
/* A program that calls libibverbs itself, as perftest or a storage client does. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <mrwatch/base.h>

#include "support/process.h"
#include "support/wire.h"
#include "buffers.h"
#include "scenarios.h"

#pragma weak mrw_set_log

#define BYTES (64 * 1024)
#define MIB (1 << 20)
#define RETRIES 300

static struct ibv_pd *pd;
static int driver_error;

/* Soft-RoCE pins no queues, so their failure for locked memory has to be put in. */
int ioctl(int fd, unsigned long command, void *arg)
{
	if (!driver_error)
		return syscall(SYS_ioctl, fd, command, arg);
	errno = driver_error;
	return -1;
}

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

	need(context && (pd = ibv_alloc_pd(context)));
	ibv_free_device_list(devices);
}

static struct ibv_mr *must_register(void *addr, size_t len, int access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, addr, len, access);

	need(mr && mr->addr == addr && mr->length == len);
	return mr;
}

/* Inside a large mapping, which fork-safe mode splits. */
static void slice(void)
{
	char *slice = new_buffer(8 * MIB) + 3 * MIB;

	must_register(slice, BYTES, WIRE_ACCESS);
	must_register(slice + 2 * BYTES, BYTES, WIRE_ACCESS);
	need(!ibv_dereg_mr(must_register(slice + 4 * BYTES, BYTES, WIRE_ACCESS)));
}

/* As NCCL and MVAPICH2 bind. One registration of three is left. */
static void by_dlvsym(void)
{
	void *library = dlopen("libibverbs.so.1", RTLD_LAZY);
	typeof(ibv_reg_mr_iova2) *reg = dlvsym(library, "ibv_reg_mr_iova2", "IBVERBS_1.8");
	typeof(ibv_dereg_mr) *dereg = dlvsym(library, "ibv_dereg_mr", "IBVERBS_1.1");

	for (int i = 0; i < 3; i++) {
		char *slice = new_buffer(8 * MIB) + 3 * MIB;
		struct ibv_mr *mr = reg(pd, slice, BYTES, (uintptr_t)slice, WIRE_ACCESS);

		need(mr && (i == 0 || !dereg(mr)));
	}
}

static void retry(void *addr, size_t len, int access)
{
	for (int i = 0; i < RETRIES; i++) {
		errno = 0;
		need(!ibv_reg_mr(pd, addr, len, access));
	}
	print_result("errno", errno);
}

static void hole(void)
{
	char *buffer = new_buffer(BYTES);

	need(!munmap(buffer + BYTES / 2, PAGE));
	retry(buffer, BYTES, WIRE_ACCESS);
}

static void unwritable(void)
{
	char *buffer = new_buffer(BYTES);

	need(!mprotect(buffer, BYTES, PROT_READ));
	retry(buffer, BYTES, WIRE_ACCESS);
}

static void large(void)
{
	long before = read_number("/proc/self/status", "RssAnon:");

	errno = 0;
	print_result("errno",
		     ibv_reg_mr(pd, new_buffer(12 * MIB), 12 * MIB, WIRE_ACCESS) ? 0 : errno);
	print_result("mib", (read_number("/proc/self/status", "RssAnon:") - before) / 1024);
}

/* As the stacks find out whether a device pages on demand. */
static void question(void)
{
	need(!ibv_reg_mr(pd, NULL, SIZE_MAX, IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE));
	need(!ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, -1, IBV_ACCESS_LOCAL_WRITE));
}

static void queues(void)
{
	int count = 0;

	while (count < RETRIES && ibv_create_cq(pd->context, 16, NULL, NULL, 0))
		count++;
	print_result("errno", count < RETRIES ? errno : 0);
}

static void pinned_queue(void)
{
	driver_error = ENOMEM;
	queues();
	driver_error = 0;
}

static void again(void)
{
	void *buffer = new_buffer(BYTES);

	for (int i = 0; i < 2 * RETRIES; i++)
		need(!ibv_dereg_mr(must_register(buffer, PAGE, WIRE_ACCESS)));
}

static void print_line(enum mrw_log_level level, const char *line)
{
	printf("own log: %s\n", line);
}

static void own_log(void)
{
	need(mrw_set_log && !mrw_set_log(MRW_LOG_WARN, print_line));
}

static void half_a_line(void)
{
	printf("half a line");
}

static void reregister(void)
{
	struct ibv_mr *mr = must_register(new_buffer(BYTES), BYTES, WIRE_ACCESS);

	need(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, new_buffer(BYTES), BYTES, 0));
}

static void long_queue(void)
{
	need(!ibv_create_cq(pd->context, 100000000, NULL, NULL, 0));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "open", open_device },
		{ "slice", slice },
		{ "dlvsym", by_dlvsym },
		{ "hole", hole },
		{ "unwritable", unwritable },
		{ "large", large },
		{ "question", question },
		{ "queues", queues },
		{ "pinned_queue", pinned_queue },
		{ "again", again },
		{ "own_log", own_log },
		{ "half_a_line", half_a_line },
		{ "reregister", reregister },
		{ "long_queue", long_queue },
		{ NULL, NULL },
	};

	return run_scenarios(scenarios, argv + 1);
}
