// SPDX-License-Identifier: GPL-2.0-only
/* How often a process waits for a grace period of the MMU notifiers, as a kprobe counts it. */
#include <fcntl.h>
#include <sys/stat.h>

#include <kselftest_harness.h>

#include "support/check.h"
#include "support/process.h"
#include "support/watcher.h"

#define TRACING "/sys/kernel/tracing/"
#define INSTANCE TRACING "instances/waits/"

/* Of a process that opens so many contexts, closes them if @closes, and exits. */
static int count_waits(int contexts, bool closes)
{
	struct watcher watchers[contexts];
	char line[256], tag[32];
	pid_t child = fork();
	int waits = 0;
	FILE *trace;

	if (!child) {
		for (int i = 0; i < contexts; i++)
			REQUIRE(!watcher_open(&watchers[i], i % 3) && !watcher_check(&watchers[i]));
		for (int i = 0; closes && i < contexts; i++)
			watcher_close(&watchers[i]);
		_exit(0);
	}
	REQUIRE(!wait_for_exit(child));
	snprintf(tag, sizeof(tag), "-%d ", child);
	trace = fopen(INSTANCE "trace", "re");
	REQUIRE(trace);
	while (fgets(line, sizeof(line), trace))
		waits += !!strstr(line, tag);
	fclose(trace);
	return waits;
}

/* The one is the kernel's own, for any process that has a notifier. It shows that the probe works. */
TEST(an_exit_waits_once_however_many_contexts_there_are)
{
	EXPECT_EQ(1, count_waits(1, false));
	EXPECT_EQ(1, count_waits(32, false));
}

TEST(closing_never_waits)
{
	EXPECT_EQ(0, count_waits(32, true));
}

static int change_probes(const char *command)
{
	/* Truncating the file would remove everybody's probes. */
	int fd = open(TRACING "kprobe_events", O_WRONLY | O_APPEND);

	return write(fd, command, strlen(command)) < 0 || close(fd);
}

int main(int argc, char **argv)
{
	pid_t child;
	int status;

	if (kdreg2_load() || mkdir(INSTANCE, 0755) ||
	    change_probes("p:mrw_waits/srcu synchronize_srcu\n") ||
	    write_text(INSTANCE "events/mrw_waits/enable", "1"))
		ksft_exit_skip("needs root, both modules and kprobes\n");
	child = fork();
	if (!child)
		return test_harness_run(argc, argv);
	status = wait_for_exit(child);
	rmdir(INSTANCE);
	change_probes("-:mrw_waits/srcu\n");
	return status;
}
