// SPDX-License-Identifier: MIT
/*
 * Tracing a low locked-memory limit to the place where it was set.
 *
 * A process inherits the limit, so it and its ancestors up to some point have the same value. The
 * oldest of those is called the "top". The limit was set in the top or by its parent. But a login
 * service or batch daemon below the top could have raised it, and the nearest of those is where an
 * administrator expects to apply the fix.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "base/uncancellable.h"
#include "diagnosis/origin.h"

/* The kernel gives its initial PID namespace this inode number. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU

/* Names as /proc has them, cut to 15 bytes. */
#define CONTAINER_RUNTIMES "containerd-shim conmon runc crun lxc-start systemd-nspawn"

static const struct login {
	const char *names;
	const char *pam_service;
} logins[] = {
	{ "sshd sshd-session", "sshd" },
	{ "login", "login" },
	{ "su", "su" },
	{ "sudo", "sudo" },
	{ "runuser", "runuser" },
	{ "cron", "cron" },
	{ "crond", "crond" },
	{ "atd", "atd" },
	{ "gdm-session-wor", "gdm-password" },
	{ "lightdm", "lightdm" },
};

/* Three generations of a walk up the ancestors. A pid of 0 stands for none. */
struct walk {
	struct mrw_process child;
	struct mrw_process at;
	struct mrw_process parent;
	bool at_top;
};

static uint64_t limit_of(const struct mrw_origin *origin, const struct mrw_process *process)
{
	return origin->soft ? process->soft : process->hard;
}

static void blame(struct mrw_origin *origin, enum mrw_origin_kind kind,
		  const struct mrw_process *process, const char *role)
{
	origin->kind = kind;
	origin->process = *process;
	snprintf(origin->role, sizeof(origin->role), "%s", role);
}

static const struct mrw_batch_system *batch_system_of(const struct mrw_process *process)
{
	return mrw_batch_system_of(process->name);
}

static bool is_slurm_step(const struct mrw_process *process)
{
	return !strcmp(process->name, "slurmstepd");
}

static const char *pam_service_of(const struct mrw_process *process)
{
	for (size_t i = 0; i < sizeof(logins) / sizeof(logins[0]); i++)
		if (mrw_is_one_of(process->name, logins[i].names))
			return logins[i].pam_service;
	return NULL;
}

enum unit_kind {
	NO_UNIT,
	SYSTEM_SERVICE,
	USER_UNIT,
	SESSION_SCOPE
};

/* Sets origin->unit only for a system service. */
static enum unit_kind find_unit(struct mrw_origin *origin, const struct mrw_process *process)
{
	enum unit_kind kind = NO_UNIT;
	bool of_user;

	if (!mrw_process_unit(process->thread, origin->unit, sizeof(origin->unit), &of_user))
		return NO_UNIT;
	if (of_user || mrw_after_key(origin->unit, "user@"))
		kind = USER_UNIT;
	else if (mrw_ends_with(origin->unit, ".service"))
		return SYSTEM_SERVICE;
	else if (mrw_after_key(origin->unit, "session-"))
		kind = SESSION_SCOPE;
	*origin->unit = '\0';
	return kind;
}

/* Leaves @daemon as it is if root runs no process of that name. */
static void find_daemon(const char *name, struct mrw_process *daemon)
{
	DIR *proc = opendir("/proc");
	struct mrw_process process;

	if (!proc)
		return;
	while (mrw_next_process(proc, 0, &process)) {
		if (!strcmp(process.name, name)) {
			*daemon = process;
			break;
		}
	}
	closedir(proc);
}

/*
 * @oldest is the oldest process of a batch system that has the limit. @above is the nearest
 * ancestor that has a different limit.
 */
static void blame_batch_system(struct mrw_origin *origin, const struct mrw_process *oldest,
			       const struct mrw_process *above)
{
	const struct mrw_batch_system *batch = batch_system_of(oldest);
	struct mrw_process daemon = *oldest;

	origin->batch = batch;
	/* slurmstepd inherits the limit of slurmd, then leaves its tree and its unit. */
	if (batch_system_of(above) == batch)
		daemon = *above;
	else if (is_slurm_step(oldest))
		find_daemon(batch->daemon, &daemon);

	if (batch->pam_service && limit_of(origin, &daemon) > origin->limit) {
		blame(origin, MRW_ORIGIN_BATCH_PAM, oldest, "");
		snprintf(origin->role, sizeof(origin->role), "though the batch daemon %s has %s",
			 batch->daemon, mrw_size_text(limit_of(origin, &daemon)));
		return;
	}
	blame(origin, MRW_ORIGIN_BATCH_DAEMON, oldest,
	      is_slurm_step(oldest) ? "which has it from the batch daemon slurmd" :
				      "a batch daemon");
	find_unit(origin, &daemon);
}

