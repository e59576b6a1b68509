// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "check.h"
#include "footprint.h"
#include "process.h"

#define POLL_US 20000
#define POLLS 1000

long count_module_users(void)
{
	long front_end = read_number("/sys/module/mrwatch_kdreg2/refcnt", "");

	/* The front end, while it is loaded, counts as one user of the core. */
	return read_number("/sys/module/mrwatch/refcnt", "") + (front_end < 0 ? 0 : front_end - 1);
}

long footprint_read(const struct footprint *footprint, const char *file, const char *key)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", footprint->cgroup, file);
	return read_number(path, key);
}

int footprint_write(const struct footprint *footprint, const char *file, const char *value)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", footprint->cgroup, file);
	CHECK(!write_text(path, "%s", value));
	return 0;
}

int footprint_open(struct footprint *footprint)
{
	snprintf(footprint->cgroup, sizeof(footprint->cgroup), "/sys/fs/cgroup/footprint-%d",
		 getpid());
	footprint->module_users = count_module_users();
	CHECK(footprint->module_users >= 0);
	CHECK(!mkdir(footprint->cgroup, 0755));
	return footprint_write(footprint, "memory.swap.max", "0");
}

void footprint_close(struct footprint *footprint)
{
	rmdir(footprint->cgroup);
}

int footprint_run(struct footprint *footprint, int (*scenario)(void *arg), void *arg)
{
	pid_t child;
	int status;

	fflush(NULL);
	child = fork();
	if (!child) {
		REQUIRE(!footprint_write(footprint, "cgroup.procs", "0"));
		REQUIRE(!prctl(PR_SET_CHILD_SUBREAPER, 1));
		REQUIRE(!scenario(arg));
		while (wait(&status) > 0)
			REQUIRE(!status);
		fflush(NULL);
		_exit(0);
	}
	status = wait_for_exit(child);
	if (status)
		printf("# the scenario ended with status %d\n", status);
	return status ? -1 : 0;
}

/* Lowering the limit empties the caches of charges, and reclaims all that can be. */
static long unreclaimable_pages(struct footprint *footprint)
{
	if (footprint_write(footprint, "memory.high", "0") ||
	    footprint_write(footprint, "memory.high", "max"))
		return LONG_MAX;
	return footprint_read(footprint, "memory.current", "") / (long)PAGE;
}

/*
 * Small objects are paid for by the page, and each emptying of a CPU's cache leaves the change in a
 * common pot, one for each node on newer kernels. Only the next object there returns whole pages.
 */
static void collect_change(struct footprint *footprint)
{
	for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
		pid_t child = fork();
		cpu_set_t cpus;

		if (!child) {
			CPU_ZERO(&cpus);
			CPU_SET(cpu, &cpus);
			if (!sched_setaffinity(0, sizeof(cpus), &cpus) &&
			    !footprint_write(footprint, "cgroup.procs", "0"))
				close(eventfd(0, 0));
			_exit(0);
		}
		wait_for_exit(child);
		unreclaimable_pages(footprint);
	}
}

bool footprint_is_gone(struct footprint *footprint)
{
	if (count_module_users() > footprint->module_users)
		return false;
	if (unreclaimable_pages(footprint) > FOOTPRINT_SLACK_PAGES)
		collect_change(footprint);
	return unreclaimable_pages(footprint) <= FOOTPRINT_SLACK_PAGES;
}

int footprint_wait_gone(struct footprint *footprint)
{
	char path[PATH_MAX], stat[4096];

	for (int i = 0; i < POLLS; i++) {
		if (footprint_is_gone(footprint))
			return 0;
		usleep(POLL_US);
	}
	printf("# left behind: %ld pages, and %ld users of the modules\n",
	       unreclaimable_pages(footprint), count_module_users() - footprint->module_users);
	snprintf(path, sizeof(path), "%s/memory.stat", footprint->cgroup);
	if (!read_text(path, stat, sizeof(stat)))
		for (char *line = strtok(stat, "\n"); line; line = strtok(NULL, "\n"))
			if (strcmp(strchr(line, ' '), " 0"))
				printf("#   %s\n", line);
	return -1;
}
