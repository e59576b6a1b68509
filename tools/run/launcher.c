// SPDX-License-Identifier: MIT
/*
 * "mrwatch run --report" around a launcher such as mpirun: runs the launcher as a child, and prints
 * a summary of the job when it ends. Signals and the exit status are passed through, so that the
 * caller sees the same behaviour as from the launcher alone.
 */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/job.h"
#include "base/settings.h"
#include "base/text.h"
#include "launcher.h"
#include "stat/summary.h"

static bool is_launcher(const char *command)
{
	char name[16];

	/* Ignore a suffix, as in mpirun.openmpi or mpiexec.hydra. */
	command = basename(command);
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(command, "."), command);
	return mrw_is_one_of(name,
			     "mpirun mpiexec mpirun_rsh orterun prterun oshrun srun aprun jsrun");
}

bool runs_a_launcher(char **argv)
{
	while (*argv && !is_launcher(*argv))
		argv++;
	return *argv;
}

void name_the_job(void)
{
	char job[64];

	/* The time makes the name unique even if an earlier job had the same process id. */
	snprintf(job, sizeof(job), "pid%d.%lld", getpid(), (long long)time(NULL));
	setenv("MRWATCH_JOB", job, 1);
}

/*
 * Whether the child got this signal too, so that we must not send it again. A terminal signals the
 * whole process group, except that it sends SIGHUP only to the session's leader.
 */
static bool reached_child(const siginfo_t *info)
{
	return info->si_code == SI_KERNEL && (info->si_signo != SIGHUP || getsid(0) != getpid());
}

/* Passes signals on, and returns the status of @child. The caller has blocked @signals. */
static int wait_for(pid_t child, const sigset_t *signals)
{
	siginfo_t info;
	int status;

	while (waitpid(child, &status, WNOHANG) != child)
		if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD &&
		    !reached_child(&info))
			kill(child, info.si_signo);
	return status;
}

static void sum_up(void)
{
	struct records records = { 0 };
	char job[256];

	mrw_launch_name(job, sizeof(job));
	read_records(&records, mrw_state_dir(), true);
	if (!print_summary(stderr, "mrwatch: ", &records, job))
		fputs("mrwatch: no rank on this node left any figures\n", stderr);
	free(records.list);
}

/* Die of the signal that killed the child, but dump no core, which could overwrite the child's. */
static void die_of(int signo)
{
	sigset_t none;

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(signo, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	raise(signo);
}

int launch_and_sum_up(const struct launch *launch, char **argv)
{
	static const int passed_on[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
					 SIGUSR2, SIGALRM, SIGXCPU, SIGCHLD };
	sigset_t signals, before;
	pid_t child;
	int status;

	mrw_figures_await(mrw_launch_hash());

	sigemptyset(&signals);
	for (size_t i = 0; i < sizeof(passed_on) / sizeof(*passed_on); i++)
		sigaddset(&signals, passed_on[i]);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &before);
	child = fork();
	if (child < 0)
		err(EXIT_CANNOT_PREPARE, "cannot start %s", *argv);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		sigprocmask(SIG_SETMASK, &before, NULL);
		exit(launch_command(launch, argv));
	}
	status = wait_for(child, &signals);
	signal(SIGPIPE, SIG_IGN);
	sum_up();
	if (WIFSIGNALED(status))
		die_of(WTERMSIG(status));
	return WEXITSTATUS(status);
}