static void blame_child_of_init(struct mrw_origin *origin, const struct mrw_process *child)
{
	switch (find_unit(origin, child)) {
	case USER_UNIT:
		blame(origin, MRW_ORIGIN_SYSTEMD_USER, child,
		      "which runs under a user's systemd manager");
		break;
	case SYSTEM_SERVICE:
		blame(origin, MRW_ORIGIN_SYSTEMD_UNIT, child, "a service that systemd started");
		break;
	case SESSION_SCOPE:
		blame(origin, MRW_ORIGIN_PAST_LOGIN, child, "which was left running by a login");
		break;
	case NO_UNIT:
		blame(origin, MRW_ORIGIN_DAEMON, child, "a daemon that init started or adopted");
		break;
	}
}

static void blame_top(struct mrw_origin *origin, const struct walk *walk)
{
	const struct mrw_process *top = &walk->at, *parent = &walk->parent;
	const struct mrw_batch_system *batch = batch_system_of(parent);

	if (is_slurm_step(parent)) {
		origin->batch = batch;
		blame(origin, MRW_ORIGIN_SLURM_PROPAGATION, parent,
		      "which has another limit itself: Slurm copies the limit of the shell that "
		      "submitted the job");
	} else if (batch && batch->setting) {
		origin->batch = batch;
		blame(origin, MRW_ORIGIN_BATCH_DAEMON, parent,
		      "which gives each job the configured limit, unless the job's script lowers it");
	} else if (parent->pid == 1 || !strcmp(parent->name, "systemd")) {
		blame_child_of_init(origin, top);
	} else if (parent->pid) {
		blame(origin, MRW_ORIGIN_PROCESS, top, "");
		snprintf(origin->role, sizeof(origin->role), "whose parent %s (pid %d) has %s",
			 parent->name, parent->pid, mrw_size_text(limit_of(origin, parent)));
	} else if (top->parent) {
		blame(origin, MRW_ORIGIN_HIDDEN, top, "or from an ancestor of it that /proc hides");
	} else if (walk->child.pid) {
		/*
		 * Init has the limit too. Blame its child, because raising the limit for the whole
		 * node is the last resort.
		 */
		blame_child_of_init(origin, &walk->child);
	} else {
		blame(origin, MRW_ORIGIN_INIT, top, "which has it from the kernel");
	}
}

static bool in_pid_namespace(void)
{
	struct stat ns;

	return !stat("/proc/self/ns/pid", &ns) && ns.st_ino != INITIAL_PID_NAMESPACE;
}

/* Whether the walk is at the oldest process of a container, seen from inside or outside. */
static bool starts_container(const struct walk *walk)
{
	if (!walk->parent.pid)
		return !walk->at.parent && in_pid_namespace();
	return mrw_is_one_of(walk->parent.name, CONTAINER_RUNTIMES) ||
	       (walk->at_top && walk->at.nested && !walk->parent.nested);
}

static void step_up(struct walk *walk, const struct mrw_origin *origin, bool last)
{
	walk->child = walk->at;
	walk->at = walk->parent;
	if (last || !walk->at.parent || !mrw_read_process(walk->at.parent, &walk->parent))
		walk->parent = (struct mrw_process){ 0 };
	walk->at_top = !walk->parent.pid || limit_of(origin, &walk->parent) != origin->limit;
}

/*
 * Keep the nearest login service or batch daemon. Of batch daemons keep the oldest, which passed
 * the limit down: sge_execd above sge_shepherd, or Slurm above the Flux that a job has started.
 */
static void note_service(const struct walk *walk, struct mrw_process *service)
{
	if (pam_service_of(service))
		return;
	if (batch_system_of(&walk->at) || (!service->pid && pam_service_of(&walk->at)))
		*service = walk->at;
}

void mrw_trace_memlock(const struct mrw_process *process, bool soft, struct mrw_origin *origin)
{
	struct walk walk = { .parent = *process };
	struct mrw_process service = { 0 };

	*origin = (struct mrw_origin){ .soft = soft };
	origin->limit = limit_of(origin, process);
	for (int depth = 1; !walk.at_top; depth++) {
		step_up(&walk, origin, depth == MRW_MAX_ANCESTORS);
		/* Nothing inside a container can raise the hard limit that it was given. */
		if (starts_container(&walk)) {
			blame(origin, MRW_ORIGIN_CONTAINER, &walk.at,
			      "the first process of a container");
			return;
		}
		note_service(&walk, &service);
	}

	origin->pam_service = pam_service_of(&service);
	if (origin->pam_service)
		blame(origin, MRW_ORIGIN_LOGIN, &service,
		      "a login service, whose limits pam_limits sets");
	else if (service.pid)
		blame_batch_system(origin, &service, &walk.parent);
	else
		blame_top(origin, &walk);
}

