// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs the job that its arguments describe, one step for each. It links no RDMA library, knows
 * nothing of mrwatch, and judges nothing. A step is a name and its numbers, joined by commas.
 * C is a context, numbered from 0 as they are opened. B is a buffer, and N a count of buffers
 * from B on, which is 1 if it is left out.
 *
 *	open,MODE,FILE	Loads a plug-in, and opens a context. MODE is local, global, lazy or deep
 *	map,B,N,KIB	Maps buffers a page apart, so that no cache merges them
 *	use,C,B,N	Registers each, and leaves it idle in the cache
 *	hold,C,B	Registers it until "release"
 *	send,C,B,N	Sends each, and counts those that arrive wrong. Also dlsend and nearsend
 *	remap,B,N	Frees them by munmap(), and maps the same addresses again
 *	advise,B	Drops its pages by madvise()
 *	raw,B,KIND	Replaces its pages in one of the ways that go past libc
 *	shrink,B,KIB	Frees it, and maps a shorter one there
 *	free,B,N	Frees them for good
 *	fork		Starts a child that exits at once
 *	aside,STEP	Starts a thread for the step, until "join"
 *	compute		Allocates and frees, but makes no call of a stack's, until little is pinned
 *	shell,COMMAND
 *	probe,SYMBOL	Calls the function if the process has it
 *	measure,STEP	Prints the CPU time and the calls of read() that the step takes
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>

#include "support/process.h"
#include "buffers.h"
#include "job.h"
#include "scenarios.h"

#define MAX_CONTEXTS 64
#define MAX_BUFFERS 32768
#define MAX_THREADS 8
/* Far from other mappings, so that no thread takes an address while it is unmapped. */
#define FIRST_ADDRESS 0x551000000000UL

static struct context {
	const struct job_stack *stack;
	void *opened;
} contexts[MAX_CONTEXTS], *holder;

static struct buffer {
	char *addr;
	size_t len;
} buffers[MAX_BUFFERS];

static pthread_t threads[MAX_THREADS];
static int nr_contexts, nr_threads;
static void *held;
static atomic_long corrupt;

static void open_context(const char *arguments)
{
	int mode = !strncmp(arguments, "lazy", 4) ? RTLD_LAZY : RTLD_NOW;
	struct context *context = &contexts[nr_contexts++];
	void *plugin;

	mode |= !strncmp(arguments, "global", 6) ? RTLD_GLOBAL : 0;
	mode |= !strncmp(arguments, "deep", 4) ? RTLD_DEEPBIND : 0;
	plugin = dlopen(strchr(arguments, ',') + 1, mode);
	if (!plugin)
		errx(2, "%s", dlerror());
	context->stack = dlsym(plugin, "job_stack");
	context->opened = context->stack->open();
}

/* Without MAP_FIXED, which the hooks would take for one more change. */
static void map_at(char *addr, size_t len)
{
	need(mmap(addr, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == addr);
}

static void map_buffers(struct buffer *first, long count, size_t len)
{
	static char *next = (char *)FIRST_ADDRESS;

	map_at(next, count * (len + PAGE));
	for (long i = 0; i < count; i++, next += len + PAGE)
		first[i] = (struct buffer){ next, len };
	next += PAGE;
}

static size_t span(const struct buffer *first, long count)
{
	return first[count - 1].addr + first[count - 1].len - first->addr;
}

static void use(const struct context *context, const struct buffer *first, long count)
{
	for (const struct buffer *at = first; at < first + count; at++)
		context->stack->put(context->opened,
				    context->stack->get(context->opened, at->addr, at->len));
}

static void send_all(const struct context *context, const struct buffer *first, long count,
		     enum route route)
{
	for (const struct buffer *at = first; at < first + count; at++)
		corrupt += !context->stack->arrives(context->opened, at->addr, at->len, route);
}

static void fork_child(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	need(wait_for_exit(child) == 0);
}

static void compute(void)
{
	for (int i = 0; i < 50 && pinned_bytes() > 8 << 20; i++) {
		munmap(memset(map_anonymous(NULL, PAGE), 1, PAGE), PAGE);
		usleep(100000);
	}
}

static long cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *run_step(void *text);

static void measure(char *step)
{
	long reads = read_number("/proc/self/io", "syscr:"), began = cpu_time();

	run_step(step);
	printf("nanoseconds=%ld\n", cpu_time() - began);
	printf("reads=%ld\n", read_number("/proc/self/io", "syscr:") - reads);
}

#define STEP(name) (strlen(name) == length && !strncmp(step, name, length))

static void *run_step(void *text)
{
	char *step = text;
	size_t length = strcspn(step, ",");
	char *rest = step + length + !!step[length];
	long a = 0, b = 1, c = 1;
	void (*found)(void);

	sscanf(rest, "%ld,%ld,%ld", &a, &b, &c);
	if (STEP("open")) {
		open_context(rest);
	} else if (STEP("map")) {
		map_buffers(&buffers[a], b, c * 1024);
	} else if (STEP("use")) {
		use(&contexts[a], &buffers[b], c);
	} else if (STEP("hold")) {
		holder = &contexts[a];
		held = holder->stack->get(holder->opened, buffers[b].addr, buffers[b].len);
	} else if (STEP("release")) {
		holder->stack->put(holder->opened, held);
	} else if (STEP("send")) {
		send_all(&contexts[a], &buffers[b], c, OVER_THE_DEVICE);
	} else if (STEP("dlsend")) {
		send_all(&contexts[a], &buffers[b], c, BY_DLSYM);
	} else if (STEP("nearsend")) {
		send_all(&contexts[a], &buffers[b], c, TO_A_NEIGHBOUR);
	} else if (STEP("remap")) {
		need(!munmap(buffers[a].addr, span(&buffers[a], b)));
		map_at(buffers[a].addr, span(&buffers[a], b));
	} else if (STEP("advise")) {
		need(!madvise(buffers[a].addr, buffers[a].len, MADV_DONTNEED));
	} else if (STEP("raw")) {
		replace_pages(buffers[a].addr, buffers[a].len, b);
	} else if (STEP("shrink")) {
		need(!munmap(buffers[a].addr, buffers[a].len));
		map_at(buffers[a].addr, buffers[a].len = b * 1024);
	} else if (STEP("free")) {
		need(!munmap(buffers[a].addr, span(&buffers[a], b)));
	} else if (STEP("fork")) {
		fork_child();
	} else if (STEP("aside")) {
		need(nr_threads < MAX_THREADS);
		need(!pthread_create(&threads[nr_threads++], NULL, run_step, rest));
	} else if (STEP("join")) {
		while (nr_threads)
			pthread_join(threads[--nr_threads], NULL);
	} else if (STEP("compute")) {
		compute();
	} else if (STEP("shell")) {
		need(!system(rest));
	} else if (STEP("probe")) {
		found = dlsym(RTLD_DEFAULT, rest);
		if (found)
			found();
		printf("found=%d\n", !!found);
	} else if (STEP("measure")) {
		measure(rest);
	} else {
		errx(2, "no step is called %s", step);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	long peak = 0;

	for (int i = 1; i < argc; i++) {
		run_step(argv[i]);
		if (!nr_threads)
			peak = MAX(peak, pinned_bytes());
	}
	printf("corrupt=%ld\npinned_kib=%ld\npeak_kib=%ld\n", (long)corrupt, pinned_bytes() / 1024,
	       peak / 1024);
	return 0;
}
