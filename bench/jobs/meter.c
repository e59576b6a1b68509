// SPDX-License-Identifier: MIT
/*
 * A profiler for jobs of two ranks, which prints the work that each has done: between two calls of
 * MPI_Pcontrol(), or else in the whole job. On a real machine that is the time that has passed.
 *
 * With COUNT_INSTRUCTIONS, it is the CPU time of the rank's own thread, in a guest where a
 * nanosecond is an instruction. Soft-RoCE copies in the kernel's threads, so that is left out.
 * Waiting is left out by taking turns. A rank whose polls of the device find nothing sleeps until
 * the other's have found nothing either, and the kernel's threads have finished. Nothing preempts
 * a rank in between. So each step of a protocol costs a few idle polls, however long it takes.
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <mpi.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define WARM_UP_BYTES (1 << 20)
/* Enough for a stack to have looked at each of its completion queues. */
#define IDLE_POLLS 4

static struct turns {
	sem_t of_rank[2];
	_Atomic bool over;
} * turns;

static int (*real_poll)(struct ibv_cq *cq, int most, struct ibv_wc *completions);
static _Thread_local bool takes_turns;
static clockid_t meter = CLOCK_MONOTONIC;
static long began, slept;
static bool has_printed;
static int rank, loadavg;

static long now(void)
{
	struct timespec time;

	clock_gettime(meter, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* /proc/loadavg has the number of threads that can run, before a slash. One is the caller. */
static void wait_until_alone(void)
{
	char text[64] = "";

	do {
		usleep(100);
		if (pread(loadavg, text, sizeof(text) - 1, 0) < 0)
			err(1, "/proc/loadavg");
	} while (!strstr(text, " 1/") && !turns->over);
}

static void pass_the_turn(void)
{
	long before = now();

	if (!turns->over) {
		sem_post(&turns->of_rank[1 - rank]);
		sem_wait(&turns->of_rank[rank]);
	}
	wait_until_alone();
	slept += now() - before;
}

static int poll_in_turn(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
	static int idle_polls;
	int found = real_poll(cq, most, completions);

	if (takes_turns) {
		idle_polls = found ? 0 : idle_polls + 1;
		if (!found && idle_polls % IDLE_POLLS == 0)
			pass_the_turn();
	}
	return found;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	typeof(ibv_open_device) *real = dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1");
	struct ibv_context *context = real(device);

	if (context && getenv("COUNT_INSTRUCTIONS")) {
		real_poll = context->ops.poll_cq;
		context->ops.poll_cq = poll_in_turn;
	}
	return context;
}

/* A stack connects at the first message, and may spin without polling the device until it has. */
static void connect_ranks(void)
{
	static char out[WARM_UP_BYTES], in[WARM_UP_BYTES];

	PMPI_Sendrecv(out, sizeof(out), MPI_BYTE, 1 - rank, 0, in, sizeof(in), MPI_BYTE, 1 - rank,
		      0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void start_turns(void)
{
	char name[32];
	int fd;

	snprintf(name, sizeof(name), "/meter-%d", getppid());
	fd = shm_open(name, O_RDWR | O_CREAT, 0600);
	if (fd < 0 || ftruncate(fd, sizeof(*turns)))
		err(1, "%s", name);
	turns = mmap(NULL, sizeof(*turns), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (turns == MAP_FAILED || sem_init(&turns->of_rank[rank], true, rank == 0))
		err(1, "%s", name);
	PMPI_Barrier(MPI_COMM_WORLD);
	shm_unlink(name);
	loadavg = open("/proc/loadavg", O_RDONLY);
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }))
		err(1, "SCHED_FIFO");
	meter = CLOCK_THREAD_CPUTIME_ID;
	sem_wait(&turns->of_rank[rank]);
	takes_turns = true;
}

static void start(void)
{
	slept = 0;
	began = now();
}

/* WASTED_PERCENT makes a real regression, to show that the benchmark would catch one. */
static void stop(void)
{
	long work = now() - began - slept, wasted = atoi(getenv("WASTED_PERCENT") ?: "0");

	while (now() - began - slept < work + work * wasted / 100)
		;
	printf("rank %d worked %ld\n", rank, now() - began - slept);
	fflush(stdout);
	has_printed = true;
}

int MPI_Init(int *argc, char ***argv)
{
	int status = PMPI_Init(argc, argv);

	PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
	connect_ranks();
	if (getenv("COUNT_INSTRUCTIONS"))
		start_turns();
	start();
	return status;
}

int MPI_Pcontrol(const int on, ...)
{
	(on ? start : stop)();
	return MPI_SUCCESS;
}

int MPI_Finalize(void)
{
	if (!has_printed)
		stop();
	if (turns) {
		sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
		turns->over = true;
		sem_post(&turns->of_rank[1 - rank]);
	}
	return PMPI_Finalize();
}