static void write_batch_fix(const struct mrw_origin *origin, char *text, size_t size)
{
	const struct mrw_batch_system *batch = origin->batch;
	const char *restart = "a restart can kill running jobs, so drain the node first, "
			      "or follow 'mrwatch doctor'";

	if (batch->setting)
		snprintf(text, size, "%s, which needs no restart", batch->setting);
	else if (batch->limits_file)
		snprintf(text, size, "put 'ulimit -l unlimited' in %s; %s", batch->limits_file,
			 restart);
	else if (*origin->unit)
		snprintf(text, size, "set LimitMEMLOCK=infinity for %.120s; %s", origin->unit,
			 restart);
	else
		snprintf(text, size, "put 'ulimit -l unlimited' in the script that starts %s; %s",
			 batch->daemon, restart);
}

static void write_short_fix(const struct mrw_origin *origin, char *text, size_t size)
{
	static const char *const fixes[] = {
		[MRW_ORIGIN_SLURM_PROPAGATION] =
			"submit with --propagate=NONE, or set "
			"PropagateResourceLimitsExcept=MEMLOCK in slurm.conf",
		[MRW_ORIGIN_SYSTEMD_USER] =
			"set LimitMEMLOCK=infinity for user@.service and "
			"DefaultLimitMEMLOCK=infinity in /etc/systemd/user.conf, "
			"and log in again",
		[MRW_ORIGIN_DAEMON] =
			"put 'ulimit -l unlimited' in the script that starts it; that "
			"takes a restart, which may kill what it runs",
		[MRW_ORIGIN_LOGIN] = "allow 'memlock unlimited' in /etc/security/limits.conf, "
				     "and log in again",
		[MRW_ORIGIN_PAST_LOGIN] =
			"allow 'memlock unlimited' in /etc/security/limits.conf, "
			"log in again, and restart it, which may kill what it runs",
		[MRW_ORIGIN_CONTAINER] = "start the container with '--ulimit memlock=-1:-1', or "
					 "raise the limit of whatever starts it",
		[MRW_ORIGIN_PROCESS] = "remove the 'ulimit -l', prlimit or setrlimit() call by "
				       "which one of the two set it",
		[MRW_ORIGIN_HIDDEN] = "run 'mrwatch doctor --pid' on it as root",
		[MRW_ORIGIN_INIT] = "raise the limit for the services that need it",
	};

	if (origin->kind == MRW_ORIGIN_BATCH_DAEMON)
		write_batch_fix(origin, text, size);
	else if (origin->kind == MRW_ORIGIN_BATCH_PAM)
		snprintf(text, size,
			 "with %s, pam_limits sets it, so allow 'memlock unlimited' in "
			 "/etc/security/limits.conf",
			 origin->batch->pam_switch);
	else if (origin->kind == MRW_ORIGIN_SYSTEMD_UNIT)
		snprintf(text, size,
			 "set LimitMEMLOCK=infinity for %.120s; that takes a restart, which kills "
			 "what the service runs",
			 origin->unit);
	else
		snprintf(text, size, "%s", fixes[origin->kind]);
}

bool mrw_describe_memlock_origin(char *text, size_t size)
{
	int saved = errno, cancel = mrw_defer_cancel();
	struct mrw_origin origin;
	struct mrw_process self;
	char fix[MRW_ORIGIN_TEXT_SIZE];
	bool found;

	if (size)
		*text = '\0';
	found = size && mrw_read_process(mrw_own_pid(), &self) && self.hard != MRW_UNLIMITED;
	if (found) {
		mrw_trace_memlock(&self, false, &origin);
		write_short_fix(&origin, fix, sizeof(fix));
		size = MIN(size, MRW_ORIGIN_TEXT_SIZE);
		if (snprintf(text, size, "the limit comes from %s (pid %d), %s; %s",
			     origin.process.name, origin.process.pid, origin.role,
			     fix) >= (int)size)
			mrw_make_plain(text); /* the cut may have split a character */
	}
	mrw_restore_cancel(cancel);
	errno = saved;
	return found;
}
