// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <mrwatch/cause.h>

#include "adapter.h"
#include "loader.h"

struct counts counts;
struct mrw_monitor *_Atomic monitor;

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static char stack_version[32];
static char declined[MRW_CAUSE_TEXT_SIZE];
static atomic_bool active;
/* A forked child inherits the counts, and must not report them as its own. */
static atomic_int reporter;

static bool variable_is(const char *name, const char *value)
{
	const char *text = secure_getenv(name);

	return text && !strcasecmp(text, value);
}

static const char *rank(void)
{
	static const char *const names[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
					     "PALS_RANKID", "SLURM_PROCID" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (getenv(names[i]))
			return getenv(names[i]);
	return NULL;
}

/* One write for each line, since the ranks of a job share a stream. */
__attribute__((format(printf, 1, 2))) static void print_line(const char *fmt, ...)
{
	char text[MRW_CAUSE_TEXT_SIZE + 128], host[HOST_NAME_MAX + 1] = "", who[32] = "";
	int saved_errno = errno;
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	gethostname(host, sizeof(host) - 1);
	if (rank())
		snprintf(who, sizeof(who), " rank %s:", rank());
	dprintf(STDERR_FILENO, "mrwatch: %s:%d:%s %s%s: %s\n", host, getpid(), who, stack.name,
		stack_version, text);
	errno = saved_errno;
}

static bool may_warn(void)
{
	static const char *const silent[] = { "off", "none", "quiet", "0" };

	for (size_t i = 0; i < ARRAY_SIZE(silent); i++)
		if (variable_is("MRWATCH_LOG", silent[i]))
			return false;
	return true;
}

void adapter_set_version(const char *version)
{
	pthread_mutex_lock(&state_lock);
	if (!*stack_version)
		snprintf(stack_version, sizeof(stack_version), " %s", version);
	pthread_mutex_unlock(&state_lock);
}

static void step_aside(bool has_own_monitor, const char *reason)
{
	pthread_mutex_lock(&state_lock);
	if (strcmp(declined, reason) != 0 && may_warn())
		print_line("%s: %s", has_own_monitor ? "keeps its own monitor" : "runs uncached",
			   reason);
	snprintf(declined, sizeof(declined), "%s", reason);
	pthread_mutex_unlock(&state_lock);
}

void adapter_decline(const char *fmt, ...)
{
	char reason[sizeof(declined)];
	va_list args;

	va_start(args, fmt);
	vsnprintf(reason, sizeof(reason), fmt, args);
	va_end(args);
	step_aside(!variable_is(stack.hooks_off.variable, stack.hooks_off.value), reason);
}

void adapter_yield(const char *reason)
{
	step_aside(true, reason);
}

int adapter_open(void)
{
	struct mrw_cause cause = { .size = sizeof(cause) };
	struct mrw_monitor *opened, *none = NULL;
	int err;

	if (variable_is("MRWATCH_MODE", "uncached")) {
		adapter_decline("MRWATCH_MODE is uncached");
		return -ECANCELED;
	}
	if (adapter_in_forked_child()) {
		adapter_decline("this is a forked child");
		return -EBADF;
	}
	if (monitor)
		return 0;

	err = mrw_monitor_open(NULL, &opened);
	if (err) {
		mrw_last_cause(&cause);
		adapter_decline("%s", *cause.text ? cause.text : strerror(-err));
		return err;
	}
	if (!atomic_compare_exchange_strong(&monitor, &none, opened))
		mrw_monitor_close(opened);
	reporter = getpid();
	return 0;
}

void adapter_activate(void)
{
	active = true;
}

bool adapter_in_forked_child(void)
{
	return monitor && mrw_monitor_fd(monitor) < 0;
}

static const char *watch_error_text(int error)
{
	switch (-error) {
	case EFAULT:
	case EMEDIUMTYPE:
		return "this kind of memory cannot be watched";
	case EBADF:
		return "this is a forked child";
	case ECANCELED:
		return "the range is registered on demand";
	case EFBIG:
		return "the range is larger than RLIMIT_MEMLOCK";
	case ENOSPC:
	case EMLINK:
	case EDQUOT:
		return "a cap on watches is reached";
	default:
		return strerror(-error);
	}
}

void adapter_unwatched(const void *addr, size_t len, int error)
{
	static atomic_int warned_in;

	counts.unwatched++;
	/* The range was changing at that moment. Its next registration will be cached. */
	if (error == -ESTALE || error == -EAGAIN || error == -ENOENT)
		return;
	if (atomic_exchange(&warned_in, getpid()) != getpid() && may_warn())
		print_line("%zu bytes at %p stay uncached, as will others like them: %s", len, addr,
			   watch_error_text(error));
}

/*
 * A pinned watch faults the pages in first, so the registration's own faults do not end
 * it. It also refuses the inaccessible mappings that stand for GPU memory, whose release
 * the kernel would never report.
 */
uint64_t adapter_watch_begin(const void *addr, size_t len, uint64_t cookie, int *error)
{
	uint64_t watch;

	*error = mrw_watch_add(monitor, addr, len, MRW_WATCH_PINNED | MRW_WATCH_WRITE, cookie,
			       &watch);
	if (*error == -EFAULT)
		*error = mrw_watch_add(monitor, addr, len, MRW_WATCH_PINNED, cookie, &watch);
	return *error ? 0 : watch;
}

uint64_t adapter_watch_end(uint64_t watch, const void *addr, size_t len, int error)
{
	if (watch)
		error = mrw_watch_confirm(monitor, watch);
	if (error) {
		adapter_unwatch(watch);
		adapter_unwatched(addr, len, error);
		return 0;
	}
	counts.watched++;
	return watch;
}

void adapter_unwatch(uint64_t watch)
{
	if (watch)
		mrw_watch_remove(monitor, watch);
}

__attribute__((constructor)) static void look_for_static_copy(void)
{
	const char *file = find_static_copy(stack.library, stack.fingerprint);

	reporter = getpid();
	if (file)
		adapter_decline("it is statically linked into %s", file);
}

__attribute__((destructor)) static void report(void)
{
	if (!variable_is("MRWATCH_REPORT", "1") || reporter != getpid())
		return;
	if (active)
		print_line("active: watched=%lu invalidated=%lu unwatched=%lu", counts.watched,
			   counts.invalidated, counts.unwatched);
	else if (*declined)
		print_line("inactive: %s", declined);
	else if (rank() && library_is_loaded(stack.library))
		print_line("unused");
}
