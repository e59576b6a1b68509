// SPDX-License-Identifier: GPL-2.0-only
/*
 * Leaves figures in MRWATCH_STATE_DIR, as the preload does or as a hostile user might.
 *
 * Usage: figures exit|kill COUNT   so many ranks, one after another, that end in this way
 *        figures run COUNT         so many ranks at once; prints the pid of the first
 *        figures hostile PID       a slot full of wild bytes, which claims to be PID's
 *        figures noise SEED        a whole file of random bytes, on standard output
 *
 * "run" and "hostile" last until standard input ends. For each line there, rank 0 counts
 * 1000 registrations in libfabric and prints a line.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include <mrwatch/cause.h>

#include "base/figures.h"
#include "support/check.h"
#include "support/process.h"
#include "support/rng.h"

static struct mrw_process_figures own, *const figures = &own;
static struct mrw_figures_writer writer;

static void claim(void)
{
	mrw_figures_claim(&writer, figures);
	REQUIRE(writer.slot);
}

static void become_rank(int rank)
{
	figures->stacks[MRW_STACK_UCX] = (struct mrw_stack_figures){
		.counters = { .registrations = 17,
			      .watched = 16,
			      .unwatched = 1,
			      .invalidated = 5,
			      .rescues = 2,
			      .lost_while_held = 1,
			      .hits = 900 },
		.pinned = 3 << 20,
		.peak_pinned = 7 << 20,
		.state = { .hooks = MRW_HOOKS_REPLACED,
			   .verdict = MRW_PROTECTED,
			   .counts_hits = true,
			   .counts_rescues = true,
			   .version = "1.22.0" },
	};
	figures->stacks[MRW_STACK_OPENMPI].state = (struct mrw_stack_state){
		.hooks = MRW_HOOKS_STOCK,
		.verdict = MRW_NOT_PROTECTED,
		.version = "9.9",
		.reason = "the release is \"unknown\"",
	};
	figures->stacks[MRW_STACK_VERBS].counters.failures[MRW_CAUSE_MEMLOCK_HARD] = 3;
	figures->stacks[MRW_STACK_VERBS].counters.failures[MRW_CAUSE_HOLE] = 1;
	strcpy(figures->name, "solver");
	strcpy(figures->job, "0042");
	snprintf(figures->rank, sizeof(figures->rank), "%d", rank);
	figures->started = time(NULL);
	figures->pid = getpid();
	claim();
}

static void end_ranks(int count, bool by_signal)
{
	for (int rank = 0; rank < count; rank++) {
		pid_t child = fork();

		if (!child) {
			become_rank(rank);
			figures->exited = !by_signal;
			mrw_figures_write(&writer, figures);
			if (by_signal)
				raise(SIGKILL);
			_exit(0);
		}
		REQUIRE(wait_for_exit(child) == (by_signal ? 128 + SIGKILL : 0));
	}
}

static void start_rank(int rank)
{
	int ready[2];
	char byte;

	REQUIRE(!pipe(ready));
	if (!fork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, "solver");
		become_rank(rank);
		close(ready[1]);
		pause();
	}
	close(ready[1]);
	REQUIRE(!read(ready[0], &byte, 1));
	close(ready[0]);
}

static void serve(void)
{
	struct mrw_stack_figures *libfabric = &figures->stacks[MRW_STACK_LIBFABRIC];
	char line[16];

	while (dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0 && fgets(line, sizeof(line), stdin)) {
		libfabric->state.hooks = MRW_HOOKS_ADDED;
		libfabric->state.counts_hits = true;
		libfabric->counters.registrations += 1000;
		mrw_figures_write(&writer, figures);
	}
	figures->exited = true;
	mrw_figures_write(&writer, figures);
}

/* No text is terminated, every number is huge, and no enum is in its range. */
static void become_hostile(pid_t pid)
{
	static const char wild[] = "\033[2J\n\"\\\xff\xc2\x9b\xe2\x80\xae";

	for (size_t i = 0; i < sizeof(*figures); i++)
		((char *)figures)[i] = wild[i % strlen(wild)];
	for (int stack = 0; stack < MRW_STACKS; stack++)
		memset(&figures->stacks[stack].counters, 0xff, sizeof(struct mrw_counters));
	figures->started = -1;
	figures->pid = pid;
	claim();
}

static void print_noise(uint64_t seed)
{
	for (size_t i = 0; i < sizeof(struct mrw_figures_file); i += sizeof(seed)) {
		uint64_t word = rng_next(&seed);

		REQUIRE(fwrite(&word, sizeof(word), 1, stdout));
	}
}

int main(int argc, char **argv)
{
	int number;

	REQUIRE(argc == 3);
	number = atoi(argv[2]);
	if (!strcmp(argv[1], "run")) {
		for (int rank = 1; rank < number; rank++)
			start_rank(rank);
		become_rank(0);
		serve();
	} else if (!strcmp(argv[1], "hostile")) {
		become_hostile(number);
		serve();
	} else if (!strcmp(argv[1], "noise")) {
		print_noise(number);
	} else {
		end_ranks(number, !strcmp(argv[1], "kill"));
	}
	return 0;
}
