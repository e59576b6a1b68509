// SPDX-License-Identifier: GPL-2.0-only
/*
 * Switching NUMA balancing patches the scheduler's code. If the guest's other CPU runs that code
 * meanwhile, QEMU can keep the patch's breakpoint in its translation, and the kernel dies.
 * A spinning real-time thread keeps that CPU out of it.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "numa_balancing.h"

#define SETTING "/proc/sys/kernel/numa_balancing"

static atomic_bool spinning;
static long mode_before;

static void *spin(void *unused)
{
	spinning = true;
	while (spinning)
		continue;
	return NULL;
}

/* A scene stays on one CPU. */
static pthread_t occupy_other_cpu(void)
{
	pthread_attr_t attr;
	pthread_t thread;
	cpu_set_t other;

	CPU_ZERO(&other);
	CPU_SET(!sched_getcpu(), &other);
	pthread_attr_init(&attr);
	pthread_attr_setaffinity_np(&attr, sizeof(other), &other);
	pthread_attr_setinheritsched(&attr, PTHREAD_EXPLICIT_SCHED);
	pthread_attr_setschedpolicy(&attr, SCHED_FIFO);
	pthread_attr_setschedparam(&attr, &(struct sched_param){ .sched_priority = 1 });
	REQUIRE(!pthread_create(&thread, &attr, spin, NULL));
	pthread_attr_destroy(&attr);
	while (!spinning)
		sched_yield();
	return thread;
}

static int set_mode(long mode)
{
	pthread_t thread;
	int err;

	if (!in_guest())
		return write_text(SETTING, "%ld", mode);
	thread = occupy_other_cpu();
	err = write_text(SETTING, "%ld", mode);
	spinning = false;
	pthread_join(thread, NULL);
	return err;
}

static int restore_mode(void)
{
	return set_mode(mode_before);
}

int start_numa_balancing(struct scene *scene)
{
	NEED(scene, !access(SETTING, W_OK), "root, and a kernel with this feature");
	mode_before = read_number(SETTING, "");
	scene->undo = restore_mode;
	CHECK(!set_mode(1));
	return 0;
}
